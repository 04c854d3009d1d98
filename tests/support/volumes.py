"""Small builders of storage objects, as the dicts that a manifest would give."""

from tests.support.objects import HOST, ZONE, expression, obj, pod

API = "storage.k8s.io/v1"
DRIVER = "disk.example.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
DEFAULT_CLASS = {"storageclass.kubernetes.io/is-default-class": "true"}


def storage_class(name="cloud", provisioner=DRIVER, *, mode="WaitForFirstConsumer", zones=(), **fields):
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}] if zones else []
    fields |= {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": topologies}
    return obj(API, "StorageClass", name, **fields)


def local_class(name="local", **fields):
    return storage_class(name, "kubernetes.io/no-provisioner", **fields)


def reachable(key, *values):
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(key, "In", *values)]}]}}


def volume(name, size=10, *, on=None, zone=None, of_class="local", phase="Available", labels=None, source=None, **spec):
    """Sizes are in Gi. It is a CSI volume unless another `source` is given."""
    affinity = reachable(HOST, on) if on else reachable(ZONE, zone) if zone else None
    spec = {
        "capacity": {"storage": f"{size}Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": of_class,
        **(source or {"csi": {"driver": DRIVER, "volumeHandle": name}}),
        **({"nodeAffinity": affinity} if affinity else {}),
        **spec,
    }
    return obj("v1", "PersistentVolume", name, labels=labels, spec=spec, status={"phase": phase} if phase else {})


def claim_spec(size=10, of_class="local", **spec):
    named = {} if of_class is None else {"storageClassName": of_class}
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": f"{size}Gi"}}, **named, **spec}


def claim(name, size=10, of_class="local", *, namespace="default", annotations=None, phase=None, **spec):
    body = {"spec": claim_spec(size, of_class, **spec), "status": {"phase": phase} if phase else {}}
    return obj("v1", "PersistentVolumeClaim", name, namespace, annotations=annotations, **body)


def reference(name, namespace="default", **fields):
    return {"namespace": namespace, "name": name, **fields}


def bound_pair(name, *, namespace="default", mode="ReadWriteOnce", **fields):
    """A claim, and the volume `pv-NAME` that it is bound to; the keywords are the volume's."""
    volume_name = f"pv-{name}" if namespace == "default" else f"pv-{namespace}-{name}"
    modes = {"accessModes": [mode]}
    return (
        claim(name, 10, "", namespace=namespace, annotations=BOUND, phase="Bound", volumeName=volume_name, **modes),
        volume(volume_name, of_class="", phase="Bound", claimRef=reference(name, namespace), **modes, **fields),
    )


def mounts(*claims):
    """For a pod's `volumes`."""
    return [{"name": f"v{at}", "persistentVolumeClaim": {"claimName": name}} for at, name in enumerate(claims)]


def mounting(name, *claims, **fields):
    """A pod with these claims, or else the one that is named like it."""
    return pod(name, volumes=mounts(*claims or [name]), **fields)


def ephemeral(name="scratch", size=10, of_class="local"):
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(size, of_class)}}}


def csi_node(name, limit=None, *, driver=DRIVER, migrated=None, **fields):
    entry = {"name": driver, "nodeID": name, **({} if limit is None else {"allocatable": {"count": limit}}), **fields}
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": migrated} if migrated else None
    return obj(API, "CSINode", name, annotations=annotations, spec={"drivers": [entry]})


def csi_driver(*, reports_room=True):
    return obj(API, "CSIDriver", DRIVER, spec={"storageCapacity": reports_room})


def room(node, size, *, largest=None, of_class="cloud"):
    sizes = {"capacity": size, "maximumVolumeSize": largest}
    fields = {"storageClassName": of_class, "nodeTopology": {"matchLabels": {HOST: node}}}
    fields |= {name: f"{amount}Gi" for name, amount in sizes.items() if amount is not None}
    return obj(API, "CSIStorageCapacity", f"{of_class}-{node}", "default", **fields)


def attachment(volume_name, node):
    spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return obj(API, "VolumeAttachment", f"{volume_name}-{node}", spec=spec)
