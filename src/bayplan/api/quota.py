"""ResourceQuotas: which pods and claims one covers, and what each uses of it."""

from __future__ import annotations

from collections import Counter

from msgspec.structs import replace

from bayplan.api.meta import Object, Struct, group_of
from bayplan.api.pod import Container, Pod, PodSpec, ResourceRequirements
from bayplan.api.quantity import ResourceList, milli_value
from bayplan.api.resources import (
    CPU,
    MEMORY,
    NATIVE_RESOURCES,
    PODS,
    Amounts,
    in_thousandths,
    is_extended,
    pod_requests,
)
from bayplan.api.selectors import Requirement
from bayplan.api.storage import PersistentVolumeClaim
from bayplan.api.workloads import CronJob, DaemonSet, Deployment, Job, ReplicaSet, StatefulSet

SCOPES = (
    *("Terminating", "NotTerminating", "BestEffort", "NotBestEffort"),
    *("PriorityClass", "CrossNamespacePodAffinity", "VolumeAttributesClass"),
)
_POD_OBJECTS = "count/pods"
# By the name under which a quota limits their number.
COUNTED_WORKLOADS: dict[str, type[Object]] = {
    f"count/{kind.plural}.{group_of(kind.api_version)}": kind
    for kind in (CronJob, DaemonSet, Deployment, Job, ReplicaSet, StatefulSet)
}


class ScopeRequirement(Struct, frozen=True):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(Struct, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(Struct, frozen=True):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector | None = None


class ResourceQuotaStatus(Struct, frozen=True):
    hard: ResourceList = {}
    used: ResourceList = {}


class ResourceQuota(Object, frozen=True):
    api_version, kind, plural = "v1", "ResourceQuota", "resourcequotas"

    spec: ResourceQuotaSpec = ResourceQuotaSpec()
    status: ResourceQuotaStatus = ResourceQuotaStatus()

    def covers(self, spec: PodSpec) -> bool:
        """Whether a pod of this quota's namespace is in all of its scopes."""
        return all(_is_in(scope, spec) for scope in self._scopes())

    def covers_claim(self, claim: PersistentVolumeClaim) -> bool:
        name = claim.spec.volume_attributes_class_name or None
        return all(
            scope.scope_name == "VolumeAttributesClass" and Requirement("", scope.operator, scope.values).accepts(name)
            for scope in self._scopes()
        )

    def _scopes(self) -> tuple[ScopeRequirement, ...]:
        selector = self.spec.scope_selector
        named = (ScopeRequirement(scope, "Exists") for scope in self.spec.scopes)
        return (*named, *(selector.match_expressions if selector else ()))


def claim_usage(claim: PersistentVolumeClaim) -> Counter[str]:
    """In thousandths, under every name that a quota may know it by."""
    amounts = {claim.plural: 1000, "requests.storage": claim.size * 1000}
    usage = Counter({f"count/{claim.plural}": 1000, **amounts})
    if claim.class_name:
        usage.update({f"{claim.class_name}.storageclass.storage.k8s.io/{name}": n for name, n in amounts.items()})
    return usage


def pod_usage(pod: Pod) -> Counter[str]:
    """In thousandths, under every name that a quota may know it by."""
    usage = Counter({_POD_OBJECTS: 1000})
    if pod.is_finished or pod.is_past_grace:
        return usage
    usage[PODS] = 1000
    for name, milli in in_thousandths(pod_requests(pod.spec, pod.status)).items():
        if name in NATIVE_RESOURCES or name.startswith("hugepages-"):
            usage[name] = usage[f"requests.{name}"] = milli
        elif is_extended(name):
            usage[f"requests.{name}"] = milli
    for name, milli in in_thousandths(_pod_limits(pod.spec)).items():
        if name in NATIVE_RESOURCES:
            usage[f"limits.{name}"] = milli
    return usage


def _pod_limits(spec: PodSpec) -> Amounts:
    """Limits add up as requests do, except that overhead is added only where there is a limit."""

    def limited(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            replace(container, resources=ResourceRequirements(container.resources.limits)) for container in containers
        )

    as_requests = PodSpec(
        containers=limited(spec.containers),
        init_containers=limited(spec.init_containers),
        resources=ResourceRequirements(spec.resources.limits),
    )
    limits = pod_requests(as_requests)
    overhead = {name: quantity for name, quantity in spec.overhead.items() if limits.get(name)}
    return pod_requests(replace(as_requests, overhead=overhead)) if overhead else limits


def _is_in(scope: ScopeRequirement, spec: PodSpec) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return _is_best_effort(spec) == (scope.scope_name == "BestEffort")
        case "PriorityClass":
            return Requirement("", scope.operator, scope.values).accepts(spec.priority_class_name or None)
        case "CrossNamespacePodAffinity":
            return _looks_across_namespaces(spec)
    return False


def _is_best_effort(spec: PodSpec) -> bool:
    stated = (spec.resources, *(container.resources for container in spec.containers + spec.init_containers))
    lists = (resources for given in stated for resources in (given.requests, given.limits))
    return not any(milli_value(resources.get(name, 0)) for resources in lists for name in (CPU, MEMORY))


def _looks_across_namespaces(spec: PodSpec) -> bool:
    return any(term.namespaces or term.namespace_selector is not None for term in spec.affinity.pod_terms)
