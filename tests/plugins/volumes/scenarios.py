"""Clusters with a pending pod `p`, and what kube-scheduler 1.34.3 made of it.

The nodes are `a` (zone x) and `b` (zone y), and the classes `local` and `cloud` wait for a consumer. An outcome is
the nodes that fit, with VolumeBinding's scores under SCORED; or the victims; or else the reasons in the condition.
"""

from tests.support.objects import HOST, ZONE, expression, node, pod
from tests.support.volumes import (
    BOUND,
    SELECTED_NODE,
    attachment,
    bound_pair,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    local_class,
    mounting,
    reachable,
    reference,
    room,
    storage_class,
    volume,
)

A, B, BOTH = ["a"], ["b"], ["a", "b"]
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"
TOO_MANY = "node(s) exceed max volume count"
IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS, EBS_PLUGIN = "ebs.csi.aws.com", "kubernetes.io/aws-ebs"
AZURE_URI = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/d"
ONLY_A = {"nodeSelector": {HOST: "a"}}
URGENT = {"priority": 100}
POLITE = {"priority": 200, "preemptionPolicy": "Never"}
FAST = {"matchLabels": {"speed": "fast"}}


def cluster(*objects):
    nodes = node("a", zone="x"), node("b", zone="y", labels={f"topology.{EBS}/zone": "other"})
    return [*nodes, local_class(), storage_class(), *objects]


def inline(name, kind, on=None, priority=0, **disk):
    return pod(name, on=on, priority=priority, volumes=[{"name": "disk", kind: disk}])


def iscsi(name, on=None, **fields):
    return inline(name, "iscsi", on, targetPortal="storage:3260", iqn="iqn.2001-04.com.example:disk", lun=0, **fields)


def ebs(volume_id):
    return {"awsElasticBlockStore": {"volumeID": volume_id}}


def with_scratch(*objects, owner="uid-of-p", of_class="local", **fields):
    scratch, asker = claim("p-scratch", 10, of_class, **fields), pod("p", volumes=[ephemeral()])
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": owner, "controller": True}]
    scratch["metadata"]["ownerReferences"], asker["metadata"]["uid"] = owners, "uid-of-p"
    return [*objects, scratch, asker]


def holder(name, on="a", mode="ReadWriteOnce", namespace="default", claim_name=None, **fields):
    pair = bound_pair(claim_name or name, mode=mode, namespace=namespace)
    return *pair, mounting(name, claim_name or name, on=on, namespace=namespace, **fields)


def limited(count, **fields):
    return csi_node("a", count, **fields), csi_node("b", count, **fields)


MATCHING = {
    "a pre-bound volume wins whatever its phase, labels and modes": (
        [
            volume("free", on="a", labels={"speed": "fast"}),
            volume("mine", on="b", phase="Released", accessModes=["ReadOnlyMany"], claimRef=reference("p")),
            claim("p", selector=FAST),
            mounting("p"),
        ],
        B,
    ),
    "a pre-bound volume that is too small is passed over": (
        [volume("free", on="a"), volume("mine", 5, on="b", claimRef=reference("p")), claim("p"), mounting("p")],
        A,
    ),
    "a volume of an earlier claim of the same name is not taken": (
        [volume("old", on="a", claimRef=reference("p", uid="earlier")), claim("p"), mounting("p")],
        f"2 {NO_VOLUME}",
    ),
    "away from its pre-bound volume a claim is provisioned": (
        [volume("mine", on="b", of_class="cloud", claimRef=reference("p")), claim("p", 10, "cloud"), mounting("p")],
        BOTH,
    ),
    "two claims do not share a volume that every node reaches": (
        [volume("anywhere"), volume("disk", 20, on="b"), claim("one"), claim("two"), mounting("p", "one", "two")],
        B,
    ),
    "the smaller claim chooses first and never gives way": (
        [
            volume("fast", 10, on="a", labels={"speed": "fast"}),
            volume("slow", 20, on="a"),
            claim("picky", 8, selector=FAST),
            claim("small", 1),
            mounting("p", "picky", "small"),
        ],
        f"2 {NO_VOLUME}",
    ),
    "a selector may exclude": (
        [
            volume("one", on="a", labels={"speed": "slow"}),
            volume("two", on="b"),
            claim("p", selector={"matchExpressions": [expression("speed", "NotIn", "slow")]}),
            mounting("p"),
        ],
        B,
    ),
    "the attributes class must be the same": (
        [volume("one", on="a", volumeAttributesClassName="gold"), volume("two", on="b"), claim("p"), mounting("p")],
        B,
    ),
    "a volume's matchFields is ignored": (
        [
            *bound_pair(
                "p",
                nodeAffinity={
                    "required": {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", "a")]}]}
                },
            ),
            mounting("p"),
        ],
        BOTH,
    ),
    "a selected node is the only one": (
        [
            volume("free", on="a", of_class="cloud"),
            claim("p", 10, "cloud", annotations={SELECTED_NODE: "b"}),
            mounting("p"),
        ],
        B,
    ),
    "on its selected node a claim takes no existing volume": (
        [volume("free", on="a"), claim("p", annotations={SELECTED_NODE: "a"}), mounting("p")],
        f"2 {NO_VOLUME}",
    ),
    "a bound and an unbound claim each give their reason": (
        [*bound_pair("one", zone="x"), volume("disk", on="b"), claim("two", 50), mounting("p", "one", "two")],
        f"1 node(s) didn't match PersistentVolume's node affinity, 2 {NO_VOLUME}",
    ),
    "of unbound claims only the first to fail gives one": (
        [csi_driver(), room("a", 100), claim("small", 5, "cloud"), claim("big", 50), mounting("p", "big", "small")],
        f"1 node(s) did not have enough free storage, 1 {NO_VOLUME}",
    ),
    "room is not summed": (
        [
            csi_driver(),
            room("a", 15),
            claim("one", 10, "cloud"),
            claim("two", 10, "cloud"),
            mounting("p", "one", "two"),
        ],
        A,
    ),
    "a claim that names a volume is not bound until it is annotated": (
        [volume("disk", on="a"), claim("p", volumeName="disk", phase="Bound"), mounting("p")],
        IMMEDIATE,
    ),
    "a claim of an unknown class is immediate": ([claim("p", 10, "unknown"), mounting("p")], IMMEDIATE),
    "a lost claim": (
        [claim("p", volumeName="gone", annotations=BOUND, phase="Lost"), mounting("p")],
        'persistentvolumeclaim "p" bound to non-existent persistentvolume "gone"',
    ),
    "a missing volume": (
        [claim("p", volumeName="gone", annotations=BOUND), mounting("p")],
        'persistentvolume "gone" not found',
    ),
}

EPHEMERAL = {
    "an ephemeral volume waits for its claim": (
        [pod("p", volumes=[ephemeral()])],
        'waiting for ephemeral volume controller to create the persistentvolumeclaim "p-scratch"',
    ),
    "an ephemeral claim is matched like any other": (with_scratch(volume("disk", on="b")), B),
    "an ephemeral claim must be the pod's own": (
        with_scratch(volume("disk", on="b"), owner="another"),
        "PVC default/p-scratch was not created for pod default/p (pod is not owner)",
    ),
    "an ephemeral claim's missing volume": (
        with_scratch(volumeName="gone", annotations=BOUND),
        "2 node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
    ),
    "an ephemeral claim's zone label is not read": (
        with_scratch(volume("disk", labels={ZONE: "x"}), volumeName="disk", annotations=BOUND),
        BOTH,
    ),
    "an ephemeral claim counts against the limit": (with_scratch(*limited(1), *holder("h"), of_class="cloud"), B),
}

ZONES = {
    "a beta zone label falls back to the node's new one": (
        [
            *bound_pair("p", labels={BETA_ZONE: "y__z"}),
            node("c"),
            node("d", labels={BETA_ZONE: "x", ZONE: "y"}),
            mounting("p"),
        ],
        ["b", "c"],
    ),
    "a new zone label does not fall back": (
        [*bound_pair("p", labels={ZONE: "x"}), node("c", labels={BETA_ZONE: "x"}), mounting("p")],
        A,
    ),
    "a zone label with an empty item is ignored": ([*bound_pair("p", labels={ZONE: "x____z"}), mounting("p")], BOTH),
    "a migrated node matches an in-tree disk by the driver's label": (
        [
            *bound_pair("p", source=ebs("vol-1"), nodeAffinity=reachable(ZONE, "x", "other")),
            *limited(None, driver=EBS, migrated=EBS_PLUGIN),
            node("c", zone="x"),
            mounting("p"),
        ],
        ["b", "c"],
    ),
    "migration turns a zone label into affinity": (
        [
            *bound_pair("p", source=ebs("vol-1"), labels={BETA_ZONE: "x__y__other"}),
            *limited(None, driver=EBS, migrated=EBS_PLUGIN),
            mounting("p"),
        ],
        B,
    ),
    "migration leaves an Azure disk's affinity": (
        [
            *bound_pair(
                "p", zone="x", source={"azureDisk": {"diskName": "d", "diskURI": AZURE_URI, "kind": "Managed"}}
            ),
            *limited(None, driver="disk.csi.azure.com", migrated="kubernetes.io/azure-disk"),
            mounting("p"),
        ],
        A,
    ),
}

RESTRICTIONS = {
    "an EBS volume is never shared": (
        [
            inline(name, "awsElasticBlockStore", on, volumeID="v", readOnly=True)
            for name, on in (("h", "a"), ("p", None))
        ],
        B,
    ),
    "a GCE disk is shared only if both only read": (
        [
            inline("writer", "gcePersistentDisk", "a", pdName="d"),
            inline("reader", "gcePersistentDisk", "b", pdName="d", readOnly=True),
            inline("p", "gcePersistentDisk", pdName="d", readOnly=True),
        ],
        B,
    ),
    "a writer shares no iSCSI target": (
        [iscsi("writer", "a"), iscsi("reader", "b", readOnly=True), iscsi("p")],
        "2 node(s) had no available disk",
    ),
    "an RBD image clashes through any one monitor": (
        [
            inline("same", "rbd", "a", monitors=["m1", "m2"], image="i", pool="rbd"),
            inline("other", "rbd", "b", monitors=["m4"], image="i"),
            inline("p", "rbd", monitors=["m2", "m3"], image="i"),
        ],
        B,
    ),
    "a disk's holder is preempted": (
        [iscsi("low", "a"), iscsi("high", "b", priority=100), pod("bystander", on="a"), iscsi("p", priority=100)],
        {"low"},
    ),
    "a ReadWriteOncePod claim in use": (
        [*holder("h", mode="ReadWriteOncePod"), mounting("p", "h")],
        f"2 {IN_USE}",
    ),
    "a ReadWriteOncePod claim's holder is preempted": (
        [
            *holder("h", mode="ReadWriteOncePod"),
            *holder("bystander"),
            *holder("elsewhere", "b"),
            mounting("p", "h", **URGENT),
        ],
        {"h"},
    ),
    "a namesake in another namespace is taken for the holder": (
        [
            *holder("h", mode="ReadWriteOncePod", **URGENT),
            *holder("namesake", "b", namespace="kube-public", claim_name="h"),
            mounting("p", "h", **URGENT),
        ],
        {"namesake"},
    ),
    "a nominated pod does not hold a ReadWriteOncePod claim": (
        [
            *bound_pair("p", mode="ReadWriteOncePod"),
            mounting("nominee", "p", nodeSelector={"no": "such"}, status={"nominatedNodeName": "a"}, **POLITE),
            mounting("p"),
        ],
        BOTH,
    ),
}

LIMITS = {
    "a volume that the node has already is not new": (
        [*limited(1), *holder("h"), *holder("g", "b"), mounting("p", "h")],
        A,
    ),
    "an attachment counts": (
        [
            *limited(1),
            volume("left"),
            attachment("left", "a"),
            attachment("gone", "b"),
            *bound_pair("p"),
            mounting("p"),
        ],
        B,
    ),
    "an attachment of a pod's volume counts once": (
        [*limited(2), *holder("h"), attachment("pv-h", "a"), *bound_pair("p"), mounting("p")],
        BOTH,
    ),
    "an attachment of the wanted volume counts twice": (
        [*limited(1), *bound_pair("p"), attachment("pv-p", "a"), mounting("p")],
        B,
    ),
    "a limit of zero": ([csi_node("a", 0), csi_node("b"), claim("p", 10, "cloud"), mounting("p")], B),
    "an in-tree disk is the same volume as its CSI twin": (
        [
            *limited(1, driver=EBS),
            inline("h", "awsElasticBlockStore", "a", volumeID="aws://x/vol-1"),
            inline("g", "awsElasticBlockStore", "b", volumeID="vol-2"),
            *bound_pair("p", source={"csi": {"driver": EBS, "volumeHandle": "vol-1"}}),
            mounting("p"),
        ],
        A,
    ),
    "an in-tree provisioner counts under its driver": (
        [csi_node("a", 0, driver=EBS), storage_class("gp2", EBS_PLUGIN), claim("p", 10, "gp2"), mounting("p")],
        B,
    ),
    "Portworx counts only where it is migrated": (
        [
            csi_node("a", 0, driver="pxd.portworx.com", migrated="kubernetes.io/portworx-volume"),
            csi_node("b", 0, driver="pxd.portworx.com"),
            inline("p", "portworxVolume", volumeID="v"),
        ],
        B,
    ),
    "the least important holder makes way": (
        [*limited(2), *holder("low"), *holder("mid", priority=10), *bound_pair("p"), mounting("p", **URGENT, **ONLY_A)],
        {"low"},
    ),
    "all who share a volume make way": (
        [
            *limited(1),
            *holder("h"),
            mounting("g", "h", on="a"),
            pod("bystander", on="a"),
            *bound_pair("p"),
            mounting("p", **URGENT, **ONLY_A),
        ],
        {"g", "h"},
    ),
    "preemption frees no attachment": (
        [
            *limited(1),
            *holder("h"),
            attachment("pv-h", "a"),
            *holder("g", "b", **URGENT),
            *bound_pair("p"),
            mounting("p", **URGENT),
        ],
        f"2 {TOO_MANY}",
    ),
}

SCENARIOS = MATCHING | EPHEMERAL | ZONES | RESTRICTIONS | LIMITS

# With StorageCapacityScoring on.
SCORED = {
    "a class's requests and capacities are summed": (
        [
            *(volume(f"{on}{size}", size, on=on) for on, size in (("a", 10), ("a", 50), ("b", 30), ("b", 100))),
            claim("one", 10),
            claim("two", 20),
            mounting("p", "one", "two"),
        ],
        {"a": 50, "b": 77},
    ),
    "classes are averaged": (
        [
            *(volume(f"{on}{size}", size, on=on) for on, size in (("a", 20), ("b", 40))),
            volume("anywhere", 11, of_class="cloud"),
            claim("one"),
            claim("two", 10, "cloud"),
            mounting("p", "one", "two"),
        ],
        {"a": 30, "b": 43},
    ),
    "an existing volume counts alone, and room is not summed": (
        [
            *(csi_driver(), room("a", 1000), room("b", 100, largest=30), volume("disk", 12, on="a", of_class="cloud")),
            claim("one", 10, "cloud"),
            claim("two", 20, "cloud"),
            mounting("p", "one", "two"),
        ],
        {"a": 17, "b": 70},
    ),
    "a pre-bound volume is scored": (
        [volume("mine", 40, on="b", of_class="cloud", claimRef=reference("p")), claim("p", 10, "cloud"), mounting("p")],
        {"a": 0, "b": 75},
    ),
}
