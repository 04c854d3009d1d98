"""Nodes in classes, so that a run of replicas is judged class by class and not node by node.

The nodes of a class have the same traits: say, the same zone and equally many matching pods. So the rules about other
pods treat them alike, and they differ only in their cached score. A placement moves one node to another class.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from bayplan.cluster.arrays import Ints, Mask, ints
from bayplan.cluster.counts import NodeCounts
from bayplan.cluster.labels import Topology
from bayplan.cluster.nodes import Nodes

# With more classes or domains than this, a few passes over all the nodes are quicker.
_MAX_CLASSES = 128
_MAX_DOMAINS = 16
_MAX_COMBINATIONS = 2**17
_NO_CLASS = -1
_PLACE, _SIZE = attrgetter("place"), attrgetter("size")


class NoClassesError(Exception):
    """The nodes do not fall into a few classes."""


class NodeClass:
    __slots__ = ("id", "leaders", "place", "size", "top", "traits")

    def __init__(self, number: int, place: int, traits: tuple[int, ...], size: int, top: int) -> None:
        """`place` is its position in `NodeClasses.all`."""
        self.id, self.place, self.traits, self.size = number, place, traits, size
        # The highest cached score, and one bit for each row that has it. With no bits, `top` is only an upper bound.
        self.top, self.leaders = top, 0


class Feasible(NamedTuple):
    """The classes that passed the filters, as arrays: once nodes fill up with replicas, there are dozens to score."""

    # A row for each trait, and a column for each class.
    traits: Ints
    node_count: int


# A plugin's rules for a run: the classes that pass, and each class's final score (one number if all score alike).
ClassFilter: TypeAlias = Callable[[list[NodeClass]], list[NodeClass]]
ClassScore: TypeAlias = Callable[[Feasible], Ints | int]


class Crowd:
    """A weighted count of the pods around each node, which follows the run."""

    __slots__ = ("by_domain", "eligible", "step", "trait")

    def __init__(self, trait: int, step: int, by_domain: list[int], eligible: Mask | None = None) -> None:
        """Each replica adds `step`. The trait is the node's domain or, if `by_domain` is empty, the count itself."""
        self.trait, self.step, self.by_domain, self.eligible = trait, step, by_domain, eligible

    def around(self, classes: list[NodeClass]) -> list[int]:
        trait, by_domain = self.trait, self.by_domain
        if not by_domain:
            return [alike.traits[trait] for alike in classes]
        return [by_domain[alike.traits[trait]] for alike in classes]

    def around_feasible(self, feasible: Feasible) -> Ints:
        values: Ints = feasible.traits[self.trait]
        return np.array(self.by_domain).take(values) if self.by_domain else values


class Traits:
    """What the plugins tell these nodes apart by. Each trait is a number for every node."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.columns: list[Ints] = []
        self.crowds: list[Crowd] = []

    def add(self, column: Ints) -> int:
        """A trait that no placement changes. Gives its place in `NodeClass.traits`."""
        self.columns.append(column)
        return len(self.columns) - 1

    def on_nodes(self, pods: Sequence[tuple[NodeCounts, int]], step: int) -> Crowd:
        """The pods on each node itself, each count with its weight."""
        by_row = ints(self.nodes.row_count)
        for counts, weight in pods:
            by_row[counts.rows] += counts.counts * weight
        self.crowds.append(crowd := Crowd(self.add(self.nodes.take(by_row)), step, []))
        return crowd

    def in_domains(
        self, topology: Topology, pods: Sequence[tuple[NodeCounts, int]], step: int, eligible: Mask | None = None
    ) -> Crowd:
        """The pods in each node's domain, on the `eligible` rows if given."""
        if topology.size > _MAX_DOMAINS:
            raise NoClassesError
        totals = sum((counts.by_domain(topology, eligible) * weight for counts, weight in pods), ints(topology.size))
        self.crowds.append(crowd := Crowd(self.add(self.nodes.take(topology.domains)), step, totals.tolist(), eligible))
        return crowd


class NodeClasses:
    def __init__(self, traits: Traits, scores: Ints) -> None:
        """`scores` has the cached score of each of the nodes, of which there must be some."""
        nodes, numbers, ranges = traits.nodes, ints(traits.nodes.size), []
        combinations = 1
        for column in traits.columns:
            least, most = column.item(column.argmin()), column.item(column.argmax())
            if most > least:
                numbers += (column - least if least else column) * combinations
            ranges.append((least, combinations, most - least + 1))
            if (combinations := combinations * (most - least + 1)) > _MAX_COMBINATIONS:
                raise NoClassesError
        sizes = np.bincount(numbers)
        if len(occupied := sizes.nonzero()[0]) > _MAX_CLASSES:
            raise NoClassesError
        top = scores.item(scores.argmax())
        self.all = [
            NodeClass(number, place, tuple([least + number // unit % span for least, unit, span in ranges]), size, top)
            for place, (number, size) in enumerate(zip(occupied.tolist(), sizes[occupied].tolist(), strict=True))
        ]
        self._node_count = nodes.size
        # The traits of `all`, in its order, with room for as many classes as there can be.
        self._traits = np.empty((_MAX_CLASSES + 1, len(ranges)), np.int64)
        self._traits[: len(self.all)] = [alike.traits for alike in self.all]
        self._by_id = {alike.id: alike for alike in self.all}
        self._by_traits = {alike.traits: alike for alike in self.all}
        self._next_id = combinations
        self._crowds = [crowd for crowd in traits.crowds if crowd.step]
        # Both by row.
        self._ids, self._scores = np.full(nodes.row_count, _NO_CLASS, np.int32), ints(nodes.row_count)
        self._ids[nodes.index], self._scores[nodes.index] = numbers, scores

    def feasible(self, classes: list[NodeClass]) -> Feasible:
        """`classes` are some or all of `all`, in its order."""
        if len(classes) == len(self.all):
            return Feasible(self._traits[: len(classes)].T, self._node_count)
        return Feasible(self._traits.take(list(map(_PLACE, classes)), axis=0).T, sum(map(_SIZE, classes)))

    def best_rows(self, classes: list[NodeClass], bonuses: list[int] | None) -> int:
        """One bit for each row that ties for the top, once each class's bonus is added to its cached scores."""
        if len(classes) == 1 and classes[0].leaders:
            return classes[0].leaders
        best, rows, unsure = -1, 0, []
        for place, alike in enumerate(classes):
            total = alike.top + (bonus := bonuses[place] if bonuses else 0)
            if total < best:
                continue
            if not alike.leaders:
                unsure.append((total, bonus, alike))
            elif total > best:
                best, rows = total, alike.leaders
            else:
                rows |= alike.leaders
        # Most classes lose even by their upper bound, and their leaders are never looked for.
        for bound, bonus, alike in sorted(unsure, key=lambda entry: -entry[0]) if unsure else ():
            if bound < best:
                break
            self._find_leaders(alike)
            if (total := alike.top + bonus) >= best:
                best, rows = total, alike.leaders if total > best else rows | alike.leaders
        return rows

    def note_placement(self, row: int, score: int | None) -> None:
        """A replica has gone to one of the leaders. It now has this cached score, or None if it takes no more."""
        old, bit = self._by_id[self._ids.item(row)], 1 << row
        old.leaders ^= bit
        old.size -= 1
        traits = self._count_replica(row, old.traits) if self._crowds else old.traits
        if score is None:
            self._ids[row] = _NO_CLASS
            self._node_count -= 1
        else:
            new = self._by_traits.get(traits) or self._new_class(traits)
            if score > new.top:
                new.top, new.leaders = score, bit
            elif score == new.top and new.leaders:
                new.leaders |= bit
            new.size += 1
            self._ids[row], self._scores[row] = new.id, score
        if not old.size:
            self._remove_class(old)

    def _count_replica(self, row: int, before: tuple[int, ...]) -> tuple[int, ...]:
        """Gives the row's traits afterwards."""
        traits = list(before)
        for crowd in self._crowds:
            if not crowd.by_domain:
                traits[crowd.trait] += crowd.step
            elif (domain := traits[crowd.trait]) and (crowd.eligible is None or crowd.eligible[row]):
                crowd.by_domain[domain] += crowd.step
        return tuple(traits)

    def _new_class(self, traits: tuple[int, ...]) -> NodeClass:
        if (place := len(self.all)) > _MAX_CLASSES:
            raise NoClassesError
        new = self._by_traits[traits] = self._by_id[self._next_id] = NodeClass(self._next_id, place, traits, 0, -1)
        self._next_id += 1
        self.all.append(new)
        self._traits[place] = traits
        return new

    def _remove_class(self, empty: NodeClass) -> None:
        del self._by_id[empty.id], self._by_traits[empty.traits]
        if (last := self.all.pop()) is not empty:
            self.all[empty.place], self._traits[empty.place], last.place = last, last.traits, empty.place

    def _find_leaders(self, alike: NodeClass) -> None:
        members = self._ids == alike.id
        scores = self._scores * members
        alike.top = scores.item(scores.argmax())
        members &= scores == alike.top
        alike.leaders = int.from_bytes(np.packbits(members, bitorder="little").tobytes(), "little")


def nth_row(rows: int, n: int) -> int:
    """The place of the set bit that has `n` set bits below it."""
    row = 0
    for width, mask in _halvings(rows.bit_length().bit_length()):
        if not n:
            break
        lower = rows & mask
        if n < (below := lower.bit_count()):
            rows = lower
        else:
            rows, n, row = rows >> width, n - below, row + width
    return row + (rows & -rows).bit_length() - 1


@cache
def _halvings(count: int) -> list[tuple[int, int]]:
    return [(1 << power, (1 << (1 << power)) - 1) for power in reversed(range(count))]
