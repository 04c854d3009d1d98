"""Under random changes to storage no kept answer goes stale, no wake-up is lost and no volume is given twice."""

from random import Random

import pytest

from bayplan.api.kinds import from_dict, to_dict
from bayplan.api.pod import Pod
from bayplan.engine.actions import Patch
from bayplan.engine.pending import Place
from bayplan.plugins.volumes import NodeVolumeLimits, VolumeBinding, VolumeRestrictions, VolumeZone
from tests.plugins.volumes.scenarios import EBS, EBS_PLUGIN, FAST, ebs, iscsi
from tests.plugins.volumes.server import Server
from tests.support.objects import ZONE, configuration, node
from tests.support.volumes import (
    BOUND,
    SELECTED_NODE,
    attachment,
    claim,
    csi_driver,
    csi_node,
    local_class,
    mounting,
    mounts,
    reference,
    room,
    storage_class,
    volume,
)

PLUGINS = [VolumeRestrictions, NodeVolumeLimits, VolumeBinding, VolumeZone]
NODES, CLAIMS, VOLUMES = "ab", ["c0", "c1", "c2"], ["v0", "v1", "v2"]
GATES = {"StorageCapacityScoring": True}


class World(Random):
    """Few names and values, so that objects keep meeting. Sizes differ between volumes, since a tie may go any way."""

    def __init__(self, seed, plugins=PLUGINS, **options):
        super().__init__(seed)
        disabled = [{"name": each.name} for each in PLUGINS if each not in plugins]
        config = configuration({"plugins": {"multiPoint": {"disabled": disabled}}})
        self.server, self.pods_made = Server(config=config, gates=GATES, **options), 0
        self.makers = [self.node, self.storage_class, self.csi_node, self.room, self.attachment, self.driver]
        self.makers += [self.claim, self.volume] * 2
        self.server.add(local_class(), *(make() for make in self.makers * 2))

    def maybe(self, chance, **fields):
        return fields if self.random() < chance else {}

    def node(self):
        zone = self.choice("xy")
        return node(self.choice(NODES), cpu="100", zone=zone, labels={f"topology.{EBS}/zone": self.choice("xy")})

    def storage_class(self):
        provisioner, mode = self.maybe(0.3, provisioner="other"), self.maybe(0.2, mode="Immediate")
        return storage_class(zones=self.choice(["", "", "x", "y"]), **provisioner, **mode)

    def csi_node(self):
        return csi_node(self.choice(NODES), self.choice([0, 1, 1, 2]), **self.maybe(0.5, migrated=EBS_PLUGIN))

    def room(self):
        return room(self.choice(NODES), self.choice([1, 15, 50]))

    def attachment(self):
        return attachment(self.choice(VOLUMES), self.choice(NODES))

    def driver(self):
        return csi_driver(reports_room=self.random() < 0.7)

    def claim(self):
        bound = {"volumeName": self.choice(VOLUMES), "annotations": BOUND}
        state = self.choice([{}, {}, {}, bound, bound, {"annotations": {SELECTED_NODE: self.choice(NODES)}}])
        wishes = self.maybe(0.2, selector=FAST) | self.maybe(0.3, accessModes=["ReadWriteOncePod"])
        return claim(self.choice(CLAIMS), self.choice([5, 20]), self.choice(["local", "cloud"]), **state, **wishes)

    def volume(self):
        number = self.randrange(len(VOLUMES))
        fields = self.choice([{"on": self.choice(NODES)}, {"zone": self.choice("xy")}, {}])
        fields |= self.maybe(0.2, claimRef=reference(self.choice(CLAIMS))) | self.maybe(0.2, source=ebs(f"v{number}"))
        fields |= self.maybe(0.6, labels={"speed": "fast", ZONE: self.choice("xy")}) | self.maybe(0.3, of_class="cloud")
        modes = ["ReadWriteOnce", "ReadWriteOncePod"]
        return volume(VOLUMES[number], self.choice([10, 30]) + number, accessModes=modes, **fields)

    def pod(self, on=None):
        self.pods_made += 1
        name = f"pod-{self.pods_made}"
        if self.random() < 0.15:
            return iscsi(name, on, readOnly=self.random() < 0.5)
        return mounting(name, *self.sample(CLAIMS, self.choice([1, 1, 2])), on=on)

    def change(self):
        server, roll = self.server, self.random()
        if roll < 0.55:
            server.add(self.choice(self.makers)())
        elif roll < 0.72:
            server.add(self.pod(self.choice([None, None, *NODES])))
        elif roll < 0.8:
            self.delete(lambda kind, key: kind != "Pod" and key != "local")
        elif roll < 0.95:
            self.delete(lambda kind, _: kind == "Pod")
        elif pods := server.pods():
            server.patch("Pod", self.choice(pods).key, spec={"volumes": mounts(self.choice(CLAIMS))})

    def delete(self, may_go):
        if candidates := [each for each in self.server.objects if may_go(*each)]:
            self.server.delete(*self.choice(candidates))

    def bind_a_claim(self):
        for name, holder in self.server.holders().items():
            if any(each.metadata.name == holder and not each.is_bound for each in self.server.claims()):
                self.server.complete(holder, name)
                return


def verdicts(harness, probe):
    """Each node's reasons, and the scores of those with none."""
    explanation = harness.engine.explain(probe)
    nodes = explanation.nodes
    reasons = {(name, each.reason) for _, each in explanation.blockers for name in nodes.where(each.nodes).names}
    scores = explanation.scores.get("VolumeBinding")
    return reasons, None if scores is None else dict(zip(explanation.feasible.names, scores.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_kept_answers_equal_those_of_an_engine_that_has_just_started(seed):
    world = World(seed)
    probes = [from_dict(Pod, world.pod()) for _ in range(3)]
    for step in range(50):
        world.change()
        server = world.server.at(step * 20)
        if step % 3:
            continue
        # Writes succeed at once, so only the pods that wait for their volumes are unknown to a new engine.
        fresh = server.afresh()
        for assumed in server.engine.cluster.placed.values():
            fresh.patch("Pod", assumed.key, spec=to_dict(assumed.object)["spec"] | {"nodeName": assumed.node_name})
        assert [verdicts(server, each) for each in probes] == [verdicts(fresh, each) for each in probes]


def stranded_pod(seed, plugins):
    world = World(seed, plugins)
    server = world.server
    for step in range(50):
        world.change()
        server.at(step * 20)
        assert not server.raised
        for pending in server.engine.queue.pods.values():
            if pending.place is Place.UNSCHEDULABLE and server.engine.fits(pending.pod.object):
                return f"seed {seed}, step {step}: {pending.pod.key} fits"
    return None


@pytest.mark.parametrize("plugins", [*([each] for each in PLUGINS), PLUGINS], ids=[*(p.name for p in PLUGINS), "all"])
def test_no_wake_up_is_lost(plugins):
    assert not any(stranded := [stranded_pod(seed, plugins) for seed in range(12)]), stranded


@pytest.mark.parametrize("seed", range(12))
def test_no_volume_is_given_twice_however_writes_and_watches_lag(seed):
    """The server checks each write. Here every pod has its own claim, so a promise made twice would show too."""
    world = World(seed, hold=[Patch])
    server = world.server
    server.add(node("a", cpu="100", zone="x"), csi_node("a"), *(volume(f"disk-{n}", 10 + n) for n in range(6)))
    for number in range(9):
        server.add(claim(f"own-{number}"), mounting(f"own-{number}"))
    server.is_lagging = True
    for step in range(120):
        roll = world.random()
        if roll < 0.4 and server.held:
            action = server.held.pop(world.randrange(len(server.held)))
            server.perform(action) if roll < 0.3 else server.refuse(action, 500)
        elif roll < 0.7:
            server.catch_up(world.choice(list(server.unseen)))
        elif roll < 0.85:
            world.bind_a_claim()
        elif (name := f"disk-{world.randrange(6)}") not in server.holders():
            server.patch("PersistentVolume", name, metadata={"labels": {"step": str(step)}})
        server.at(step)
        promised = [each.target.key for each in server.held if each.target.kind == "PersistentVolume"]
        assert len(promised) == len(set(promised))

    placed = [server.get("PersistentVolumeClaim", each.key) for each in server.pods() if each.spec.node_name]
    assert placed and all(each.is_bound for each in placed)
    assert len({each.spec.volume_name for each in placed}) == len(placed)
