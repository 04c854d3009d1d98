"""`Allocator`: on which nodes one demand can be met, kept up as devices come and go.

Pools that make the same offer share a code, and nodes with the same codes share a search. So a pod like the
last one costs a look at the one node that changed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum

import msgspec
import numpy as np

from bayplan.api.devices import DeviceClaim, DeviceClass
from bayplan.framework import Ints, Nodes
from bayplan.plugins.dynamic_resources.budget import Budget, OutOfStepsError
from bayplan.plugins.dynamic_resources.demand import Demand
from bayplan.plugins.dynamic_resources.offer import Offer, combine, is_unusable, nothing, offer_of
from bayplan.plugins.dynamic_resources.pools import Pool, Pools, at_least
from bayplan.plugins.dynamic_resources.search import Picks, SearchError, search

# Once an attempt has run out of steps, each further search still gets these, so that easy nodes are found.
_STEPS_FOR_A_GLANCE = 50
_UNKNOWN = -1
_MOST_BYTES = 64 * 2**20


class Verdict(IntEnum):
    # The attempt ran out of steps first. The next one goes on from there.
    NOT_REACHED = 0
    FITS = 1
    NO_DEVICES = 2
    TIMED_OUT = 3
    ERROR = 4


class Allocator:
    def __init__(self, demand: Demand, pools: Pools, steps_per_node: int) -> None:
        self.demand, self.pools = demand, pools
        self._steps_per_node = steps_per_node
        self._by_layout: dict[bytes, Offer] = {}
        self._offers = [nothing(demand)]
        self._code_of = {self._offers[0]: 0}
        self._verdict_of: dict[tuple[int, ...], Verdict] = {}
        # By pool slot and by row, each with the version of `pools` for which it holds.
        self._codes, self._code_versions = np.zeros((2, 0), np.int64)
        self._verdicts, self._verdict_versions = np.zeros((2, 0), np.int64)

    @property
    def size(self) -> int:
        """Roughly the bytes that it keeps, or soon will."""
        entries = len(self._by_layout) + len(self._offers) + len(self._verdict_of)
        return 4096 + 2 * (self.pools.slot_versions.nbytes + self.pools.row_versions.nbytes) + 400 * entries

    def verdicts(self, nodes: Nodes, budget: Budget) -> Ints:
        pools = self.pools
        pools.refresh()
        self._verdicts = at_least(self._verdicts, len(pools.row_versions))
        self._verdict_versions = at_least(self._verdict_versions, len(pools.row_versions))
        outdated = nodes.where(nodes.take(self._verdict_versions) < nodes.take(pools.row_versions))
        if len(outdated):
            self._judge(outdated.rows, budget)
        return nodes.take(self._verdicts)

    def best_stocked(self, nodes: Nodes) -> int:
        """The position, among nodes that have a verdict, of the one with the most matching devices: free, then any."""
        rank = np.array([(each.free.bit_count() << 20) + each.usable.bit_count() for each in self._offers])
        return int(rank[self._codes[self.pools.slots[:, nodes.index]]].sum(axis=0).argmax())

    def supply(self, row: int, budget: Budget) -> Supply:
        """What the node offers, with names. Raises `OutOfStepsError`."""
        self.pools.refresh()
        pools = self.pools.on_node(row)
        return Supply(pools, [self._offer(pool, budget) for pool in pools] or self._offers[:1])

    def solve(self, offer: Offer) -> Picks | None:
        return search(self.demand, offer, Budget(self._steps_per_node))

    def _judge(self, rows: Ints, budget: Budget) -> None:
        slots = self.pools.slots[:, rows]
        self._update_codes(slots, budget)
        states = list(zip(*self._codes[slots].tolist(), strict=True))
        found = {state: self._verdict_of.get(state) or self._search(state, budget) for state in dict.fromkeys(states)}
        verdicts = self._verdicts[rows] = np.fromiter(map(found.__getitem__, states), np.int64, len(states))
        self._verdict_versions[rows[verdicts.nonzero()]] = self.pools.version

    def _update_codes(self, slots: Ints, budget: Budget) -> None:
        versions = self.pools.slot_versions
        self._codes = at_least(self._codes, len(versions))
        self._code_versions = at_least(self._code_versions, len(versions))
        for slot in dict.fromkeys(slots[self._code_versions[slots] < versions[slots]].tolist()):
            try:
                offer = self._offer(self.pools.by_slot[slot], budget)
            except OutOfStepsError:
                self._codes[slot] = _UNKNOWN
                continue
            code = self._code_of.setdefault(offer, len(self._offers))
            if code == len(self._offers):
                self._offers.append(offer)
            self._codes[slot], self._code_versions[slot] = code, versions[slot]

    def _offer(self, pool: Pool, budget: Budget) -> Offer:
        offer = self._by_layout.get(pool.layout)
        if offer is None:
            offer = self._by_layout[pool.layout] = offer_of(pool, self.demand, budget)
        return offer.less(pool.used) if pool.used and not is_unusable(pool, self.demand) else offer

    def _search(self, state: tuple[int, ...], budget: Budget) -> Verdict:
        if _UNKNOWN in state:
            return Verdict.NOT_REACHED
        steps = min(self._steps_per_node, max(budget.steps, _STEPS_FOR_A_GLANCE))
        share = Budget(steps)
        try:
            picks = search(self.demand, combine([self._offers[code] for code in state]), share)
            verdict = Verdict.NO_DEVICES if picks is None else Verdict.FITS
        except SearchError:
            verdict = Verdict.ERROR
        except OutOfStepsError:
            verdict = Verdict.TIMED_OUT if steps == self._steps_per_node else Verdict.NOT_REACHED
        budget.steps -= min(budget.steps, steps - share.steps)
        self._verdict_of[state] = verdict
        return verdict


class Allocators:
    """The allocators of recent demands, within one budget in bytes."""

    def __init__(self, pools: Pools, steps_per_node: int) -> None:
        self._pools, self._steps_per_node = pools, steps_per_node
        # Least recently used first, each with its size when last seen.
        self._recent: dict[bytes, tuple[Allocator, int]] = {}
        self._bytes = 0

    def get(self, claims: Sequence[DeviceClaim], classes: Mapping[str, DeviceClass]) -> Allocator:
        asked = [(claim.requests, claim.constraints) for claim in claims]
        key = msgspec.msgpack.encode((asked, [each.spec.selectors for each in classes.values()]))
        if key in self._recent:
            allocator = self._pop(key)
        else:
            allocator = Allocator(Demand(claims, classes), self._pools, self._steps_per_node)
        size = allocator.size
        if size > _MOST_BYTES:  # it has outgrown the budget by itself, on states long past
            return self.get(claims, classes)
        while self._bytes + size > _MOST_BYTES:
            self._pop(next(iter(self._recent)))
        self._recent[key] = allocator, size
        self._bytes += size
        return allocator

    def _pop(self, key: bytes) -> Allocator:
        allocator, size = self._recent.pop(key)
        self._bytes -= size
        return allocator


class Supply:
    """One node's offer, and the way back from a position in it to a device."""

    def __init__(self, pools: list[Pool], offers: list[Offer]) -> None:
        self._pools, self._offers = pools, offers
        self.offer = combine(offers)

    def locate(self, position: int) -> tuple[Pool, int]:
        """The pool, and the position within it."""
        for pool, offer in zip(self._pools, self._offers, strict=True):
            if position < offer.size:
                return pool, position
            position -= offer.size
        raise IndexError(position)
