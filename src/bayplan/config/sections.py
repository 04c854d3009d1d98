"""Between a parsed document and its sections: strict, and with Go's reading of `null` and of zero values."""

from __future__ import annotations

from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
from msgspec import inspect

from bayplan.api.duration import format_duration, parse_duration
from bayplan.api.errors import InputError
from bayplan.config.faults import quoted, suggestion

API_VERSION = "kubescheduler.config.k8s.io/v1"

Int32: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)]
Int64: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]

SectionT = TypeVar("SectionT", bound="Section")

_type_info = cache(inspect.type_info)


class Duration(float):
    """Seconds, written in the file as `15s` or `1m30s`."""


class Section(msgspec.Struct, frozen=True, rename="camel"):
    """A part of the configuration file. Every field has a default."""


class ZeroIsUnset(Section, frozen=True):
    """A section in which `0`, `""` and `[]` stand for the default, as Go cannot tell them from a missing field."""

    def __post_init__(self) -> None:
        for name, default in zip(self.__struct_fields__, self.__struct_defaults__, strict=True):
            value = getattr(self, name)
            if not value and value is not False:
                msgspec.structs.force_setattr(self, name, default)


def decode(document: object, section: type[SectionT], path: str = "") -> SectionT:
    """Convert the document found at `path`, refusing unknown fields at any depth."""
    cleaned = _clean(document, _type_info(section), path)
    try:
        return msgspec.convert(cleaned, section, dec_hook=_decode_duration)
    except msgspec.ValidationError as error:
        reason, _, where = str(error).partition(" - at `$")
        raise InputError(f"{(path + where.rstrip('`')).lstrip('.')}: {reason.replace(' | null', '')}") from None


def _decode_duration(_: type[Duration], text: object) -> Duration:
    if not isinstance(text, str):
        raise InputError("Expected a duration with its unit, such as 15s")
    return Duration(parse_duration(text))


def _clean(value: object, expected: inspect.Type, path: str) -> Any:
    """The value without nulls. Whatever has the wrong type is left for msgspec to report."""
    match expected, value:
        case inspect.UnionType(), _:
            return _clean(value, expected.types[0], path)
        case inspect.StructType(), dict() | None:
            return _clean_fields(value or {}, expected, path)
        case inspect.VarTupleType(), list():
            return [_clean(item, expected.item_type, f"{path}[{index}]") for index, item in enumerate(value)]
        case inspect.DictType(), dict():
            return {key: _clean(item, expected.value_type, path) for key, item in value.items()}
        case inspect.StrType(), None:
            return ""
        case inspect.IntType(), float() if value.is_integer():
            return int(value)
    return value


def _clean_fields(document: Any, expected: inspect.StructType, path: str) -> dict[str, Any]:
    types = {field.encode_name: field.type for field in expected.fields}
    cleaned = {}
    for name, value in document.items():
        field_path = f"{path}.{name}".lstrip(".")
        if name not in types:
            hint = suggestion(str(name), types) or f"; the fields here are {', '.join(types)}"
            raise InputError(f"strict decoding error: unknown field {quoted(field_path)}{hint}")
        if value is not None:
            cleaned[name] = _clean(value, types[name], field_path)
    return cleaned


def encode(section: Section) -> dict[str, Any]:
    """The section as a document. Empty lists and blocks are left out, as kube-scheduler refuses some of them."""
    omit_zeros = section.__struct_config__.omit_defaults
    document = {}
    for name, value in zip(section.__struct_encode_fields__, msgspec.structs.astuple(section), strict=True):
        encoded = _encode_value(value)
        if encoded or not (omit_zeros or encoded in (None, [], {})):
            document[name] = encoded
    return document


def _encode_value(value: object) -> object:
    match value:
        case Section():
            return encode(value)
        case tuple():
            return [_encode_value(item) for item in value]
        case Duration():
            return format_duration(value)
    return msgspec.json.decode(msgspec.json.encode(value))
