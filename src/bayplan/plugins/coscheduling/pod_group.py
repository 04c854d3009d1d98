"""The scheduler-plugins project's PodGroup, and which pods belong to one."""

from __future__ import annotations

from typing import Annotated, TypeAlias

from msgspec import Meta, field

from bayplan.framework import Cluster, Handle, NodeCounts, Object, PodInfo, PodQuery, Selector, Struct, amounts

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"

Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class PodGroupSpec(Struct, frozen=True):
    min_member: Count = 0
    min_resources: dict[str, str | int | float] = field(default_factory=dict)
    schedule_timeout_seconds: Count = 0

    def __post_init__(self) -> None:
        try:
            amounts(self.min_resources)
        except ValueError as error:
            raise ValueError(f"minResources: {error}") from None


class PodGroup(Object, frozen=True):
    api_version, kind, plural = "scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"

    spec: PodGroupSpec = PodGroupSpec()


def group_key(pod: PodInfo) -> str | None:
    name = pod.labels.get(GROUP_LABEL)
    return f"{pod.namespace}/{name}" if name else None


def pending_members(handle: Handle, group: PodGroup) -> list[PodInfo]:
    name, namespace = group.metadata.name, group.metadata.namespace
    return [pod for pod in handle.pending_pods(GROUP_LABEL, name) if pod.namespace == namespace]


def placed_members(cluster: Cluster, member: PodInfo) -> NodeCounts:
    """How many of its group are bound or assumed on each node, and not on their way out."""
    selector = Selector.of({GROUP_LABEL: member.labels[GROUP_LABEL]})
    return cluster.pods_matching(PodQuery(selector, frozenset([member.namespace]), counts_terminating=False), member)


def members_lacking(cluster: Cluster, group: PodGroup, member: PodInfo) -> int:
    return group.spec.min_member - int(placed_members(cluster, member).counts.sum())
