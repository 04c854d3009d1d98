"""Random nodes."""

from tests.support.objects import HOST, ZONE, obj, taint
from tools.recordings.dice import ZONES

IMAGE_BYTES = {"nginx:latest": 70e6, "example.com/api:1.4": 420e6, "example.com/train:2": 3100e6, "redis:7": 20e6}
TAINTS = [("dedicated", "ml"), ("dedicated", "db"), ("spot", "true"), ("draining", "")]
EFFECTS = ["NoSchedule", "PreferNoSchedule", "PreferNoSchedule", "NoExecute"]


def node(dice, name):
    labels = {HOST: name, "cores": str(dice.choice([4, 8, 64]))}
    labels |= dice.maybe(disk=dice.choice(["ssd", "hdd"]))
    labels |= dice.maybe(0.88, **{ZONE: dice.choice(ZONES)})
    spec, status = {}, _room(dice)
    if dice.uses("taints", 0.5):
        spec["taints"] = _taints(dice)
    if dice.uses("taints", 0.2):
        spec["unschedulable"] = True
    if dice.uses("images", 0.7):
        images = dice.some(IMAGE_BYTES, 3)
        status["images"] = [{"names": [image], "sizeBytes": int(IMAGE_BYTES[image])} for image in images]
    return obj("v1", "Node", name, labels=labels, spec=spec, status=status)


def _room(dice):
    cpu, memory = dice.choice(["4", "3920m", "8", "7.5"]), dice.choice(["8Gi", "16302988Ki", "30G"])
    capacity = {"cpu": cpu, "memory": memory, "pods": "110"}
    if not dice.uses("resources"):
        return {"capacity": capacity}
    special = {"nvidia.com/gpu": dice.choice("124"), "ephemeral-storage": "50Gi", "hugepages-2Mi": "1Gi"}
    capacity |= dice.maybe(0.6, **special)
    capacity |= dice.maybe(0.2, pods=dice.choice("23"))
    return {"capacity": capacity, **dice.maybe(allocatable=capacity | {"cpu": "3500m"})}


def _taints(dice):
    values = {(key, dice.choice(EFFECTS)): value for key, value in dice.some(TAINTS, 3)}
    if dice.chance(0.1):
        values["node.kubernetes.io/not-ready", "NoExecute"] = ""
    return [taint(key, effect, value) for (key, effect), value in values.items()]
