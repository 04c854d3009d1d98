"""From an object's old and new copies to the `Event` that hints are shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from bayplan.api.meta import Object
from bayplan.api.node import Node
from bayplan.api.pod import Pod
from bayplan.framework import Change, Event, OwnPod, PodInfo

Aspects = Sequence[tuple[Change, Callable[[Any], object]]]

_OBJECT: Aspects = (
    (Change.LABELS, lambda obj: obj.metadata.labels),
    (Change.ANNOTATIONS, lambda obj: obj.metadata.annotations),
)
_NODE: Aspects = (
    *_OBJECT,
    (Change.TAINTS, lambda node: node.spec),
    (Change.ALLOCATABLE, lambda node: node.status.allocatable),
    (Change.CONDITIONS, lambda node: node.status.conditions),
)
_POD: Aspects = (
    (Change.LABELS, lambda pod: pod.labels),
    (Change.ANNOTATIONS, lambda pod: pod.annotations),
    (Change.SPEC, lambda pod: (pod.shape.spec, pod.shape.controller)),
    (Change.TOLERATIONS, lambda pod: pod.spec.tolerations),
    (Change.TERMINATING, lambda pod: pod.shape.terminating),
    (Change.CLAIMS, lambda pod: pod.object.status.resource_claim_statuses),
)
_NODE_UPDATES = {Change.ALLOCATABLE: "Allocatable", Change.LABELS: "Label", Change.TAINTS: "Taint"}


def object_event(kind: type[Object], old: Object | None, new: Object | None) -> Event[Object]:
    return Event(kind, _change(old, new, _NODE if kind is Node else _OBJECT), old, new)


def pod_event(old: PodInfo | None, new: PodInfo | None, kind: type[Pod] | type[OwnPod] = Pod) -> Event[PodInfo]:
    change = _change(old, new, _POD)
    if old and new:
        before, after = (pod.shape.requests if kind is OwnPod else pod.shape.placed_requests for pod in (old, new))
        if any(after.get(name, 0) < amount for name, amount in before.items()):
            change |= Change.SCALE_DOWN
    return Event(kind, change, old, new)


def _change(old: object, new: object, aspects: Aspects) -> Change:
    if old is None or new is None:
        return Change.ADD if old is None else Change.DELETE
    change = Change.UPDATE
    for flag, read in aspects:
        if read(old) != read(new):
            change |= flag
    return change


def event_label(event: Event[Any]) -> str:
    """Upstream's name for the event, such as `NodeAdd` or `AssignedPodDelete`."""
    kind, change = event.kind, event.change
    if kind is Node and (aspect := next((name for flag, name in _NODE_UPDATES.items() if flag & change), None)):
        return f"NodeUpdateNode{aspect}"
    resource = "UnschedulablePod" if issubclass(kind, OwnPod) else "AssignedPod" if kind is Pod else kind.kind
    return resource + ("Add" if event.old is None else "Delete" if event.new is None else "Update")
