"""What kube-controller-manager, a provisioner and the kubelets do about a scheduler's writes, a little later."""

import asyncio

from tests.faults.server import is_terminating, key_of
from tests.support.volumes import BOUND, SELECTED_NODE, reference, volume


def holder_of(disk):
    return disk["spec"].get("claimRef", {}).get("name")


def selected_node(claim):
    return claim["metadata"].get("annotations", {}).get(SELECTED_NODE)


class Controllers:
    def __init__(self, server, weather):
        self._server, self._weather, self._is_due = server, weather, False
        server.listeners.append(self._hear)

    def _hear(self, old, new):
        later = asyncio.get_running_loop().call_later
        if new and old and is_terminating(new) and not is_terminating(old):
            later(self._weather.random.choice([0, 3, 30]), self._stop, new)
        if not self._is_due:
            self._is_due = True
            later(0.5 + self._weather.delay(0, 8), self._reconcile)

    def _stop(self, pod):
        current = self._server.get("Pod", key_of(pod))
        if current and current["metadata"]["uid"] == pod["metadata"]["uid"]:
            self._server.delete("Pod", key_of(pod))

    def _reconcile(self):
        self._is_due = False
        for claim in self._server.all("PersistentVolumeClaim"):
            if selected_node(claim) and "volumeName" not in claim["spec"]:
                self._provision(claim)
        for disk in filter(holder_of, self._server.all("PersistentVolume")):
            self._bind(disk)
        alive = {pod["metadata"]["uid"] for pod in self._server.all("Pod")}
        for claim in self._server.all("ResourceClaim"):
            consumers = claim.get("status", {}).get("reservedFor", [])
            if (kept := [each for each in consumers if each["uid"] in alive]) != consumers:
                self._server.patch("ResourceClaim", key_of(claim), status={"reservedFor": kept} if kept else None)

    def _provision(self, claim):
        name = claim["metadata"]["name"]
        if self._weather.strikes():
            self._server.patch(claim["kind"], key_of(claim), metadata={"annotations": {SELECTED_NODE: None}})
        else:
            holder = reference(name, uid=claim["metadata"]["uid"])
            self._server.add(volume(f"for-{name}", on=selected_node(claim), of_class="cloud", claimRef=holder))

    def _bind(self, disk):
        server, name = self._server, key_of(disk)
        claim = server.get("PersistentVolumeClaim", f"default/{holder_of(disk)}")
        if claim and claim["spec"].get("volumeName", name) == name:
            server.patch(disk["kind"], name, status={"phase": "Bound"})
            server.patch(claim["kind"], key_of(claim), metadata={"annotations": BOUND}, spec={"volumeName": name})
        elif disk["spec"]["storageClassName"] == "cloud":
            server.delete(disk["kind"], name)
        else:
            server.patch(disk["kind"], name, spec={"claimRef": None}, status={"phase": "Available"})
