"""One object: from its JSON to a checked struct."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from bayplan.api.errors import InputError
from bayplan.api.kinds import KINDS, from_dict, from_json
from bayplan.api.meta import Object
from bayplan.offline.reading import versions
from bayplan.offline.reading.parsing import Json, as_tree


class ObjectDecoder:
    def __init__(self, namespace: str, extra_kinds: Sequence[type[Object]]) -> None:
        self.warnings: dict[str, None] = {}
        self.foreign_kinds: set[str] = set()
        self._namespace = namespace
        self._kinds = (*extra_kinds, *KINDS.values())

    def decode(self, json: Json, api_version: str, kind_name: str, source: str) -> Object | None:
        kind = next((k for k in self._kinds if k.kind == kind_name and versions.is_kind(k, api_version)), None)
        if kind is None:
            self.foreign_kinds.add(kind_name)
            return None
        try:
            if convert := versions.conversion(kind, api_version):
                convert(tree := as_tree(json, source))
                obj = from_dict(kind, tree)
            else:
                obj = from_json(kind, json)
        except msgspec.ValidationError as error:
            raise InputError(f"{source}: {kind_name}: {error}") from None
        namespace = (obj.metadata.namespace or self._namespace) if kind.namespaced else ""
        return replace(obj, metadata=replace(obj.metadata, namespace=namespace))
