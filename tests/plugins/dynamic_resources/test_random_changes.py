"""Whatever happens to devices and claims, and however late the engine hears of it:

no device is given twice, a bound pod has its devices, kept answers equal fresh ones, and no wake-up is lost.
"""

from random import Random

import pytest

from bayplan.engine.actions import Bind, Patch
from bayplan.engine.pending import Place
from bayplan.plugins.dynamic_resources import DynamicResources
from bayplan.plugins.dynamic_resources.claims import Claims
from tests.plugins.dynamic_resources.server import Server
from tests.support.devices import (
    ATTRIBUTES,
    claim,
    claiming,
    device,
    device_class,
    first_available,
    request,
    resource_slice,
    same,
    wish,
)
from tests.support.objects import node

STEPS = 60
FIRST_NUMA = f"{ATTRIBUTES}.numa == 0"
PROBES = {
    "one": [request()],
    "pair": [request(2)],
    "near": [request(1, FIRST_NUMA)],
    "either": [first_available(many=wish(3), few=wish(1, FIRST_NUMA)), request(name="more")],
}


class World(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.serial = self.now = 0
        probes = [claim(name, *requests, constraints=[same("numa")]) for name, requests in PROBES.items()]
        self.server = Server(node("a"), node("b"), device_class(), *probes, hold=[Patch, Bind])
        self.server.is_lagging = True

    def change(self):
        changes = {
            self.set_node: 2,
            self.set_slice: 3,
            self.set_class: 1,
            self.add_pod: 4,
            self.end_pod: 2,
            self.delete_something: 2,
            self.make_progress: 8,
        }
        self.choices(list(changes), changes.values())[0]()
        self.server.run()
        self.check_bound_pods()

    def set_node(self):
        self.server.add(node(self.choice("abc"), labels={"rack": self.choice("12")}))

    def set_slice(self):
        """Its devices are named after it, so no pool is invalid."""
        name, reach = self.choice("stuv"), self.choice(["a", "b", "c", {"rack": "1"}, None])
        devices = [device(f"{name}{i}", numa=self.randint(0, 1)) for i in range(self.randint(0, 3))]
        self.server.add(resource_slice(reach, devices, name=name, generation=self.choice([1, 1, 2])))

    def set_class(self):
        self.server.add(device_class("gpu", self.choice(["true", "true", FIRST_NUMA])))

    def add_pod(self):
        self.serial += 1
        name = f"c{self.randint(0, 5)}"
        if ("ResourceClaim", f"default/{name}") not in self.server.objects and self.random() < 0.9:
            self.server.add(claim(name, *self.choice([*PROBES.values(), [request(adminAccess=True)]])))
        self.server.add(claiming(f"p{self.serial}", name))

    def end_pod(self):
        if pods := self.server.pods():
            self.server.delete("Pod", self.choice(pods).key)
        self.free_claims()

    def free_claims(self):
        """As kube-controller-manager does."""
        alive = {pod.metadata.uid for pod in self.server.pods()}
        for each in self.server.claims():
            kept = [{"name": user.name, "uid": user.uid} for user in each.status.reserved_for if user.uid in alive]
            if len(kept) < len(each.status.reserved_for):
                self.server.patch("ResourceClaim", each.key, status={"reservedFor": kept} if kept else None)

    def delete_something(self):
        unused = [each for each in self.server.claims() if not each.status.reserved_for]
        doomed = [(each.kind, each.key) for each in unused if each.metadata.name not in PROBES]
        doomed += [(kind, key) for kind, key in self.server.objects if kind in ("Node", "ResourceSlice")]
        if doomed:
            self.server.delete(*self.choice(doomed))

    def make_progress(self):
        server = self.server.catch_up(self.randint(0, 3))
        if server.held:
            action = server.held.pop(self.randrange(len(server.held)))
            server.refuse(action, 403) if self.random() < 0.2 else server.perform(action)

    def come_to_rest(self):
        server = self.server
        for _ in range(4):
            self.now += 61
            while server.held or server.unseen:
                server.catch_up().run().release(len(server.held))
            server.at(self.now)
        assert not (server.held or server.unseen or server.raised)

    def check_bound_pods(self):
        for pod in self.server.pods():
            if pod.spec.node_name:
                used = self.server.get("ResourceClaim", pod.spec.resource_claims[0].resource_claim_name)
                assert used.status.allocation and used.is_reserved_for(pod)


def first_fault(seed):
    world = World(seed)
    server = world.server
    for step in range(STEPS):
        world.change()
        if world.random() < 0.7:
            continue
        world.come_to_rest()
        fresh = server.afresh()
        for name in PROBES:
            if server.fits(claiming(name)) != fresh.fits(claiming(name)):
                return f"seed {seed}, step {step}: the answer for {name} is stale"
        for pending in server.engine.queue.pods.values():
            if pending.place in (Place.UNSCHEDULABLE, Place.GATED) and fresh.engine.fits(pending.pod.object):
                return f"seed {seed}, step {step}: {pending.pod.key} is left waiting"
    return None


@pytest.mark.parametrize("seed", range(10))
def test_nothing_goes_wrong(seed):
    assert first_fault(seed) is None


@pytest.mark.parametrize("kind", ["ResourceSlice", "ResourceClaim"])
def test_a_missing_hint_would_be_noticed(kind, monkeypatch):
    hints = DynamicResources.hints
    monkeypatch.setattr(DynamicResources, "hints", lambda self: [h for h in hints(self) if h.kind.__name__ != kind])
    assert any("left waiting" in str(first_fault(seed)) for seed in range(100))


def test_nothing_is_left_once_everything_is_deleted():
    world = World(3)
    for _ in range(200):
        world.change()
    for kind, key in list(world.server.objects):
        world.server.delete(kind, key)
    world.come_to_rest()

    claims = world.server.engine.cluster.index(Claims)
    containers = [*vars(claims).values(), *vars(claims.pools).values()]
    assert not any(each for each in containers if isinstance(each, dict | set))
