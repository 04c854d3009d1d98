"""No real field of Kubernetes is taken for a mistake. The official client's models list them all."""

import re

import pytest
from kubernetes import client

from bayplan.api.kinds import KINDS
from bayplan.offline.reading import read
from bayplan.offline.reading.fields import fields_of
from bayplan.offline.reading.spelling import misspellings
from tests.offline.reading.samples import manifest


def with_every_field(model, struct):
    """A tree with all the fields of a model, going as deep as our struct does."""
    tree = {}
    for attribute, type_name in model.openapi_types.items():
        name = model.attribute_map[attribute]
        field = fields_of(struct).get(name)
        inner = getattr(client, re.findall(r"\w+", type_name)[-1], None)
        if field and field.struct and inner:
            child = with_every_field(inner, field.struct)
            tree[name] = {None: child, tuple: [child], dict: {"key": child}}[field.container]
        else:
            tree[name] = "value" if type_name in ("str", "int", "bool", "object") else ["value"]
    return tree


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_an_object_with_every_real_field_has_no_misspelling(kind):
    model = getattr(client, f"V1{kind.kind}", None) or getattr(client, f"ResourceV1{kind.kind}")

    assert misspellings(with_every_field(model, kind), kind) == []


def test_no_real_kind_is_taken_for_a_misspelling_of_ours():
    models = (re.fullmatch(r"V\d(?:(?:alpha|beta)\d)?(\w+)", name) for name in dir(client))
    names = {match[1] for match in models if match and "api_version" in getattr(client, match[0]).attribute_map}
    others = {name for name in names - set(KINDS) if not name.endswith("List")}

    assert len(others) > 30
    assert read([manifest(name) for name in others]).foreign_kinds == others
