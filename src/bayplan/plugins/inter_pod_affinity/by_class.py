"""Anti-affinity and the score for a run of replicas, by classes of nodes. `required` and `plugin` have them in full."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import NamedTuple

from bayplan.cluster.classes import ClassFilter, ClassScore, Crowd, Feasible, NodeClass, Traits
from bayplan.framework import Cluster, Ints, NodeCounts


class Neighbours(NamedTuple):
    """The placed pods that one term matches, or that carry it."""

    key: str
    pods: NodeCounts
    # How many times each replica will count among them.
    per_replica: int
    weight: int = 1


def avoiding(cluster: Cluster, neighbours: Iterable[Neighbours], traits: Traits) -> ClassFilter:
    crowds = _crowds(cluster, neighbours, traits)

    def passing(classes: list[NodeClass]) -> list[NodeClass]:
        for crowd in crowds:
            classes = [alike for alike, pods in zip(classes, crowd.around(classes), strict=True) if not pods]
        return classes

    return passing


def pull_score(
    cluster: Cluster, neighbours: Iterable[Neighbours], traits: Traits, normalize: Callable[[Ints], Ints | int]
) -> ClassScore | None:
    crowds = _crowds(cluster, (near for near in neighbours if near.weight), traits)

    def score(feasible: Feasible) -> Ints | int:
        return normalize(reduce(add, [crowd.around_feasible(feasible) for crowd in crowds]))

    return score if crowds else None


def _crowds(cluster: Cluster, neighbours: Iterable[Neighbours], traits: Traits) -> list[Crowd]:
    """One for each topology key."""
    by_key: defaultdict[str, list[Neighbours]] = defaultdict(list)
    for near in neighbours:
        by_key[near.key].append(near)
    crowds = []
    for key, group in by_key.items():
        topology, pods = cluster.topology(key), [(near.pods, near.weight) for near in group]
        step = sum(near.per_replica * near.weight for near in group)
        is_by_node = topology.domain_count == cluster.node_table.count
        crowds.append(traits.on_nodes(pods, step) if is_by_node else traits.in_domains(topology, pods, step))
    return crowds
