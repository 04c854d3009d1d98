"""Takes a parsed document apart into objects, and tells the kind of each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec

from bayplan.api import versions
from bayplan.api.errors import InputError
from bayplan.api.kinds import KINDS
from bayplan.api.meta import Object, group_of
from bayplan.api.trees import mapping_at
from bayplan.inputs.reading.layouts import Place, linked_place
from bayplan.inputs.reading.nesting import MAX_DEPTH, TOO_DEEP
from bayplan.inputs.reading.parsing import CUT_SHORT, Json, Outline, Parsed, as_tree, outlined

# How kubectl and the API server begin an object. Matching it saves a pass over each item of a large dump.
_USUAL_START = re.compile(
    rb'\{\s*(?:"apiVersion": ?"[\w./-]*",\s*"kind": ?"\w+"|"kind": ?"\w+",\s*"apiVersion": ?"[\w./-]*")'
)
_LISTS = {f"{name.lower()}list": f"{name}List" for name in ("", *KINDS)}
_SUMMARIES = ("Table", "PartialObjectMetadata", "PartialObjectMetadataList")
_NEEDS_A_LOOK = ("list", "List", *_SUMMARIES)

# The source of what was listed from a server or taken from a simulation, and so is whole.
THE_CLUSTER = "the cluster"


class Document(NamedTuple):
    obj: Object
    source: str  # such as `app/web.yaml:12` or `dump.json`
    layer: int  # the index of the input that it came from


class Found(msgspec.Struct, gc=False):
    """An object of any kind, not yet decoded."""

    json: Json
    api_version: str
    kind: str
    source: str


class ListHead(NamedTuple):
    """A list, without its items."""

    kind: str  # that of its items; empty if they may be of any
    metadata: dict[str, Any]
    length: int
    source: str


class Contents:
    """The objects and the lists in some documents. `place` says what a dumped object is, if nothing else does."""

    def __init__(self, place: Place | None = None) -> None:
        self.objects: list[Found] = []
        self.lists: list[ListHead] = []
        self.is_blank = True
        self._place = place

    def add(self, document: Parsed) -> None:
        self.is_blank = False
        self.objects += self._objects_in(document, "", "", 0)

    def _objects_in(self, document: Parsed, api_version: str, kind: str, depth: int) -> Iterator[Found]:
        """The object itself or, for a list, its items. Those of a typed list need not say what they are."""
        shape, source = document.shape, document.source
        if depth > MAX_DEPTH:
            raise InputError(f"{source}: {TOO_DEEP}")
        if isinstance(shape, list):
            yield from self._items_in(document, shape, api_version, kind, depth)
        elif isinstance(shape, Outline):
            api_version, kind = self._type_of(document, shape, api_version, kind)
            _refuse_what_stands_for_objects(api_version, kind, source)
            # A custom kind may have such a name, and no items.
            if not kind.endswith("List") or (shape.items is msgspec.UNSET and not _is_built_in_list(api_version, kind)):
                yield from [Found(document.json, api_version, kind, source)] if kind else ()
            elif isinstance(shape.items, list | None):
                item_kind, items = kind.removesuffix("List"), shape.items or []
                self.lists.append(ListHead(item_kind, _metadata(shape, source), len(items), source))
                yield from self._items_in(document, items, api_version if item_kind else "", item_kind, depth)
            else:
                raise InputError(f"{source}: {kind}: items: must be a list of objects, each starting with a dash")
        elif shape is not None:
            raise InputError(f"{source}: the item {shape!r:.60} is not an object; correct or remove it")

    def _items_in(
        self, document: Parsed, items: list[msgspec.Raw], api_version: str, kind: str, depth: int
    ) -> Iterator[Found]:
        for item, source in zip(items, chain(document.item_sources, repeat(document.source)), strict=False):
            start = _USUAL_START.match(item)
            if start and (own := _type_in(start[0])):
                yield Found(item, own[0], own[1], source)
            else:
                yield from self._objects_in(outlined(item, source), api_version, kind, depth + 2)

    def _type_of(self, document: Parsed, outline: Outline, api_version: str, kind: str) -> tuple[str, str]:
        """The kind is empty for an object that names none, and is of a resource that is not read."""
        api_version, kind = outline.api_version or api_version, outline.kind or kind
        if not isinstance(api_version, str) or not isinstance(kind, str):
            raise InputError(
                f"{document.source}: apiVersion and kind must be text, as in `apiVersion: v1`, `kind: Pod`"
            )
        api_version, kind = api_version.strip(), kind.strip()
        has_items = outline.items is not msgspec.UNSET
        if kind and has_items and not kind.endswith("List") and "." not in api_version:
            # To kubectl, whatever has items is a list.
            return api_version, _LISTS.get(kind.lower(), "List")
        if kind:
            return api_version, kind
        # Tools that save what a Go client returns leave the kind out.
        metadata = _metadata(outline, document.source)
        if has_items and not outline.metadata:
            # kubectl writes `kind: List` and the metadata after the items.
            raise InputError(f"{document.source}: has items but no `kind: List`, so it {CUT_SHORT}")
        is_dumped = has_items or metadata.get("uid") or metadata.get("resourceVersion")
        place = linked_place(metadata.get("selfLink")) or (self._place if is_dumped else None)
        if has_items:
            item_type = _type_at(place, api_version) if place else ("", "")
            return item_type[0], f"{item_type[1]}List"
        if place is None:
            raise _missing_kind(document, metadata)
        return _type_at(place, api_version)


def is_kubernetes(document: Parsed) -> bool:
    """Whether this was meant as an object or a list of them, unlike a Chart.yaml or a package.json."""
    shape = document.shape
    if isinstance(shape, list):
        return not shape or any(_has_object_fields(outlined(item, document.source).shape) for item in shape)
    return _has_object_fields(shape)


@lru_cache(maxsize=256)
def _type_in(start: bytes) -> tuple[str, str] | None:
    """The API version and the kind in the usual start of an object, unless it may stand for other objects."""
    fields = msgspec.json.decode(start + b"}")
    return None if fields["kind"].endswith(_NEEDS_A_LOOK) else (fields["apiVersion"], fields["kind"])


def _has_object_fields(shape: object) -> bool:
    if not isinstance(shape, Outline):
        return False
    body = shape.spec or shape.items is not msgspec.UNSET
    return bool(shape.metadata or (shape.api_version and shape.kind) or (body and (shape.api_version or shape.kind)))


def _is_built_in_list(api_version: str, kind: str) -> bool:
    item_kind = KINDS.get(kind.removesuffix("List"))
    return versions.is_kind(item_kind, api_version) if item_kind else kind == "List"


def _metadata(outline: Outline, source: str) -> dict[str, Any]:
    return mapping_at(as_tree(outline.metadata, source)) if outline.metadata else {}


def _type_at(place: Place, api_version: str) -> tuple[str, str]:
    kind = place.kind
    return (api_version or place.api_version or kind.api_version, kind.kind) if kind else ("", "")


def _missing_kind(document: Parsed, metadata: dict[str, Any]) -> InputError:
    name = metadata.get("name", "with no name")
    example = "Node" if "capacity" in mapping_at(as_tree(document.json, document.source), "status") else "Pod"
    return InputError(f"{document.source}: the object {name}: kind: is missing; add it, as in `kind: {example}`")


def _refuse_what_stands_for_objects(api_version: str, kind: str, source: str) -> None:
    if kind in _SUMMARIES and group_of(api_version) in ("", "meta.k8s.io"):
        raise InputError(f"{source}: is a {kind}, which only sums objects up; save them with `kubectl get … -o json`")
    if api_version.startswith("kustomize.config.k8s.io/"):
        advice = "give its folder, or the output of `kubectl kustomize`"
        raise InputError(f"{source}: is a {kind} for Kustomize, and not the objects that it builds; {advice}")
