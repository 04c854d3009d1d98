"""Other API versions of the kinds that we read."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import msgspec

from bayplan.api import kinds
from bayplan.api.custom_workloads import CustomResource
from bayplan.api.kinds import KINDS, ObjectT
from bayplan.api.meta import Object, group_of
from bayplan.api.trees import mapping_at

Conversion: TypeAlias = Callable[[Any], None]

_OF_THE_SAME_SHAPE = re.compile(r"(?:.*/)?(?:v1(?:(?:alpha|beta)\d)?|v2alpha1)|autoscaling/v2beta\d")
_OTHER_SHAPE = re.compile(r"resource\.k8s\.io/v1alpha[12]|node\.k8s\.io/v1alpha1")


def is_kind(kind: type[Object], api_version: str) -> bool:
    """Whether an object with this kind's name and that `apiVersion` is this kind, and not a namesake.

    A custom resource's group has a dot. Without one, the group is an earlier home (`extensions`), or was
    left out or filled in wrongly by the tool that wrote a dump.
    """
    group = group_of(api_version)
    return group == group_of(kind.api_version) or "." not in group


def is_readable(kind: type[Object], api_version: str) -> bool:
    """Whether this version has the shape of our struct, or can be given it."""
    if api_version in (kind.api_version, ""):
        return True
    if issubclass(kind, CustomResource):
        return True  # a template that is not where its description says is an unknown
    if KINDS.get(kind.kind) is not kind:
        return False  # how the versions of a custom resource differ, we cannot know
    return bool(_OF_THE_SAME_SHAPE.fullmatch(api_version)) and not _OTHER_SHAPE.fullmatch(api_version)


def conversion(kind: type[Object], api_version: str) -> Conversion | None:
    """What changes an object of this version, in place, into the one that we read."""
    return _CONVERSIONS.get((api_version, kind.kind))


def from_json(kind: type[ObjectT], data: bytes | msgspec.Raw, api_version: str) -> ObjectT:
    """Decode one object of a readable version."""
    if (convert := conversion(kind, api_version)) is None:
        return kinds.from_json(kind, data)
    tree = msgspec.json.decode(data)
    convert(tree)
    return kinds.from_dict(kind, tree)


def _mappings(parent: dict[str, Any], name: str) -> list[dict[str, Any]]:
    items = parent.get(name)
    return [mapping_at(item) for item in items] if isinstance(items, list) else []


def _select_template_labels(workload: Any) -> None:
    spec = mapping_at(workload, "spec")
    if spec.get("selector") is None:
        spec["selector"] = {"matchLabels": mapping_at(spec, "template", "metadata", "labels")}


def _select_nothing_if_empty(budget: Any) -> None:
    """An empty selector matched no pod in policy/v1beta1, and matches all in policy/v1."""
    if not any(mapping_at(budget, "spec", "selector").values()):
        mapping_at(budget, "spec")["selector"] = None


def _unwrap_basic_devices(resource_slice: Any) -> None:
    for device in _mappings(mapping_at(resource_slice, "spec"), "devices"):
        device.update(mapping_at(device.pop("basic", None)))


def _wrap_capacities(resource_slice: Any) -> None:
    """In v1alpha3 a capacity is a bare quantity."""
    _unwrap_basic_devices(resource_slice)
    for device in _mappings(mapping_at(resource_slice, "spec"), "devices"):
        capacity = mapping_at(device, "capacity")
        capacity.update({name: {"value": value} for name, value in capacity.items() if not isinstance(value, dict)})


def _wrap_exact_requests(claim: Any) -> None:
    for request in _mappings(mapping_at(claim, "spec", "devices"), "requests"):
        if not request.get("firstAvailable"):
            request["exactly"] = {name: request.pop(name) for name in list(request) if name != "name"}


def _as_rolling_update(rollout: Any) -> None:
    """Blue-green, and a canary whose traffic is routed, keep every old pod until all the new ones run."""
    spec = mapping_at(rollout, "spec")
    strategy = mapping_at(spec, "strategy")
    if strategy.keys().isdisjoint(("canary", "blueGreen")):
        return
    canary, blue_green = mapping_at(strategy, "canary"), mapping_at(strategy, "blueGreen")
    limits = {name: canary[name] for name in ("maxSurge", "maxUnavailable") if name in canary}
    is_routed = canary.get("trafficRouting") is not None and not canary.get("dynamicStableScale")
    if is_routed or strategy.get("blueGreen") is not None:
        limits = {"maxSurge": "100%", "maxUnavailable": 0}
        spec["keepsOldPods"] = True
    steps = _mappings(canary, "steps")
    spec["strategy"] = {"type": "RollingUpdate", "rollingUpdate": limits}
    spec["isSupervised"] = (
        any("pause" in step and not mapping_at(step, "pause").get("duration") for step in steps)
        or any(part.get(name) for part in (canary, *steps) for name in ("analysis", "experiment"))
        or any(blue_green.get(f"{stage}PromotionAnalysis") for stage in ("pre", "post"))
        or blue_green.get("autoPromotionEnabled") is False
    )


_CONVERSIONS: dict[tuple[str, str], Conversion] = {
    **{
        (api_version, kind): _select_template_labels
        for api_version in ("extensions/v1beta1", "apps/v1beta1", "apps/v1beta2")
        for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
    },
    ("argoproj.io/v1alpha1", "Rollout"): _as_rolling_update,
    ("policy/v1beta1", "PodDisruptionBudget"): _select_nothing_if_empty,
    ("resource.k8s.io/v1beta1", "ResourceSlice"): _unwrap_basic_devices,
    ("resource.k8s.io/v1alpha3", "ResourceSlice"): _wrap_capacities,
    ("resource.k8s.io/v1alpha3", "ResourceClaim"): _wrap_exact_requests,
    ("resource.k8s.io/v1alpha3", "ResourceClaimTemplate"): lambda template: _wrap_exact_requests(template.get("spec")),
    ("resource.k8s.io/v1beta1", "ResourceClaim"): _wrap_exact_requests,
    ("resource.k8s.io/v1beta1", "ResourceClaimTemplate"): lambda template: _wrap_exact_requests(template.get("spec")),
}
