"""What all Kubernetes objects share.

Structs hold only the fields that scheduling and the offline controllers read. They are frozen, so a
change is a new object (`msgspec.structs.replace`); treat the dicts inside them as read-only too.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, TypeAlias

import msgspec

Labels: TypeAlias = Mapping[str, str]

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"
REGION_LABEL = "topology.kubernetes.io/region"
BETA_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION_LABEL = "failure-domain.beta.kubernetes.io/region"
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"


class Struct(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Objects are trees, so the cycle collector need not track a million of them."""


class OwnerReference(Struct, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Struct, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Object(Struct, frozen=True):
    """A top-level object. Its class says what it is; `kinds.to_dict` writes `apiVersion` and `kind` back."""

    api_version: ClassVar[str]
    kind: ClassVar[str]
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = True
    # If only some objects of the kind are ever read, their names.
    only_names: ClassVar[tuple[str, ...]] = ()
    # Whether a scheduler that may not list them does without, instead of refusing to start.
    is_optional: ClassVar[bool] = False

    metadata: ObjectMeta = ObjectMeta()

    @property
    def key(self) -> str:
        """`NAMESPACE/NAME`, or `NAME` for a cluster-scoped object."""
        metadata = self.metadata
        return f"{metadata.namespace}/{metadata.name}" if self.namespaced else metadata.name

    def is_controlled_by(self, other: Object) -> bool:
        owner = self.metadata.controller
        return owner is not None and owner.uid == other.metadata.uid


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def creation_order(obj: Object) -> tuple[bool, str]:
    """A sort key, oldest first. An object that has yet to be created is newer than any."""
    created = obj.metadata.creation_timestamp
    return created is None, created or ""


class Condition(Struct, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None
