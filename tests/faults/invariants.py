"""What must hold, whatever goes wrong. Room is counted here by plain arithmetic, with no help from the engine."""

from collections import Counter
from functools import partial

from bayplan.api.kinds import KINDS, from_dict, merge_patch, to_dict
from bayplan.api.node import Node
from bayplan.api.pod import Affinity, Pod
from bayplan.cluster.validation import validate
from tests.faults.controllers import holder_of, selected_node
from tests.faults.replica import new_engine
from tests.faults.server import is_finished, is_terminating, key_of, node_of, parse
from tests.support.objects import HOST
from tests.support.volumes import reachable

# Claims that are named so are ReadWriteOncePod.
EXCLUSIVE = "exclusive"
MOST_ATTACHED = 2


def claims_of(pod):
    return [each["persistentVolumeClaim"]["claimName"] for each in pod["spec"].get("volumes", ())]


def resource_claims_of(pod):
    return [each["resourceClaimName"] for each in pod["spec"].get("resourceClaims", ())]


def _attachable(pod):
    return {name for name in claims_of(pod) if not name.startswith("local")}


def _shortage(room, pod, others):
    """What the pod lacks beside these others on a node, if anything."""
    ours, *theirs = containers = [each["spec"]["containers"][0] for each in (pod, *others)]
    if sum(float(each["resources"]["requests"]["cpu"].replace("m", "e-3")) for each in containers) > int(room["cpu"]):
        return "cpu"
    if len(containers) > int(room["pods"]):
        return "pods"
    attached, wanted = set().union(*map(_attachable, others)), _attachable(pod)
    if wanted - attached and len(wanted | attached) > MOST_ATTACHED:
        return "attachments"
    taken = {port["hostPort"] for each in theirs for port in each.get("ports", ())}
    return "ports" if any(port["hostPort"] in taken for port in ours.get("ports", ())) else None


def _shares_an_exclusive_claim(pod, others):
    return any(EXCLUSIVE in name and name in claims_of(each) for name in claims_of(pod) for each in others)


def _devices(claim):
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return [(each["pool"], each["device"]) for each in results]


def _uids(pods):
    return {pod.metadata.uid for pod in pods}


def _has_only_countable_rules(pod):
    return pod.spec.affinity == Affinity() and not pod.spec.topology_spread_constraints


class Referee:
    """`rooms` is each node's allocatable. It never changes, since no scheduler can allow for what it has not seen."""

    def __init__(self, server, rooms, counts):
        self.faults = []
        self._server, self._rooms, self._counts = server, rooms, counts
        server.listeners.append(self._judge_change)

    def follow(self, replica):
        """Judge this replica's victims."""
        evictions = []
        replica.engine.on_eviction = [lambda *heard: self._judge_eviction(replica, evictions, *heard)]
        replica.network.on_send.append(lambda *request: self._judge_deletion(replica, evictions, *request))

    def expect(self, holds, fault):
        if not holds:
            self.faults.append(fault)

    # After each change on the server

    def _judge_change(self, old, new):
        self._counts["changes"] += 1
        if old is None or new is None or is_finished(new):
            return
        key = key_of(new)
        if new["kind"] == "Pod" and node_of(new) and not node_of(old):
            self._judge_binding(new)
        elif new["kind"] == "PersistentVolume" and holder_of(new) != holder_of(old):
            self._counts["volumes given"] += holder_of(old) is None
            self.expect(None in (holder_of(old), holder_of(new)), f"given twice: volume {key}")
        elif new["kind"] == "PersistentVolumeClaim" and selected_node(new) != selected_node(old):
            self.expect(None in (selected_node(old), selected_node(new)), f"given twice: a node for claim {key}")
        elif new["kind"] == "ResourceClaim":
            self._counts["devices given"] += 0 if _devices(old) else len(_devices(new))
            held = Counter(device for claim in self._server.all("ResourceClaim") for device in _devices(claim))
            self.expect(all(held[device] == 1 for device in _devices(new)), f"given twice: a device of {key}")
            for pod in filter(node_of, self._server.all("Pod")):
                self._judge_devices(pod)

    def _judge_binding(self, pod):
        self._counts["bindings"] += 1
        server, node = self._server, node_of(pod)
        others = [each for each in server.all("Pod") if node_of(each) and each is not pod]
        lacking = _shortage(self._rooms[node], pod, [each for each in others if node_of(each) == node])
        self.expect(not lacking, f"overfilled: {key_of(pod)} leaves node {node} short of {lacking}")
        self.expect(not _shares_an_exclusive_claim(pod, others), f"given twice: the exclusive claim of {key_of(pod)}")
        for name in claims_of(pod):
            claim = server.get("PersistentVolumeClaim", f"default/{name}")
            disk = server.get("PersistentVolume", claim["spec"].get("volumeName"))
            is_there = disk and holder_of(disk) == name and disk["spec"]["nodeAffinity"] == reachable(HOST, node)
            self.expect(is_there, f"unprovided: {key_of(pod)} has no volume on {node}")
        self._judge_devices(pod)

    def _judge_devices(self, pod):
        for name in resource_claims_of(pod):
            claim = self._server.get("ResourceClaim", f"default/{name}")
            consumers = [each["uid"] for each in claim.get("status", {}).get("reservedFor", ())]
            is_there = {pool for pool, _ in _devices(claim)} == {node_of(pod)} and pod["metadata"]["uid"] in consumers
            self.expect(is_there, f"unprovided: {key_of(pod)} has no device on {node_of(pod)}")

    # At each preemption, by what the scheduler could know

    def _judge_eviction(self, replica, earlier, eviction, was_nominated_to):
        self._counts["preemptions"] += 1
        preemptor, nodes = eviction.preemptor, replica.mirror.reflectors[Node].objects
        fits, victims = partial(self._fits, replica.engine.cluster, preemptor), _uids(eviction.victims)
        fault = f"needless victim: {preemptor.key}, preempting on {eviction.node},"
        self.expect(all(v.spec.priority < preemptor.spec.priority for v in eviction.victims), f"{fault} ranks too low")
        self.expect(fits(eviction.node, victims), f"{fault} has no room even so")
        if all(map(_has_only_countable_rules, replica.pods.values())):
            self.expect(not any(fits(eviction.node, victims - {uid}) for uid in victims), f"{fault} can spare one")
            staying = {each["metadata"]["uid"] for each in self._server.all("Pod") if not is_terminating(each)}
            has_claims = preemptor.spec.volumes or preemptor.spec.resource_claims
            for before, node in () if has_claims else earlier:
                if before.preemptor.metadata.uid == preemptor.metadata.uid and node is nodes.get(was_nominated_to):
                    leaving = _uids(before.victims) - staying
                    has_room = fits(before.node, leaving)
                    self.expect(victims <= leaving or not has_room, f"{fault} has already made room on {before.node}")
        earlier.append((eviction, nodes[eviction.node]))

    def _fits(self, cluster, pod, node, gone):
        held = [each for each in cluster.nominated.values() if each.priority >= pod.spec.priority]
        here = [each.object for each in (*cluster.placed.values(), *held) if each.node_name == node]
        ours, others = to_dict(pod), [to_dict(each) for each in here if each.metadata.uid not in gone | _uids([pod])]
        # As upstream has it, a nomination does not hold an exclusive claim.
        placed = [each for each in others if key_of(each) in cluster.placed]
        return not _shortage(self._rooms[node], ours, others) and not _shares_an_exclusive_claim(ours, placed)

    def _judge_deletion(self, replica, evictions, method, path):
        victim = replica.pods.get(parse(path)[1]) if method == "DELETE" else None
        if victim is None or victim.is_terminating:
            return
        waiting = _uids(each for each in replica.pods.values() if not each.spec.node_name)
        wanted = [
            each.preemptor.metadata.uid in waiting and victim.spec.node_name in ("", each.node)
            for each, _ in evictions
            if victim.metadata.uid in _uids(each.victims)
        ]
        self.expect(any(wanted) or not wanted, f"needless victim: {victim.key} is in nobody's way any more")

    # Once every event has been delivered

    def judge_rest(self, replica):
        cluster, pods = replica.engine.cluster, self._server.all("Pod")
        validate(cluster)
        placed = {key_of(pod): node_of(pod) for pod in pods if node_of(pod)}
        held = {key: pod.node_name for key, pod in cluster.placed.items()}
        self.expect(held == placed, f"left waiting: room is held for {held}, but placed are {placed}")
        judge, waiting = new_engine(), []
        for kind in judge.kinds:
            for document in self._server.all(kind.kind):
                if kind is Pod and not node_of(document) and "schedulerName" not in document["spec"]:
                    # The status may be behind, since a write that is refused is not repeated.
                    nomination = cluster.nominated.get(key_of(document))
                    document = merge_patch(
                        document, {"status": {"nominatedNodeName": nomination and nomination.node_name}}
                    )
                    waiting.append(from_dict(Pod, document))
                judge.apply(from_dict(KINDS[kind.kind], document))
        self._counts["waiting pods judged"] += len(waiting)
        for pod in waiting:
            explanation = judge.explain(pod)
            self.expect(not explanation.feasible, f"left waiting: {pod.key} fits")
            self.expect(
                explanation.feasible or not explanation.remedy.victims, f"left waiting: {pod.key} could preempt"
            )
