"""Volumes as pods name them, and the objects behind them."""

from __future__ import annotations

from msgspec import field

from bayplan.api.meta import Object, ObjectMeta, Struct
from bayplan.api.quantity import Quantity, ResourceList
from bayplan.api.selectors import LabelSelector, NodeSelector


class VolumeResources(Struct, frozen=True):
    requests: ResourceList = {}


class PersistentVolumeClaimSpec(Struct, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: VolumeResources = VolumeResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: str = ""
    volume_name: str = ""


class VolumeStatus(Struct, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(Object, frozen=True):
    api_version, kind, plural = "v1", "PersistentVolumeClaim", "persistentvolumeclaims"

    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()
    status: VolumeStatus = VolumeStatus()


class PersistentVolumeClaimTemplate(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PersistentVolumeClaimSpec = PersistentVolumeClaimSpec()


class ClaimSource(Struct, frozen=True):
    claim_name: str = ""


class EphemeralSource(Struct, frozen=True):
    volume_claim_template: PersistentVolumeClaimTemplate = PersistentVolumeClaimTemplate()


class EmptyDirSource(Struct, frozen=True):
    medium: str = ""


class DiskSource(Struct, frozen=True):
    """The fields that identify an in-tree disk; each kind of disk sets a few."""

    volume_id: str = field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = field(default="", name="diskURI")
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = ""
    image: str = ""
    read_only: bool = False


class InTreeDisks(Struct, frozen=True):
    aws_elastic_block_store: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    portworx_volume: DiskSource | None = None
    iscsi: DiskSource | None = None
    rbd: DiskSource | None = None


class Volume(InTreeDisks, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: EmptyDirSource | None = None

    @property
    def affects_scheduling(self) -> bool:
        return bool(
            self.persistent_volume_claim
            or self.ephemeral
            or self.aws_elastic_block_store
            or self.gce_persistent_disk
            or self.azure_disk
            or self.cinder
            or self.portworx_volume
            or self.iscsi
            or self.rbd
        )


class ClaimReference(Struct, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class CSISource(Struct, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class VolumeNodeAffinity(Struct, frozen=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(InTreeDisks, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: ResourceList = {}
    claim_ref: ClaimReference | None = None
    csi: CSISource | None = None
    node_affinity: VolumeNodeAffinity | None = None
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = ""


class PersistentVolume(Object, frozen=True):
    api_version, kind, plural, namespaced = "v1", "PersistentVolume", "persistentvolumes", False

    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: VolumeStatus = VolumeStatus()


class TopologyRequirement(Struct, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologyTerm(Struct, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object, frozen=True):
    api_version, kind, plural, namespaced = "storage.k8s.io/v1", "StorageClass", "storageclasses", False

    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class VolumeLimit(Struct, frozen=True):
    count: int | None = None


class CSINodeDriver(Struct, frozen=True):
    name: str = ""
    topology_keys: tuple[str, ...] = ()
    allocatable: VolumeLimit = VolumeLimit()


class CSINodeSpec(Struct, frozen=True):
    drivers: tuple[CSINodeDriver, ...] = ()


class CSINode(Object, frozen=True):
    api_version, kind, plural, namespaced = "storage.k8s.io/v1", "CSINode", "csinodes", False

    spec: CSINodeSpec = CSINodeSpec()


class CSIDriverSpec(Struct, frozen=True):
    storage_capacity: bool = False


class CSIDriver(Object, frozen=True):
    api_version, kind, plural, namespaced = "storage.k8s.io/v1", "CSIDriver", "csidrivers", False

    spec: CSIDriverSpec = CSIDriverSpec()


class CSIStorageCapacity(Object, frozen=True):
    api_version, kind, plural = "storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities"

    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Struct, frozen=True):
    persistent_volume_name: str = ""


class VolumeAttachmentSpec(Struct, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    api_version, kind, plural, namespaced = "storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", False

    spec: VolumeAttachmentSpec = VolumeAttachmentSpec()
