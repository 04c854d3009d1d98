"""Random pods: residents, which are on a node already, and probes, whose fate is recorded."""

from tests.support.objects import ZONE, obj
from tools.recordings import devices, placement_rules, storage
from tools.recordings.dice import APPS, NAMESPACES
from tools.recordings.nodes import IMAGE_BYTES

FAR_FUTURE = "2035-01-01T00:00:00Z"
_OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "api", "uid": "api-uid", "controller": True}


def resident(dice, number, claims):
    found, names = pod(dice, f"resident-{number}", claims, is_probe=False), dice.node_names
    found["spec"]["nodeName"] = names[number % len(names)] if dice.uses("preemption") else dice.choice(names)
    phase = dice.weighted((18, "Running"), (1, "Succeeded"), (1, "Failed"))
    found["status"] = {"phase": phase, "startTime": f"2025-01-01T{dice.randint(10, 23)}:{number:02}:00Z"}
    if phase == "Running" and dice.chance(0.07):
        found["metadata"]["deletionTimestamp"] = FAR_FUTURE
    return found


def pod(dice, name, claims, *, is_probe):
    """Its claims, and their volumes, are added to `claims`."""
    is_elsewhere = dice.uses("podaffinity", 0.4) or dice.uses("spread", 0.15)
    namespace = dice.choice(NAMESPACES) if is_elsewhere else "default"
    labels = {"app": dice.choice(APPS), **dice.maybe(0.8, rev=dice.choice("12"))}
    spec = _containers(dice, is_probe)
    found = obj("v1", "Pod", name, namespace, labels, spec=spec)
    if dice.uses("ports", 0.8 if len(dice.features) == 1 else 0.15):
        _add_port(dice, spec)
    if is_probe:
        _add_node_rules(dice, spec)
    _add_pod_rules(dice, found, is_probe)
    if dice.uses("preemption", 0.85):
        classes = ["normal", "high", "high", "urgent", "polite"] if is_probe else ["low", "low", "normal", "high"]
        spec["priorityClassName"] = dice.choice(classes)
    if dice.uses("storage", 1 if is_probe else 0.3):
        spec["volumes"] = storage.volumes(dice, name, claims, is_probe)
    if is_probe and dice.uses("devices"):
        claims.append(devices.claim(dice, name))
        spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
    return found


def _containers(dice, is_probe):
    spec = {"containers": [_container(dice, "main", is_probe)]}
    if dice.uses("resources", 0.3) or dice.uses("images", 0.3):
        spec["containers"].append(_container(dice, "second"))
    if dice.uses("resources", 0.4) or dice.uses("images", 0.2):
        names = [f"init-{number}" for number in range(dice.randint(1, 3))]
        spec["initContainers"] = [_container(dice, name) | dice.maybe(restartPolicy="Always") for name in names]
    elif dice.uses("resources", 0.15):
        spec["containers"] = [{"name": "main", "image": "app"}]
        spec["resources"] = {"requests": {"cpu": "1500m", **dice.maybe(memory="2Gi")}}
    if dice.uses("resources", 0.15):
        spec["runtimeClassName"] = "sandbox"
    return spec


def _container(dice, name, may_be_large=False):
    cpus, memories = ["50m", "100m", "0.25", "500m", "1"], ["64Mi", "500M", "1Gi", "1.5Gi", "129e6"]
    if dice.uses("preemption"):
        cpus = ["1", "2", "3", "3500m", "6"] if may_be_large else ["500m", "900m", "1", "1500m"]
    elif may_be_large and dice.uses("resources", 0.3):
        cpus, memories = ["2", "3400m", "7"], ["4Gi", "15Gi"]
    amounts = dice.maybe(1 if dice.uses("preemption") else 0.8, cpu=dice.choice(cpus), memory=dice.choice(memories))
    resources = {"limits" if dice.uses("resources", 0.2) else "requests": amounts}
    if dice.uses("resources", 0.25) and amounts:
        special = {"nvidia.com/gpu": dice.choice("12"), "hugepages-2Mi": "600Mi", "ephemeral-storage": "20Gi"}
        resources["limits"] = resources.get("limits", {}) | dice.maybe(**special)
    image = dice.choice([*IMAGE_BYTES, "nginx"]) if dice.uses("images") else "app"
    return {"name": name, "image": image, "resources": resources}


def _add_port(dice, spec):
    port = {"containerPort": dice.choice([80, 53]), **dice.maybe(0.3, protocol="UDP")}
    if dice.chance(0.2):
        spec["hostNetwork"] = True
    else:
        port["hostPort"] = port["containerPort"]
        port |= dice.maybe(0.4, hostIP=dice.choice(["127.0.0.1", "127.0.0.2", "0.0.0.0"]))
    dice.choice(spec["containers"] + spec.get("initContainers", []))["ports"] = [port]


def _add_node_rules(dice, spec):
    if dice.uses("taints", 0.7):
        spec["tolerations"] = [placement_rules.toleration(dice) for _ in range(dice.randint(1, 3))]
    if dice.uses("nodeaffinity", 0.5 if "spread" in dice.features else 1):
        spec |= dice.maybe(0.2, nodeSelector=dice.choice([{"disk": "ssd"}, {ZONE: "a"}]))
        spec["affinity"] = {"nodeAffinity": placement_rules.node_affinity(dice, 0.6)}


def _add_pod_rules(dice, found, is_probe):
    metadata, spec, app = found["metadata"], found["spec"], found["metadata"]["labels"]["app"]
    # With many features at once, a probe that had them all would hardly ever fit.
    rate = 0.85 if is_probe and len(dice.features) < 4 else 0.35
    if dice.uses("podaffinity", rate):
        for kind in dice.some(["podAffinity", "podAntiAffinity"]):
            spec.setdefault("affinity", {})[kind] = placement_rules.pod_affinity(dice)
    if is_probe and dice.uses("spread", rate):
        spec["topologySpreadConstraints"] = placement_rules.spread_constraints(dice, app)
    elif dice.uses("spread") and (app, metadata["namespace"]) == ("api", "default"):
        metadata["ownerReferences"] = [_OWNER]
