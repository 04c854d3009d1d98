"""The soak's cluster: pods, claims and nodes come and go, and this plays the users, the kubelets and the auditor."""

import itertools
import random
import time
from collections import Counter

from tests.support import devices, volumes
from tests.support.control_plane import path_of
from tests.support.objects import apart, node, pod, priority_class, spread, term

_NODE_MILLICPU = 8000
# Disks and GPUs are on nodes that stay, or a pod could rightly wait for ever.
_LASTING_NODES, _PASSING_NODES = 4, 8
_DISKS_A_NODE = _GPUS_A_NODE = 3
_RUN_SECONDS = (5, 35)


class Churn:
    """Only this removes pods, and it audits before it does. So a fault cannot clear up by itself between audits."""

    def __init__(self, plane):
        self.counts, self.longest_wait = Counter(), 0.0
        self.pending_since = {}
        self._plane, self._random, self._serial = plane, random.Random(0), itertools.count()
        self._ends, self._claims, self._vanished = {}, {}, []
        for each in (priority_class("urgent", 100), devices.device_class(), volumes.local_class()):
            plane.create(each)
        self._lasting = [self._add_node() for _ in range(_LASTING_NODES)]
        self._passing = [self._add_node() for _ in range(_PASSING_NODES)]
        for name in self._lasting:
            plane.create(devices.resource_slice(name, devices.gpus(_GPUS_A_NODE)))
            for _ in range(_DISKS_A_NODE):
                self._add_disk(name)
        plane.start_controllers("persistentvolume-binder", "resourceclaim-controller")

    def add_pod(self):
        number, choose = next(self._serial), self._random.choice
        name, app = f"pod-{number}", f"app-{number // 10}"
        spec = choose(
            [{}, {}, {"affinity": apart(term(app))}, {"topologySpreadConstraints": [spread(app, max_skew=3)]}]
        )
        spec |= choose([{}] * 4 + [{"priorityClassName": "urgent"}])
        need = choose(["disk", "gpu"] + [None] * 12)
        if need == "disk":
            self._claims[name], spec["volumes"] = volumes.claim(name), volumes.mounts(name)
        elif need == "gpu":
            self._claims[name] = devices.claim(name)
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
        if need:
            self._plane.create(self._claims[name])
        self._plane.create(pod(name, choose(["250m", "500m", "750m", "2500m"]), labels={"app": app}, **spec))
        self.pending_since[name] = time.monotonic()
        self.counts.update(["created", need])

    def replace_node(self):
        self._plane.delete(node(self._passing.pop(0)))
        self._passing.append(self._add_node())
        self.counts["nodes replaced"] += 1

    def audit_and_reap(self):
        """What is wrong. Pods that have run their time, have been preempted or have lost their node are removed."""
        pods = self._plane.list("Pod")
        disks = self._plane.list("PersistentVolume")
        faults = list(audit(pods, disks, self._plane.list("ResourceClaim")))
        names = {each["metadata"]["name"] for each in pods}
        for name in (self.pending_since | self._ends).keys() - names:
            self._vanished.append(name)
            self._forget(name)
        self.counts["audits"] += 1
        self.counts["audits with pods waiting"] += any("nodeName" not in each["spec"] for each in pods)
        for each in pods:
            if "nodeName" in each["spec"]:
                self._tend(each)
        for disk in disks:
            if disk["status"]["phase"] == "Released":
                self._plane.delete(disk)
                self._add_disk(disk["metadata"]["labels"]["node"])
        return faults

    def lost(self):
        """A pod that is preempted on its way to a node vanishes at once, and only an event tells why."""
        events = self._plane.call("GET", "/api/v1/events?fieldSelector=reason=Preempted")["items"]
        victims = {each["involvedObject"]["name"] for each in events}
        self.counts["preempted unbound"] = len(victims.intersection(self._vanished))
        vanished = [f"{name} has vanished" for name in self._vanished if name not in victims]
        return vanished + [f"{name} was never bound" for name in self.pending_since]

    def _tend(self, placed):
        name, now = placed["metadata"]["name"], time.monotonic()
        if name in self.pending_since:
            self.longest_wait = max(self.longest_wait, now - self.pending_since.pop(name))
            self._ends[name] = now + self._random.uniform(*_RUN_SECONDS)
            self.counts["bound"] += 1
        is_victim = "deletionTimestamp" in placed["metadata"]
        if is_victim or now > self._ends[name] or placed["spec"]["nodeName"] not in self._lasting + self._passing:
            self.counts["preempted"] += is_victim
            self._plane.delete(placed)
            self._forget(name)

    def _forget(self, name):
        self.pending_since.pop(name, None)
        self._ends.pop(name, None)
        if name in self._claims:
            self._plane.call("DELETE", path_of(self._claims.pop(name)))

    def _add_node(self):
        number = next(self._serial)
        return self._plane.create(node(f"node-{number}", f"{_NODE_MILLICPU}m", zone=f"z{number % 2}"))["metadata"][
            "name"
        ]

    def _add_disk(self, on):
        self._plane.create(volumes.volume(f"disk-{next(self._serial)}", on=on, phase=None, labels={"node": on}))


def audit(pods, disks, resource_claims):
    """A line for each node that is overfilled, each device given twice, and each pod that lacks its disk or GPU."""
    holders, used = Counter(), Counter()
    node_of_claim = {
        disk["spec"]["claimRef"]["name"]: disk["metadata"]["labels"]["node"]
        for disk in disks
        if "claimRef" in disk["spec"]
    }
    for claim in resource_claims:
        for result in claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ()):
            holders[f"{result['device']} of {result['pool']}"] += 1
            node_of_claim[claim["metadata"]["name"]] = result["pool"]
    for each in pods:
        name, spec = each["metadata"]["name"], each["spec"]
        if on := spec.get("nodeName"):
            used[on] += int(spec["containers"][0]["resources"]["requests"]["cpu"].removesuffix("m"))
            if ("volumes" in spec or "resourceClaims" in spec) and node_of_claim.get(name) != on:
                yield f"{name} is on {on}, but its claim has nothing there"
    yield from (f"{name} is overfilled: {amount}m" for name, amount in used.items() if amount > _NODE_MILLICPU)
    yield from (f"{device} is in {count} claims" for device, count in holders.items() if count > 1)
