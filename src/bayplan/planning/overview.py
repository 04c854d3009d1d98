"""A cluster at a glance, whatever was asked of it: its nodes, its Pending pods, and how its new pods score."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from bayplan.api.pod import Pod
from bayplan.framework import NodeInfo, PodInfo
from bayplan.offline.store import Store
from bayplan.planning.explain import Verdict, explain
from bayplan.planning.scenario import Scenario

# Judging a pod, and proving its fixes, looks at every node.
_MOST_PENDING_JUDGED = 100
_MOST_PLACED_JUDGED = 30


@dataclass(frozen=True)
class Group:
    """Pods of one workload, or bare pods, that the scheduler cannot tell apart."""

    workload: str
    pods: list[str]
    # Of the first pod. None for the groups beyond the largest.
    verdict: Verdict | None


@dataclass(frozen=True)
class Overview:
    nodes: list[NodeInfo]
    # The keys of the pods that the question placed or moved.
    arrivals: set[str]
    pending: list[Group]
    # The largest groups of arrivals, each judged as though its first pod were scheduled again now.
    placed: list[Group]


def overview(before: Store, after: Scenario) -> Overview:
    engine = after.loaded_engine()
    nodes = list(engine.cluster.nodes)
    arrivals = [pod for node in nodes for pod in node.pods if _has_arrived(before, pod.object)]
    pending = _grouped(after.store, (each.pod for each in engine.queue.pods.values()))
    placed = _grouped(after.store, arrivals)[:_MOST_PLACED_JUDGED]
    asked = [pods[0].key for pods in pending[:_MOST_PENDING_JUDGED] + placed]
    verdicts = {each.pod: each.verdict for each in explain(after, asked).pods} if asked else {}

    def group(pods: list[Pod]) -> Group:
        return Group(after.store.workload_of(pods[0]), [pod.key for pod in pods], verdicts.get(pods[0].key))

    return Overview(nodes, {pod.key for pod in arrivals}, list(map(group, pending)), list(map(group, placed)))


def _has_arrived(before: Store, pod: Pod) -> bool:
    earlier = before.latest(pod)
    return earlier is None or earlier.spec.node_name != pod.spec.node_name


def _grouped(store: Store, pods: Iterable[PodInfo]) -> list[list[Pod]]:
    """Largest first."""
    groups: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        owner = store.top_owner(pod.object) if pod.shape.controller else None
        # Placed pods of one workload are shown as one, though a DaemonSet's or a StatefulSet's each have a shape.
        groups.setdefault(owner if owner and pod.node_name else (owner, pod.shape), []).append(pod.object)
    return sorted(groups.values(), key=len, reverse=True)
