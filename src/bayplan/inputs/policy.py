"""The `--policy` file: what a team says of its cluster that no object does.

To add a section, add a field to `Policy`. Its names and types are then checked, each mistake with its line. Checks of
its values go in `_faults`; one that needs the cluster can still name the line, with `PolicyFile.error`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from bayplan.api.custom_workloads import KindDescription, PodSetDescription
from bayplan.api.errors import InputError
from bayplan.api.kinds import KINDS, without_nulls
from bayplan.api.meta import Struct, group_of
from bayplan.api.selector_syntax import parse_selector
from bayplan.api.versions import is_kind
from bayplan.inputs.custom.paths import is_path
from bayplan.inputs.reading.digests import Digest, digest_of_file, digest_of_tree
from bayplan.inputs.reading.files import named_file
from bayplan.inputs.reading.notices import printable_errors
from bayplan.inputs.reading.parsing import as_tree, parse
from bayplan.simulation.annotations import elapsed_seconds

# The keys and indexes that lead to a value.
Steps: TypeAlias = tuple[str | int, ...]

# Those of `check`, the most pressing first.
RULE_NAMES = (
    *("pending", "preempts", "rollout-sticks", "cannot-restart", "recovery-depends", "blocks-drain"),
    *("node-loss", "zone-loss", "spot-loss", "no-room-to-scale", "fights-hpa"),
)

_OBJECT = re.compile(r"(?:[A-Za-z][\w.-]*|\*)[/ ](?:[a-z0-9*-]+/)?[a-z0-9*][a-z0-9.*-]*", re.ASCII)
_ADVICE = {
    "time": ", such as 30s or 2m",
    "expires": ", such as 2027-03-31",
    "labels": ", such as tier=batch",
    "namespaceLabels": ", such as env=dev",
}
_MISTAKE = re.compile(r"(.*?)(?: - at `(key` in `)?\$(.*)`)?", re.DOTALL)
_WORKLOAD = re.compile(r"[A-Za-z][\w.-]*[/ ](?:[a-z0-9-]+/)?[a-z0-9][a-z0-9.-]*", re.ASCII)
_STARTS_AT_THE_TOP = re.compile(r"\.?(?:spec|status|metadata)\b")
_WORDS = {"object": "a mapping", "array": "a list", "str": "text", "int": "a number", "float": "a number"}


class StartupTime(Struct, frozen=True, forbid_unknown_fields=True):
    time: str
    # Without one, it is for all the workloads that have no other.
    workload: str = ""


class SeverityRule(Struct, frozen=True, forbid_unknown_fields=True):
    """It applies where all that it gives match."""

    severity: Literal["error", "warning", "ignore"]
    rule: str = ""
    # It may have `*` in it.
    namespace: str = ""
    # Selectors, as after `kubectl -l`.
    labels: str = ""
    namespace_labels: str = ""


class Waiver(Struct, frozen=True, forbid_unknown_fields=True):
    object: str
    reason: str
    expires: str
    rule: str = ""

    @property
    def last_day(self) -> date:
        return date.fromisoformat(self.expires)


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    kinds: tuple[KindDescription, ...] = ()
    placeholders: tuple[str, ...] = ()
    startup: tuple[StartupTime, ...] = ()
    severities: tuple[SeverityRule, ...] = ()
    waivers: tuple[Waiver, ...] = ()


@dataclass(frozen=True)
class PolicyFile:
    policy: Policy = field(default_factory=Policy)
    name: str = "the policy"
    text: bytes = b""
    digest: Digest | None = None

    def place(self, steps: Steps) -> str:
        """Such as `policy.yaml:7: kinds[0].pods`."""
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
        return ": ".join(filter(None, (f"{self.name}:{self._line(steps)}" if self.text else self.name, path)))

    def error(self, steps: Steps, problem: str) -> InputError:
        return InputError(f"{self.place(steps)}: {problem}")

    def _line(self, steps: Steps) -> int:
        import yaml

        try:
            documents = yaml.compose_all(self.text.replace(b"\t", b" "), yaml.CBaseLoader)
            node = next(document for document in documents if document.value)
        except (yaml.YAMLError, StopIteration):
            return 1
        mark = node.start_mark
        for step in steps:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                mark = node.start_mark
            elif isinstance(node, yaml.MappingNode) and (
                pairs := [pair for pair in node.value if pair[0].value == step]
            ):
                mark, node = pairs[-1][0].start_mark, pairs[-1][1]
        return int(mark.line) + 1


@printable_errors()
def read_policy(source: str | Path | Mapping[str, Any] | None) -> PolicyFile:
    if source is None:
        return PolicyFile()
    file, tree = (PolicyFile(), dict(source)) if isinstance(source, Mapping) else _parsed(source)
    try:
        policy = msgspec.convert(without_nulls(tree), Policy)
    except msgspec.ValidationError as error:
        raise file.error(*_type_fault(str(error))) from None
    if fault := next(chain(_blank_conditions(tree), _faults(policy)), None):
        raise file.error(*fault)
    return PolicyFile(policy, file.name, file.text, file.digest or digest_of_tree(file.name, "policy", tree))


def _parsed(path: str | Path) -> tuple[PolicyFile, Any]:
    file = named_file(path).loaded()
    text = file.content()
    documents = parse(text, file.name)
    if len(documents) > 1:
        raise InputError(f"{documents[1].source}: a second document starts here; a policy has only one")
    for source, key in documents[0].repeated_keys if documents else ():
        raise InputError(f"{source}: {key!r:.80} is given twice; join the two")
    found = PolicyFile(name=file.name, text=text, digest=digest_of_file(file, "policy"))
    return found, as_tree(documents[0].json, file.name) if documents else {}


def _type_fault(message: str) -> tuple[Steps, str]:
    match = _MISTAKE.fullmatch(message)
    assert match is not None
    problem = match[1]
    steps: Steps = tuple(
        int(index) if index else name for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", match[3] or "")
    )
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return (*steps, unknown[1][:80]), f"is not a field here; use {', '.join(_fields_at(steps))}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return steps, f"{missing[1]} is missing"
    if steps[-1:] == ("severity",):
        return steps, "must be error, warning or ignore"
    if expected := re.match(r"Expected `(\w+)", problem):
        advice = _ADVICE.get(str(steps[-1]), "") if steps else ""
        return steps, f"must be {_WORDS.get(expected[1], expected[1])}{advice}"
    return steps, problem.replace("Invalid enum value", "cannot be")


def _fields_at(steps: Steps) -> list[str]:
    kind: Any = msgspec.inspect.type_info(Policy)
    for step in steps:
        kind = kind.item_type if isinstance(step, int) else next(f.type for f in kind.fields if f.encode_name == step)
    return [field.encode_name for field in kind.fields]


def _faults(policy: Policy) -> Iterator[tuple[Steps, str]]:
    seen: set[object] = set()
    for index, kind in enumerate(policy.kinds):
        yield from ((("kinds", index, *steps), problem) for steps, problem in _kind_faults(kind))
        if (identity := (group_of(kind.api_version), kind.kind)) in seen:
            yield ("kinds", index, "kind"), f"{kind.kind} is described twice"
        seen.add(identity)
    for index, name in enumerate(policy.placeholders):
        yield from _workload_faults(("placeholders", index), name)
    for index, entry in enumerate(policy.startup):
        if entry.workload:
            yield from _workload_faults(("startup", index, "workload"), entry.workload)
        if entry.workload in seen:
            yield ("startup", index), f"{entry.workload or 'every other workload'} has a time already"
        seen.add(entry.workload)
        try:
            elapsed_seconds(entry.time)
        except InputError as error:
            yield ("startup", index, "time"), str(error)
    for index, rule in enumerate(policy.severities):
        yield from ((("severities", index, name), problem) for name, problem in _severity_faults(rule))
    for index, waiver in enumerate(policy.waivers):
        yield from ((("waivers", index, name), problem) for name, problem in _waiver_faults(waiver))


def _blank_conditions(tree: Any) -> Iterator[tuple[Steps, str]]:
    """A condition that a template has left blank would otherwise hold for every finding."""
    for section in ("severities", "waivers"):
        for index, entry in enumerate((tree or {}).get(section) or ()):
            for name in (name for name, value in (entry or {}).items() if value in (None, "")):
                yield (section, index, name), "is empty; give it a value, or remove the line"


def _severity_faults(entry: SeverityRule) -> Iterator[tuple[str, str]]:
    yield from _rule_faults(entry.rule)
    if not re.fullmatch(r"[a-z0-9*-]*", entry.namespace):
        yield "namespace", f"{entry.namespace!r:.80} is no namespace; give one name, which may have * in it"
    for name, selector in (("labels", entry.labels), ("namespaceLabels", entry.namespace_labels)):
        try:
            parse_selector(selector) if selector else None
        except InputError as error:
            yield name, str(error)


def _waiver_faults(waiver: Waiver) -> Iterator[tuple[str, str]]:
    yield from _rule_faults(waiver.rule)
    if not _OBJECT.fullmatch(waiver.object):
        yield "object", f"{waiver.object!r:.80} names no object; write it as a finding does: Deployment shop/web"
    if not waiver.reason.strip():
        yield "reason", "is empty; say why the finding is accepted"
    try:
        is_date = waiver.last_day.isoformat() == waiver.expires
    except ValueError:
        is_date = False
    if not is_date:
        yield "expires", f"{waiver.expires!r:.80} is no date; write it as YYYY-MM-DD"


def _rule_faults(rule: str) -> Iterator[tuple[str, str]]:
    if rule and rule not in RULE_NAMES:
        yield "rule", f"{rule!r:.80} is no rule; use {', '.join(RULE_NAMES)}"


def _workload_faults(steps: Steps, name: str) -> Iterator[tuple[Steps, str]]:
    if not _WORKLOAD.fullmatch(name):
        yield steps, f"{name!r:.80} names no workload; write it as KIND/NAMESPACE/NAME, such as deploy/shop/web"


def _kind_faults(kind: KindDescription) -> Iterator[tuple[Steps, str]]:
    if not re.fullmatch(r"[a-z0-9-]+(?:\.[a-z0-9-]+)+/[a-z0-9]+", kind.api_version):
        yield ("apiVersion",), "must be a custom resource's group and version, such as example.com/v1"
    if not re.fullmatch(r"[A-Z][A-Za-z0-9]*", kind.kind):
        yield ("kind",), "must be written as in the manifests, such as CloneSet"
    if kind.kind in KINDS:
        is_same = is_kind(KINDS[kind.kind], kind.api_version)
        yield ("kind",), f"{kind.kind} is built in" if is_same else f"cannot be told from the built-in {kind.kind}"
    if not re.fullmatch(r"[a-z0-9]*", kind.plural):
        yield ("plural",), "must be in lower case, as `kubectl api-resources` shows it"
    if not kind.pods:
        yield ("pods",), "is empty; say where the pod template is"
    yield from _path_faults(kind, ("suspend", "finished", "unmodelled"))
    for index, pods in enumerate(kind.pods):
        yield from ((("pods", index, *steps), problem) for steps, problem in _pod_set_faults(pods))


def _pod_set_faults(pods: PodSetDescription) -> Iterator[tuple[Steps, str]]:
    counts = ("replicas", "minReplicas", "maxReplicas", "times", "groupSize")
    yield from _path_faults(pods, ("template", "each", "nameFrom", "suspend", "unmodelled", *counts))
    if not pods.template:
        yield ("template",), "is empty; give the path of the pod template, such as spec.template"
    if pods.group_size and pods.through != "StatefulSet":
        yield ("groupSize",), "needs `through: StatefulSet`"


def _path_faults(description: Struct, names: tuple[str, ...]) -> Iterator[tuple[Steps, str]]:
    given = msgspec.to_builtins(description)
    for name in names:
        value = given.get(name) or ()
        for path in (value,) if isinstance(value, str) else value:
            if not is_path(path) or path.isdigit():
                yield (name,), f"{path!r:.80} is no path; write it like spec.template, and go into a list with `each`"
            elif (name == "each" or not given.get("each")) and not _STARTS_AT_THE_TOP.match(path):
                yield (name,), f"{path!r:.80} must start at the top of the object, with spec, status or metadata"
