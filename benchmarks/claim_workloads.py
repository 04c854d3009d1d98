"""Large clusters whose pending pods each claim a volume or a device."""

from benchmarks.workloads import ZONES, nodes, pod
from tests.support import devices
from tests.support.objects import HOST, ZONE, expression, obj

_STORAGE_API, _DRIVER = "storage.k8s.io/v1", "disk.example.com"
_SIZE = {"storage": "10Gi"}
_DEVICES_ON_A_NODE = 8


def _zonal_volumes(count):
    """Each pod's claim is bound to a CSI volume in one zone, and each node can attach only so many."""
    found = [*nodes(count), _storage_class("zonal", _DRIVER)]
    for name in (f"node-{i}" for i in range(count)):
        driver = {"name": _DRIVER, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": 25}}
        found.append(obj(_STORAGE_API, "CSINode", name, spec={"drivers": [driver]}))
    for i in range(count):
        name = f"new-{i}"
        source = {"csi": {"driver": _DRIVER, "volumeHandle": name}, "claimRef": {"namespace": "default", "name": name}}
        claim = _claim(name, "zonal", volumeName=name) | {"status": {"phase": "Bound"}}
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        found += _volume(name, "zonal", "Bound", ZONE, f"zone-{i % ZONES}", **source), claim, _pod_with_volume(name)
    return found


def _local_volumes(count):
    """Each node has one free local disk, and each pod's claim waits for the scheduler to pick one."""
    found = [*nodes(count), _storage_class("local", "kubernetes.io/no-provisioner")]
    found += [
        _volume(f"disk-{i}", "local", "Available", HOST, f"node-{i}", local={"path": "/disk"}) for i in range(count)
    ]
    for name in (f"new-{i}" for i in range(count // 5)):
        found += _claim(name, "local"), _pod_with_volume(name)
    return found


def _devices(count):
    """Each pod has its own claim on any one of a node's devices."""
    offered = devices.gpus(_DEVICES_ON_A_NODE, model="h100")
    found = [
        *nodes(count),
        devices.device_class(),
        *(devices.resource_slice(f"node-{i}", offered) for i in range(count)),
    ]
    for name in (f"new-{i}" for i in range(count // 5)):
        found += devices.claim(name), pod(name, "train", resourceClaims=[{"name": "gpu", "resourceClaimName": name}])
    return found


def _storage_class(name, provisioner):
    return obj(_STORAGE_API, "StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")


def _volume(name, storage_class, phase, key, value, **source):
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(key, "In", value)]}]}}
    spec = {"capacity": _SIZE, "accessModes": ["ReadWriteOnce"], "storageClassName": storage_class}
    spec |= {"nodeAffinity": affinity, **source}
    return obj("v1", "PersistentVolume", name, spec=spec, status={"phase": phase})


def _claim(name, storage_class, **spec):
    spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": _SIZE}, "storageClassName": storage_class}
    return obj("v1", "PersistentVolumeClaim", name, "default", spec=spec)


def _pod_with_volume(name):
    return pod(name, "db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


CLAIM_WORKLOADS = {"zonal-volumes": _zonal_volumes, "local-volumes": _local_volumes, "devices": _devices}
