"""NodeResourcesBalancedAllocation: favour nodes whose resources would be used in equal shares."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from bayplan.api.resources import NATIVE_RESOURCES, PODS
from bayplan.config.plugin_args import NodeResourcesBalancedAllocationArgs
from bayplan.framework import MAX_SCORE, SKIP, Depends, Floats, Ints, Nodes, Plugin, PodInfo, Shape, Skip

Requests: TypeAlias = tuple[tuple[str, int], ...]


class NodeResourcesBalancedAllocation(Plugin):
    name = "NodeResourcesBalancedAllocation"
    depends_on = Depends.NODE_RESOURCES
    optional_points = ("preScore",)
    args: NodeResourcesBalancedAllocationArgs

    def cache_key(self, shape: Shape) -> Requests:
        return shape.parsed(self._requests)

    def pre_score(self, pod: PodInfo, nodes: Nodes, state: None) -> Skip | None:
        return None if pod.shape.parsed(self._requests_any) else SKIP

    def score(self, pod: PodInfo, nodes: Nodes, state: None) -> Ints | int:
        if not pod.shape.parsed(self._requests_any):
            return 0
        requests = pod.shape.parsed(self._requests)
        after = _balance(nodes, requests)
        if self.handle.gates.version < (1, 36):
            return after
        before = _balance(nodes, tuple((name, 0) for name, _ in requests))
        return 50 + (50 + after - before) // 2

    def _requests(self, shape: Shape) -> Requests:
        """Each configured resource but the scalars that the pod does not request."""
        names = (each.name for each in self.args.resources if each.name != PODS)
        requests = ((name, shape.placed_requests.get(name, 0)) for name in names)
        return tuple((name, amount) for name, amount in requests if amount or name in NATIVE_RESOURCES)

    def _requests_any(self, shape: Shape) -> bool:
        return any(amount for _, amount in shape.parsed(self._requests))


def _balance(nodes: Nodes, requests: Requests) -> Ints:
    """(1 − deviation) × 100. The arrays are reused, since allocating them costs as much as the arithmetic."""
    if len(requests) == 2 and nodes.all_offer(requests[0][0]) and nodes.all_offer(requests[1][0]):
        deviation = _used_share(nodes, *requests[0])
        deviation -= _used_share(nodes, *requests[1])
        np.abs(deviation, out=deviation)
        deviation *= 0.5
    else:
        deviation = _deviation(nodes, requests)
    balance = np.subtract(1.0, deviation, out=deviation)
    balance *= float(MAX_SCORE)
    return balance.astype(np.int64)


def _used_share(nodes: Nodes, resource: str, incoming: int) -> Floats:
    share = np.minimum(nodes.requested(resource) + incoming, nodes.allocatable(resource)).astype(np.float64)
    share /= nodes.divisor(resource)
    return share


def _deviation(nodes: Nodes, requests: Requests) -> Floats:
    """Of the used shares of the resources that each node has: half the gap of two, the standard deviation of more."""
    offered = np.array([nodes.allocatable(name) > 0 for name, _ in requests])
    shares = np.array([_used_share(nodes, name, amount) for name, amount in requests])
    count = offered.sum(axis=0)
    divisor = np.maximum(count, 1)
    # Python's sum adds row after row, in upstream's order; NumPy's may pair them up.
    gaps = (shares - sum(shares) / divisor) * offered
    half_gap = (shares.max(axis=0) - np.where(offered, shares, 1.0).min(axis=0)) * 0.5
    return np.select([count == 2, count > 2], [half_gap, np.sqrt(sum(gaps * gaps) / divisor)], 0.0)
