"""Kinds that the user may not list: what is then unknown, and the RBAC rule that is missing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from bayplan.api.custom_workloads import CustomResource
from bayplan.api.kinds import KINDS
from bayplan.api.meta import Object, group_of
from bayplan.api.workloads import Rollout

# On a List that bayplan writes, so that what was not seen is not later taken for absent.
FORBIDDEN_KINDS = "bayplan/forbidden-kinds"

_WITHOUT_WORKLOADS = "their missing replicas and default spreading are unknown"
_WITHOUT_VOLUMES = "where pods with persistent volumes can go is unknown"
_UNKNOWN_WITHOUT = {
    "Namespace": "which pods a namespaceSelector matches is unknown",
    "PriorityClass": "the priority of pods that do not exist yet is unknown",
    "RuntimeClass": "the overhead of pods that do not exist yet is unknown",
    "LimitRange": "the default requests of pods that do not exist yet are unknown",
    "ResourceQuota": "whether a quota would refuse new pods is unknown",
    "Node": "where any pod can go is unknown",
    "Pod": "how full the nodes are is unknown",
    "Service": "the default spreading of their pods is unknown",
    "PodDisruptionBudget": "whether a drain or a preemption breaks a budget is unknown",
    "ControllerRevision": "a StatefulSet's or DaemonSet's earlier templates are known only from its pods",
    "HorizontalPodAutoscaler": "whether one would change a number of replicas is unknown",
    "Event": "whether the cluster has been refusing a DaemonSet's, StatefulSet's or Job's pods is unknown",
    "ConfigMap": "how far Cluster Autoscaler may grow each pool is unknown",
    "NodePool": "which nodes Karpenter may launch is unknown",
    "PersistentVolume": _WITHOUT_VOLUMES,
    "PersistentVolumeClaim": _WITHOUT_VOLUMES,
}
_UNKNOWN_WITHOUT_GROUP = {
    "storage.k8s.io": _WITHOUT_VOLUMES,
    "resource.k8s.io": "where pods that claim devices can go is unknown",
    "admissionregistration.k8s.io": "whether one would change or refuse new pods is unknown",
    "apps": _WITHOUT_WORKLOADS,
    "batch": _WITHOUT_WORKLOADS,
    "": _WITHOUT_WORKLOADS,
}


def forbidden_warning(kind: type[Object]) -> str:
    return f"you may not list {kind.plural} across the cluster, so {_unknown_without(kind)}"


def forbidden_error(kinds: Iterable[type[Object]]) -> str:
    """Why there is no answer without these kinds, and what to ask an administrator for."""
    reasons, plurals = [], defaultdict(list)
    for kind in kinds:
        reasons.append(forbidden_warning(kind))
        plurals[group_of(kind.api_version)].append(kind.plural)
    rules = (
        f'  - {{apiGroups: ["{group}"], resources: [{", ".join(names)}], verbs: [list]}}'
        for group, names in plurals.items()
    )
    advice = "Ask for a ClusterRoleBinding to a ClusterRole with this rule, or to the one in deploy/reader.yaml:"
    return "\n".join(("; ".join(reasons), advice, *rules))


def _unknown_without(kind: type[Object]) -> str:
    if issubclass(kind, CustomResource | Rollout):
        return "only the pods that they have already are counted"
    if kind not in KINDS.values():
        return "a plugin that reads them sees none"
    known = _UNKNOWN_WITHOUT.get(kind.kind) or _UNKNOWN_WITHOUT_GROUP.get(group_of(kind.api_version))
    return known or "what they would change is unknown"
