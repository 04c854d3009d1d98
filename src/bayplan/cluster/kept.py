"""Answers that are kept between pods, and computed again only where the cluster has changed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayplan.cluster.cache import ArrayCache, CachedArray, ChangeLog, Depends
from bayplan.cluster.node_table import NodeTable
from bayplan.cluster.nodes import Nodes

Compute = Callable[[Nodes], NDArray[Any]]

# Gathering scattered rows costs about this many times as much as reading them in a run.
_GATHER_COST = 3
_MOST_SINGLE_ANSWERS = 4096


class KeptAnswers:
    def __init__(self, table: NodeTable, all_nodes: Callable[[], Nodes]) -> None:
        self._table, self._all_nodes = table, all_nodes
        self._arrays = ArrayCache()
        # One node's answer, by the array and the node's resources. A pool's nodes pass through the same states.
        self._by_resources: dict[Hashable, Any] = {}

    def by_row(self, key: Hashable, depends: Depends, compute: Compute) -> NDArray[Any] | None:
        """The answer for every row, up to date; None if it is not worth keeping yet."""
        entry = self._arrays.entry(key)
        if entry is None:
            return None
        table, values = self._table, entry.values
        log = table.node_changes if depends is Depends.NODE else table.all_changes
        if values is None or len(values) != len(table.present):
            nodes = self._all_nodes()
            answer = compute(nodes)
            values = np.zeros(table.capacity, answer.dtype)
            values[nodes.index] = answer
            self._arrays.fill(key, entry, values, log.version)
        elif entry.version != log.version:
            if depends is Depends.NODE_RESOURCES and log.version == entry.version + 1:
                values[log.last_row] = self._single(entry, log.last_row, compute)
            elif stale := self._changed(log, entry.version):
                values[stale.index] = compute(stale)
            entry.version = log.version
        return values

    def whole(self, key: Hashable, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """An array that is dropped as soon as any Node object changes."""
        entry, version = self._arrays.entry(key), self._table.node_changes.version
        if entry and entry.values is not None and entry.version == version:
            return entry.values
        values = compute()
        if entry:
            self._arrays.fill(key, entry, values, version)
        return values

    def _single(self, entry: CachedArray, row: int, compute: Compute) -> Any:
        """NumPy takes as long over one row as over hundreds, so look for a node that has been in this state."""
        node = self._table.by_row.items[row]
        if node is None or not node.is_present:
            return 0
        key = entry.number, node.resources_key
        answer = self._by_resources.get(key)
        if answer is None:
            if len(self._by_resources) >= _MOST_SINGLE_ANSWERS:
                self._by_resources.clear()
            answer = self._by_resources[key] = compute(Nodes(self._table, slice(row, row + 1)))[0]
        return answer

    def _changed(self, log: ChangeLog, version: int) -> Nodes:
        table = self._table
        if log.version == version + 1 and table.present[log.last_row]:
            return Nodes(table, slice(log.last_row, log.last_row + 1))
        rows = log.since(version)
        return self._all_nodes() if len(rows) * _GATHER_COST > table.count else Nodes(table, rows[table.present[rows]])
