"""A file's content as JSON documents, whichever way it was written; or what is wrong with it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import msgspec

from bayplan.api.errors import InputError
from bayplan.offline.reading.yaml_builder import MAX_DEPTH, TOO_DEEP, YamlError, yaml_documents
from bayplan.offline.reading.yaml_scalars import resolve_plain

Json: TypeAlias = bytes | msgspec.Raw

RENDER_FIRST = "render it first, for example with `helm template CHART | bayplan … -f -`"
CUT_SHORT = "ends too early; it was probably cut short, so save or copy it again"

_STARTS_AS_JSON = re.compile(rb'\s*(?:\[\s*)*(?:\{\s*["}]|\])')
_TEMPLATE_ACTION = re.compile(rb"^[^#\n{]*(?:\{\{|\{%)", re.MULTILINE)
_KUBECTL_TEXT = re.compile(rb"\s*(?:(?:NAMESPACE +)?NAME {2,}[A-Z]|Name: {2,}\S)")
# Past this size, broken JSON is not a flow-style YAML file that somebody typed.
_LARGEST_TYPED = 4_000_000


class Outline(msgspec.Struct, rename="camel", gc=False):
    """The top level of a document: enough to tell what it is, with the rest left undecoded."""

    api_version: Any = None
    kind: Any = None
    metadata: msgspec.Raw = msgspec.Raw()
    spec: msgspec.Raw = msgspec.Raw()
    items: list[msgspec.Raw] | dict[str, msgspec.Raw] | str | float | bool | msgspec.UnsetType | None = msgspec.UNSET


Shape: TypeAlias = Outline | list[msgspec.Raw] | str | float | bool | None

_SHAPE: msgspec.json.Decoder[Shape] = msgspec.json.Decoder(Shape)
_TREE = msgspec.json.Decoder(float_hook=resolve_plain)  # to kubectl, `"replicas": 3.0` is 3
_CONCATENATED = msgspec.json.Decoder(msgspec.Raw)


class Parsed(NamedTuple):
    json: Json
    shape: Shape
    source: str
    item_sources: Sequence[str] = ()
    repeated_keys: Sequence[tuple[str, str]] = ()  # each after its source


def shape_of(json: Json) -> Shape:
    return _SHAPE.decode(json)


def parse(data: bytes, name: str) -> list[Parsed]:
    """The documents in a file, less the empty ones."""
    if _KUBECTL_TEXT.match(data):
        raise InputError(f"{name}: is kubectl's output for people to read; save it with `kubectl get … -o yaml`")
    if not _STARTS_AS_JSON.match(data):
        return list(_parse_yaml(data, name))
    try:
        return _parse_json(data, name)
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        refusal = _json_refusal(data, name, str(error))
    if len(data) > _LARGEST_TYPED:
        raise refusal
    try:
        # Such as JSON objects with --- between them, or with a comma too many.
        return list(_parse_yaml(data, name))
    except InputError:
        raise refusal from None


def as_tree(json: Json, source: str) -> Any:
    """A document as dicts and lists, which are safe to recurse into."""
    try:
        tree = _TREE.decode(json)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{source}: is not valid JSON ({error}); correct it") from None
    except RecursionError:
        raise InputError(f"{source}: {TOO_DEEP}") from None
    text = bytes(json)
    if text.count(b"{") + text.count(b"[") > MAX_DEPTH and _is_too_deep(tree):
        raise InputError(f"{source}: {TOO_DEEP}")
    return tree


def mapping_at(tree: Any, *path: str) -> dict[str, Any]:
    """The mapping at this path of an unchecked tree; an empty one if anything else is there."""
    for name in path:
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}


def _is_too_deep(tree: object) -> bool:
    level: list[Any] = [tree]
    for _ in range(MAX_DEPTH):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return False
    return True


def _parse_json(data: bytes, name: str) -> list[Parsed]:
    try:
        return [Parsed(data, shape_of(data), name)]
    except msgspec.DecodeError as error:
        if "trailing characters" not in str(error):
            raise
    return [Parsed(json, shape_of(json), name) for json in _CONCATENATED.decode_lines(data)]


def _parse_yaml(data: bytes, name: str) -> Iterator[Parsed]:
    # Joining files with `cat` leaves their byte order marks in the middle.
    data = data.replace(b"\n\xef\xbb\xbf", b"\n")
    try:
        for document in yaml_documents(data):
            yield Parsed(
                document.json,
                shape_of(document.json),
                f"{name}:{document.line}",
                [f"{name}:{line}" for line in document.item_lines],
                [(f"{name}:{line}", key) for line, key in document.repeated_keys],
            )
    except YamlError as error:
        raise _refusal(data, name, error.line, str(error)) from None


def _json_refusal(data: bytes, name: str, problem: str) -> InputError:
    if "truncated" in problem:
        return InputError(f"{name}: {CUT_SHORT}")
    match = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", problem)
    if match is None:
        return InputError(f"{name}: is not valid JSON ({problem}); correct it")
    return _refusal(
        data, name, data.count(b"\n", 0, int(match[2])) + 1, f"is not valid JSON ({match[1]}); correct it there"
    )


def _refusal(data: bytes, name: str, line: int, problem: str) -> InputError:
    """A syntax error, told as its likely cause where the lines around it show one."""
    first = max(line - 2, 1)
    nearby = data.split(b"\n", line)[first - 1 : line]
    for number, text in reversed(list(enumerate(nearby, first))):
        if _TEMPLATE_ACTION.match(text) and problem != TOO_DEEP:
            return InputError(f"{name}:{number}: is an unrendered {{{{ }}}} template; {RENDER_FIRST}")
    if nearby and nearby[-1].lstrip(b" ").startswith(b"\t") and "valid YAML" in problem:
        return InputError(f"{name}:{line}: is indented with a tab, which YAML forbids; use spaces")
    return InputError(f"{name}:{line}: {problem}")
