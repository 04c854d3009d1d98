"""Arrays that are kept between pods, and the record of changed rows that says what to refresh."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from enum import Enum
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayplan.cluster.arrays import Ints, grown, ints

_BUDGET_BYTES = 48 * 2**20
# Charged for an entry's key and bookkeeping, which bounds the number of small entries too.
_ENTRY_BYTES = 2048


class Depends(Enum):
    """What an answer for one node depends on, besides the pod. The less, the longer it is kept."""

    NODE = "that Node object alone"
    NODE_RESOURCES = "that node's allocatable amounts and the totals requested of it, so alike nodes answer alike"
    NODE_AND_ITS_PODS = "that Node object and the pods placed on it"
    ANYTHING = "anything, so it is never kept"


class ChangeLog:
    def __init__(self) -> None:
        self.version = 0
        self.last_row = 0
        self._changed_at = ints(0)

    def grow(self, capacity: int) -> None:
        """It counts as a change, since arrays kept from before are too short."""
        self._changed_at = grown(self._changed_at, capacity)
        self.version += 1

    def touch(self, row: int) -> None:
        self.version += 1
        self.last_row = row
        self._changed_at[row] = self.version

    def since(self, version: int) -> Ints:
        return np.flatnonzero(self._changed_at > version)


class CachedArray:
    __slots__ = ("number", "values", "version")

    def __init__(self, number: int) -> None:
        self.number = number
        self.values: NDArray[Any] | None = None
        self.version = -1


class ArrayCache:
    """Least recently used entries go once all together pass one budget in bytes."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, CachedArray] = OrderedDict()
        self._bytes = 0
        self._numbers = count()

    def entry(self, key: Hashable) -> CachedArray | None:
        """None the first time that a key is seen: an answer asked for only once is not worth keeping."""
        entry = self._entries.get(key)
        if entry is None:
            self._entries[key] = CachedArray(next(self._numbers))
            self._charge(_ENTRY_BYTES)
        else:
            self._entries.move_to_end(key)
        return entry

    def fill(self, key: Hashable, entry: CachedArray, values: NDArray[Any], version: int) -> None:
        # Computing the values may have filled the cache and pushed this entry out.
        if self._entries.get(key) is entry:
            growth = values.nbytes - _size(entry)
            entry.values, entry.version = values, version
            self._charge(growth)

    def _charge(self, size: int) -> None:
        self._bytes += size
        while self._bytes > _BUDGET_BYTES:
            self._bytes -= _ENTRY_BYTES + _size(self._entries.popitem(last=False)[1])


def _size(entry: CachedArray) -> int:
    return 0 if entry.values is None else entry.values.nbytes
