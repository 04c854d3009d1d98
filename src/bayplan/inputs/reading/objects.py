"""One object: from its JSON to a struct that nothing downstream need doubt."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from bayplan.api import versions
from bayplan.api.admission import FAILED_CREATE, Event
from bayplan.api.autoscaler_flags import with_autoscaler_flags
from bayplan.api.custom_workloads import CustomResource, CustomWorkload
from bayplan.api.errors import InputError
from bayplan.api.kinds import KINDS, from_dict, from_json
from bayplan.api.meta import Object, group_of
from bayplan.api.pod import Pod
from bayplan.api.selectors import is_dns_subdomain
from bayplan.api.template_digests import with_digest
from bayplan.api.trees import mapping_at
from bayplan.api.workloads import ControllerRevision, DaemonSet, Rollout, StatefulSet
from bayplan.inputs.custom.conversion import Conversion
from bayplan.inputs.reading import device_rules, rules, templates
from bayplan.inputs.reading.documents import Found
from bayplan.inputs.reading.foreign import ForeignObjects
from bayplan.inputs.reading.notices import Notices
from bayplan.inputs.reading.parsing import UNRENDERED, Json, as_tree
from bayplan.inputs.reading.spelling import likely_spelling, misspellings
from bayplan.inputs.reading.type_errors import explain_type_error
from bayplan.inputs.reading.validation import FieldError, Validator

_UNUSABLE_IN_NAME = re.compile(r"[/\x00-\x1f\x7f-\x9f]")
_KIND_LIKENESS = 0.85

_ESSENTIALS = Validator(rules.ESSENTIAL)
_ESSENTIALS_OF_ANY_SIGN = Validator(rules.ESSENTIAL, allows_negatives=True)
_ACCEPTED = Validator(rules.ESSENTIAL, rules.EXPECTED)
_NEW = Validator(rules.ESSENTIAL, rules.EXPECTED, rules.ON_CREATION, device_rules.ON_CREATION)


class ObjectDecoder:
    def __init__(self, namespace: str, extra_kinds: Sequence[type[Object]], notices: Notices) -> None:
        self.foreign = ForeignObjects(namespace, notices)
        self.shortcuts = Notices()
        self._namespace = namespace
        self._extra_kinds = extra_kinds
        self._notices = notices
        self._struct_for = cache(self._find_struct)
        self._last_placed = Pod()

    def decode(self, found: Found) -> Object | None:
        """The checked object, or None if it is not one that we read."""
        json, api_version, kind_name, source = found.json, found.api_version, found.kind, found.source
        try:
            kind = self._struct_for(api_version, kind_name)
        except FieldError as error:
            raise _refusal(source, kind_name, as_tree(json, source), error) from None
        if kind is None:
            self.foreign.add(json, kind_name, source)
            return None
        if not versions.is_readable(kind, api_version):
            advice = f"only {kind.api_version} is read, so convert it, or dump it from a newer cluster"
            self._notices.add("unread-api-version", source, f"{kind_name} in {api_version} was passed over; {advice}")
            return None
        if kind is Event:
            return _failed_create(json)
        if kind is Pod and (pod := self._placed_pod(json)):
            return pod
        tree = as_tree(json, source)
        if kind.only_names and mapping_at(tree, "metadata").get("name") not in kind.only_names:
            return None
        if kind is ControllerRevision and not _is_of_a_workload(tree):
            return None
        if convert := versions.conversion(kind, api_version):
            convert(tree)
        try:
            if issubclass(kind, CustomResource):
                return self._converted(kind, tree, source, may_be_template=b"{{" in bytes(json))
            return self._checked(kind, tree, source, may_be_template=b"{{" in bytes(json))
        except InputError as error:
            # The server checks a custom kind only as far as its definition says, so it may store anything.
            if kind not in self._extra_kinds or not mapping_at(tree, "metadata").get("uid"):
                raise
            self._notices.add("unreadable-object", source, f"left out {str(error).removeprefix(f'{source}: ')}")
            return None

    def _placed_pod(self, json: Json) -> Pod | None:
        """The bulk of a dump, by the shortest way. Any other pod, or any fault, takes the way that explains itself."""
        try:
            pod = from_json(Pod, json)
            metadata = pod.metadata
            if not (metadata.uid and pod.spec.node_name and metadata.name and metadata.namespace):
                return None
            _check_name(pod)
            if metadata.owner_references == self._last_placed.metadata.owner_references:
                pod = _sharing_parts(pod, self._last_placed)
            _ACCEPTED.validate(pod)
        except (msgspec.DecodeError, UnicodeError, RecursionError, FieldError):
            return None
        self._last_placed = pod
        return pod

    def _find_struct(self, api_version: str, kind_name: str) -> type[Object] | None:
        for kind in self._extra_kinds:
            if group_of(kind.api_version) != group_of(api_version):
                continue
            if kind.kind == kind_name:
                return kind
            if issubclass(kind, CustomResource) and kind.kind.lower() == kind_name.lower():
                raise FieldError(f"is described as {kind.kind}; spell it alike here and in any policy", "kind")
        if "{{" in api_version + kind_name:
            raise FieldError(UNRENDERED, "apiVersion and kind")
        candidates = {name: kind for name, kind in KINDS.items() if versions.is_kind(kind, api_version)}
        if kind_name not in candidates and (meant := likely_spelling(kind_name, candidates, _KIND_LIKENESS)):
            raise FieldError(f"{kind_name!r} is not a kind; did you mean {meant}?", "kind")
        return candidates.get(kind_name)

    def _checked(self, kind: type[Object], tree: Any, source: str, *, may_be_template: bool) -> Object:
        suspects = misspellings(tree, kind)
        try:
            obj = self._in_namespace(from_dict(kind, tree))
            if may_be_template and not obj.metadata.uid:
                _refuse_templates(obj)
            _check_name(obj)
            suspects += _validate(obj)
            if not obj.metadata.uid:
                templates.check_template(obj, tree)
        except msgspec.ValidationError as error:
            raise _refusal(source, kind.kind, tree, explain_type_error(error, tree)) from None
        except FieldError as error:
            # A required field is most often missing because it is misspelt.
            cause = f" ({suspects[0]})" if suspects and "missing" in error.problem else ""
            raise _refusal(source, kind.kind, tree, f"{error}{cause}") from None
        for suspect in suspects:
            self._notices.add("suspect-field", f"{source}: {_describe(kind.kind, tree)}", suspect)
        if not obj.metadata.uid and templates.lacks_restart_policy(obj, tree):
            problem = "has no restartPolicy in its template, so the API server would refuse it; give Never or OnFailure"
            self.shortcuts.add("no-restart-policy", f"{source}: {_describe(kind.kind, tree)}", problem)
        return with_autoscaler_flags(with_digest(obj, tree), tree)

    def _converted(self, kind: type[CustomResource], tree: Any, source: str, *, may_be_template: bool) -> Object:
        try:
            conversion = Conversion(kind.description, tree)
        except InputError as error:
            raise _refusal(source, kind.kind, tree, error) from None
        try:
            return self._checked(CustomWorkload, conversion.tree, source, may_be_template=may_be_template)
        except InputError as error:
            raise InputError(conversion.as_written(str(error)).replace(CustomWorkload.kind, kind.kind, 1)) from None

    def _in_namespace(self, obj: Object) -> Object:
        namespace = (obj.metadata.namespace or self._namespace) if obj.namespaced else ""
        if namespace == obj.metadata.namespace:
            return obj
        return replace(obj, metadata=replace(obj.metadata, namespace=namespace))


def _sharing_parts(pod: Pod, sibling: Pod) -> Pod:
    """An equal pod, made of its sibling's parts where those are the same. They take no room, and compare at once."""
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    theirs = sibling.metadata
    metadata = replace(
        metadata,
        labels=theirs.labels if theirs.labels == metadata.labels else metadata.labels,
        annotations=theirs.annotations if theirs.annotations == metadata.annotations else metadata.annotations,
        owner_references=theirs.owner_references,
    )
    affinity = sibling.spec.affinity if sibling.spec.affinity == spec.affinity else spec.affinity
    # These three are what differs between the pods of a ReplicaSet, a StatefulSet or a DaemonSet.
    alike = replace(sibling.spec, node_name=spec.node_name, volumes=spec.volumes, affinity=affinity)
    return Pod(metadata, alike if alike == spec else spec, sibling.status if sibling.status == status else status)


def _failed_create(json: Json) -> Event | None:
    """Events are many, and anybody may write one, so any other is passed over in silence."""
    if FAILED_CREATE.encode() not in bytes(json):
        return None
    try:
        event = from_json(Event, json)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return event if event.reason == FAILED_CREATE and event.metadata.name and event.metadata.namespace else None


def _is_of_a_workload(revision: Any) -> bool:
    """Operators keep data of any shape in ControllerRevisions of their own."""
    owners = mapping_at(revision, "metadata").get("ownerReferences")
    kinds = (mapping_at(owner).get("kind") for owner in owners) if isinstance(owners, list) else ()
    return any(kind in (StatefulSet.kind, DaemonSet.kind) for kind in kinds)


def _validate(obj: Object) -> list[str]:
    """Raise for a fault; return what only calls for a warning."""
    if isinstance(obj, Rollout) and obj.spec.workload_ref:
        # Its template and its selector are another object's.
        _ESSENTIALS.validate(obj)
        return []
    if not obj.metadata.uid:
        _NEW.validate(obj)
        return _doubts_about_name(obj)
    try:
        _ACCEPTED.validate(obj)
    except FieldError as error:
        _ESSENTIALS_OF_ANY_SIGN.validate(obj)
        # The server stores negative quantities in these kinds, and in a pod's status.
        if obj.kind not in ("LimitRange", "CSIStorageCapacity", "ResourceSlice"):
            _ESSENTIALS.validate(Pod(obj.metadata, obj.spec) if isinstance(obj, Pod) else obj)
        return [str(error)]
    return []


def _check_name(obj: Object) -> None:
    metadata = obj.metadata
    if not (metadata.name or metadata.generate_name):
        raise FieldError("is missing; give the object a name", "metadata.name")
    if not _UNUSABLE_IN_NAME.search((metadata.name or metadata.generate_name) + metadata.namespace):
        return
    for field, text in (("name", metadata.name or metadata.generate_name), ("namespace", metadata.namespace)):
        if _UNUSABLE_IN_NAME.search(text):
            raise FieldError(f"{text!r:.80} cannot be a name; use a-z, 0-9, '-' and '.'", f"metadata.{field}")


def _doubts_about_name(obj: Object) -> list[str]:
    """The answer does not depend on how an object is named, so a name that the server refuses is only a warning."""
    name = obj.metadata.name
    if name and obj.kind in KINDS and obj.kind != "CSIDriver" and not is_dns_subdomain(name):
        return ["metadata.name would be refused by the API server; use only a-z, 0-9, '-' and '.'"]
    return []


def _refuse_templates(obj: Object) -> None:
    """`{{` is at home in commands and annotations, but in no field that we read."""
    for path, text in _strings(msgspec.to_builtins(obj), ""):
        if "{{" in text:
            raise FieldError(f"{text!r:.80} {UNRENDERED}", path.lstrip("."))


def _strings(node: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, str):
        yield path, node
    elif isinstance(node, dict):
        for name, child in node.items():
            if name != "annotations":
                yield from _strings(child, f"{path}.{name}")
    elif isinstance(node, list | tuple):
        for index, child in enumerate(node):
            yield from _strings(child, f"{path}[{index}]")


def _describe(kind_name: str, tree: Any) -> str:
    metadata = mapping_at(tree, "metadata")
    parts = (metadata.get("namespace"), metadata.get("name") or metadata.get("generateName"))
    name = "/".join(str(part) for part in parts if part)
    return f"{kind_name:.80} {name:.320}".rstrip()


def _refusal(source: str, kind_name: str, tree: Any, problem: object) -> InputError:
    return InputError(f"{source}: {_describe(kind_name, tree)}: {problem}")
