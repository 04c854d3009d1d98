"""Clusters in which the pod `p` asks for every claim whose name starts with `p`, and what kube-scheduler 1.34.3 did.

The nodes are `a` (rack 1) and `b` (rack 2), and the class `gpu` takes every device of its driver. An outcome is the
node and each claim's `REQUEST=DEVICE`s, or else the reasons in the pod's condition.
"""

from tests.support.devices import (
    ATTRIBUTES,
    DRIVER,
    allocated,
    claim,
    claiming,
    device,
    device_class,
    first_available,
    gpus,
    request,
    resource_slice,
    same,
    wish,
)
from tests.support.objects import node

NO_DEVICES = "0/2 nodes are available: 2 cannot allocate all claims"
ERROR = 'running "DynamicResources" filter plugin: '
BIG = f"{ATTRIBUTES}.big"


def cluster(*objects):
    claims = [each["metadata"]["name"] for each in objects if each["kind"] == "ResourceClaim"]
    nodes = node("a", labels={"rack": "1"}), node("b", labels={"rack": "2"})
    return [*nodes, device_class(), *objects, claiming("p", *(name for name in claims if name.startswith("p")))]


def numa(*values):
    return [device(f"gpu-{i}", **({} if value is None else {"numa": value})) for i, value in enumerate(values)]


def sized(*bigs):
    return [device(f"gpu-{i}", **({} if big is None else {"big": big})) for i, big in enumerate(bigs)]


SCENARIOS = {
    "a device in use is passed over": (
        [resource_slice("a", gpus(2)), allocated("other", "a", "gpu-0"), claim("p")],
        ("a", ["gpu=gpu-1"]),
    ),
    "two claims of one pod get different devices": (
        [resource_slice("a", gpus(2)), resource_slice("b", gpus(1)), claim("p1"), claim("p2")],
        ("a", ["gpu=gpu-0"], ["gpu=gpu-1"]),
    ),
    "an earlier claim gives way to a later one": (
        [resource_slice("a", sized(True, False)), claim("p1"), claim("p2", request(1, BIG))],
        ("a", ["gpu=gpu-1"], ["gpu=gpu-0"]),
    ),
    "a claim that asks for nothing fits": (
        [allocated("p1", "b", "gpu-0"), claim("p2") | {"spec": {"devices": {}}}],
        ("b", ["gpu=gpu-0"], []),
    ),
    # Admin access
    "admin access takes a device in use": (
        [resource_slice("a", gpus(1)), allocated("other", "a", "gpu-0"), claim("p", request("All", adminAccess=True))],
        ("a", ["gpu=gpu-0"]),
    ),
    "admin access leaves a device free": (
        [resource_slice("a", gpus(1)), allocated("other", "a", "gpu-0", adminAccess=True), claim("p")],
        ("a", ["gpu=gpu-0"]),
    ),
    "admin access does not share within its claim": (
        [resource_slice("a", gpus(1)), claim("p", request(), request(name="watch", adminAccess=True))],
        NO_DEVICES,
    ),
    "admin access shares with an earlier claim of the pod": (
        [resource_slice("a", gpus(1)), claim("p1"), claim("p2", request(adminAccess=True))],
        ("a", ["gpu=gpu-0"], ["gpu=gpu-0"]),
    ),
    "admin access shares with every request of an earlier claim": (
        [
            resource_slice("a", gpus(2)),
            claim("p1", request(), request(name="more")),
            claim("p2", request("All", adminAccess=True)),
        ],
        ("a", ["gpu=gpu-0", "more=gpu-1"], ["gpu=gpu-0", "gpu=gpu-1"]),
    ),
    "admin access does not share with a later claim of the pod": (
        [resource_slice("a", gpus(1)), claim("p1", request(adminAccess=True)), claim("p2")],
        NO_DEVICES,
    ),
    # Allocated claims
    "an allocated claim leads to its node": (
        [allocated("p", "b", "gpu-0", reserved_for=["first"])],
        ("b", ["gpu=gpu-0"]),
    ),
    "a lack of devices is reported before an allocation elsewhere": (
        [resource_slice("a", gpus(1)), allocated("p1", "b", "gpu-0", reserved_for=["first"]), claim("p2")],
        "0/2 nodes are available: 1 cannot allocate all claims, 1 resourceclaim not available on the node",
    ),
    "an unreserved claim on a lost node is allocated afresh": (
        [resource_slice("a", gpus(1)), allocated("p", "gone", "gpu-7")],
        ("a", ["gpu=gpu-0"]),
    ),
    "a claim that another pod has reserved stays on its lost node": (
        [resource_slice("a", gpus(1)), allocated("p", "gone", "gpu-7", reserved_for=["first"])],
        "0/2 nodes are available: 2 resourceclaim not available on the node",
    ),
    # All, and alternatives
    "all needs every match free": (
        [resource_slice("a", gpus(2)), allocated("other", "a", "gpu-1"), claim("p", request("All"))],
        NO_DEVICES,
    ),
    "all needs at least one match": ([resource_slice("a", sized(False)), claim("p", request("All", BIG))], NO_DEVICES),
    "an alternative is given up for the sake of a later request": (
        [
            resource_slice("a", gpus(2)),
            claim("p", first_available(pair=wish(2), single=wish(1)), request(name="extra")),
        ],
        ("a", ["gpu/single=gpu-0", "extra=gpu-1"]),
    ),
    "an alternative over the limit is passed over": (
        [resource_slice("a", gpus(40)), claim("p", first_available(many=wish(33), one=wish(1)))],
        ("a", ["gpu/one=gpu-0"]),
    ),
    "every alternative needs its class": (
        [resource_slice("a", gpus(1)), claim("p", first_available(usual=wish(), odd=wish(of_class="tpu")))],
        "0/2 nodes are available: request gpu/odd: device class tpu does not exist",
    ),
    # Constraints
    "a constraint needs the attribute, with one type and value": (
        [resource_slice("a", numa(None, None, 1, "1", True, 1)), claim("p", request(2), constraints=[same("numa")])],
        ("a", ["gpu=gpu-2", "gpu=gpu-5"]),
    ),
    "a constraint compares versions as text": (
        [
            resource_slice("a", numa({"version": "1.0.0+a"}, {"version": "1.0.0+b"})),
            claim("p", request(2), constraints=[same("numa")]),
        ],
        NO_DEVICES,
    ),
    "a constraint binds only the alternative that it names": (
        [
            resource_slice("a", numa(0, 1)),
            claim("p", first_available(near=wish(2), far=wish(2)), constraints=[same("numa", "gpu/near")]),
        ],
        ("a", ["gpu/far=gpu-0", "gpu/far=gpu-1"]),
    ),
    "a constraint on a request binds its alternatives": (
        [
            resource_slice("a", numa(0, 1)),
            claim("p", first_available(near=wish(2), far=wish(2)), constraints=[same("numa", "gpu")]),
        ],
        NO_DEVICES,
    ),
    "a constraint spans drivers through a qualified attribute": (
        [
            device_class("nic", 'device.driver == "nic.example.com"'),
            resource_slice("a", numa(0, 1)),
            resource_slice("a", [device("nic", **{f"{DRIVER}/numa": 1})], name="nics", driver="nic.example.com"),
            claim("p", request(), request(name="nic", of_class="nic"), constraints=[same("numa")]),
        ],
        ("a", ["gpu=gpu-1", "nic=nic"]),
    ),
    # Pools
    "only the newest generation counts": (
        [resource_slice("a", gpus(2), name="old"), resource_slice("a", gpus(1), generation=2), claim("p", request(2))],
        NO_DEVICES,
    ),
    "the newest generation is that among the slices which reach the node": (
        [
            resource_slice("a", gpus(2), name="old", pool="both"),
            resource_slice("b", gpus(1), pool="both", generation=2),
            claim("p", request(2)),
        ],
        ("a", ["gpu=gpu-0", "gpu=gpu-1"]),
    ),
    "a count is taken from an incomplete pool": (
        [resource_slice("a", gpus(1), of=2), claim("p")],
        ("a", ["gpu=gpu-0"]),
    ),
    "network-attached devices reach the nodes that they select": (
        [resource_slice({"rack": "2"}, gpus(1)), claim("p")],
        ("b", ["gpu=gpu-0"]),
    ),
    "a network-attached device is in use on every node": (
        [resource_slice(None, gpus(1)), allocated("other", "fabric", "gpu-0"), claim("p")],
        NO_DEVICES,
    ),
    # Errors
    "all fails on any incomplete pool": (
        [
            resource_slice("a", gpus(1)),
            resource_slice("b", gpus(1), of=2, driver="nic.example.com"),
            claim("p", request("All")),
        ],
        f"{ERROR}claim default/p, request gpu: asks for all devices, "
        "but resource pool nic.example.com/b is currently being updated",
    ),
    "all fails on an invalid pool": (
        [*(resource_slice("a", gpus(1), name=name, of=2) for name in "xy"), claim("p", request("All"))],
        f"{ERROR}claim default/p, request gpu: asks for all devices, but resource pool {DRIVER}/a is currently invalid",
    ),
    "an invalid pool fails the attempt though another node fits": (
        [*(resource_slice("a", gpus(1), name=name, of=2) for name in "xy"), resource_slice("b", gpus(1)), claim("p")],
        f"{ERROR}pool a is invalid: duplicate device name gpu-0",
    ),
    "a missing attribute fails the attempt though another node fits": (
        [resource_slice("a", sized(None)), resource_slice("b", sized(True)), claim("p", request(1, BIG))],
        f"{ERROR}claim default/p: selector #0: CEL runtime error: no such key: big",
    ),
    "a class's selector fails in the class's name": (
        [device_class("big", "true", BIG), resource_slice("a", sized(None)), claim("p", request(of_class="big"))],
        f"{ERROR}class big: selector #1: CEL runtime error: no such key: big",
    ),
    "a missing attribute is harmless after the solution": (
        [resource_slice("a", sized(True, None)), claim("p", request(1, BIG))],
        ("a", ["gpu=gpu-0"]),
    ),
    "a missing attribute is harmless on a device in use": (
        [resource_slice("a", sized(None, True)), allocated("other", "a", "gpu-0"), claim("p", request(1, BIG))],
        ("a", ["gpu=gpu-1"]),
    ),
    "a missing attribute is harmless behind a request that fails": (
        [resource_slice("a", sized(None)), claim("p", request(2), request(1, BIG, name="big"))],
        NO_DEVICES,
    ),
    "a missing attribute is met before a later request fails": (
        [resource_slice("a", sized(True, None)), claim("p", request(1, BIG), request(9, name="many"))],
        f"{ERROR}claim default/p: selector #0: CEL runtime error: no such key: big",
    ),
    "a missing attribute is met by all, even on a device in use": (
        [resource_slice("a", sized(True, None)), allocated("other", "a", "gpu-1"), claim("p", request("All", BIG))],
        f"{ERROR}claim default/p: selector #0: CEL runtime error: no such key: big",
    ),
    "a claim may not need over 32 devices": (
        [claim("p", request(30), request(3, name="more"))],
        f"{ERROR}claim default/p: number of requested devices 33 exceeds the claim limit of 32",
    ),
    "all may not break a constraint": (
        [resource_slice("a", numa(0, 1)), claim("p", request("All"), constraints=[same("numa")])],
        f"{ERROR}claim default/p, request gpu: cannot add device {DRIVER}/a/gpu-1 "
        "because a claim constraint would not be satisfied",
    ),
}
