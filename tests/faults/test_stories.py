"""Particular runs of bad luck, on the simulation's server and clock."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from functools import wraps
from random import Random

from bayplan.live.client import NO_ANSWER
from tests.faults import virtual_time
from tests.faults.controllers import Controllers
from tests.faults.network import Weather
from tests.faults.replica import Replica
from tests.faults.server import Server, node_of
from tests.support.devices import allocated, claim, claiming, device_class, gpus, resource_slice
from tests.support.objects import node, pod

FORBIDDEN, UNREACHABLE = ("refused", 403), ("lost", NO_ANSWER)


class Script(Weather):
    """`faults` has, by a request's method and the end of its path, what its next tries meet. `lags` is by kind."""

    def __init__(self):
        super().__init__(Random(0), Counter())
        self.faults, self.lags = {}, {}

    def of_request(self, method, path):
        due = (
            faults for (verb, end), faults in self.faults.items() if verb == method and path.endswith(end) and faults
        )
        return next(due, [(None, None)]).pop(0)

    def lag(self, kind):
        return self.lags.get(kind, 0)


def story(test):
    return wraps(test)(lambda: virtual_time.run(test()))


@asynccontextmanager
async def cluster(*documents):
    """A server, its script, and a replica that has read it and stands by."""
    server, script = Server(*documents), Script()
    Controllers(server, script)
    async with asyncio.TaskGroup() as tasks:
        replica = Replica(tasks, server, script)
        await asyncio.sleep(1)
        yield server, script, replica
        replica.kill()


async def lead(replica):
    replica.lead()
    await asyncio.sleep(3)


def placements(server):
    return {each["metadata"]["name"]: node_of(each) for each in server.all("Pod")}


def holders(server):
    return [each["metadata"]["name"] for each in server.all("ResourceClaim") if "allocation" in each.get("status", {})]


ONE_GPU = node("a"), device_class(), resource_slice("a", gpus(1))


@story
async def test_a_new_leader_catches_up_on_claims_before_it_gives_out_a_device():
    async with cluster(*ONE_GPU, claim("ours"), claiming("ours")) as (server, script, standby):
        script.lags["ResourceClaim"] = 30
        server.add(allocated("theirs", "a", "gpu-0"))
        await lead(standby)
        await asyncio.sleep(60)
    assert holders(server) == ["theirs"]


@story
async def test_a_device_stays_held_when_its_write_lost_its_reply_and_cannot_be_checked():
    async with cluster(*ONE_GPU, claim("first"), claim("second")) as (server, script, replica):
        await lead(replica)
        script.lags["ResourceClaim"] = 20
        script.faults["PATCH", "first/status"] = [("reply lost", 500)]
        script.faults["GET", "resourceclaims/first"] = [UNREACHABLE] * 4
        server.add(claiming("first"), claiming("second"))
        await asyncio.sleep(120)
    assert holders(server) == ["first"]
    assert placements(server) == {"first": "a", "second": None}


@story
async def test_a_refusal_says_nothing_of_an_earlier_try_that_lost_its_reply():
    async with cluster(*ONE_GPU, claim("first"), claim("second")) as (server, script, replica):
        await lead(replica)
        script.lags["ResourceClaim"] = 20
        script.faults["PATCH", "first/status"] = [("reply lost", 500), FORBIDDEN]
        server.add(claiming("first"), claiming("second"))
        await asyncio.sleep(120)
    assert holders(server) == ["first"]


@story
async def test_room_stays_held_when_a_binding_lost_its_reply_and_access_is_then_denied():
    async with cluster(node("a", "1")) as (server, script, replica):
        await lead(replica)
        server.add(pod("first", "1"), pod("second", "1"))
        script.faults["POST", "first/binding"] = [("reply lost", 500), FORBIDDEN]
        script.faults["GET", "pods/first"] = [FORBIDDEN] * 3
        replica.network.on_send.append(lambda *_: script.lags.update(Pod=20))
        await asyncio.sleep(120)
    assert placements(server) == {"first": "a", "second": None}


@story
async def test_a_victim_is_spared_if_its_preemptor_goes_while_the_deletion_is_being_retried():
    async with cluster(node("a", "1"), pod("batch", "1", on="a"), pod("web", "1", priority=9)) as (
        server,
        script,
        replica,
    ):
        script.faults["DELETE", "batch"] = [UNREACHABLE] * 6
        await lead(replica)
        assert 0 < len(script.faults["DELETE", "batch"]) < 6
        server.delete("Pod", "default/web")
        await asyncio.sleep(120)
        assert placements(server) == {"batch": "a"}

        server.add(pod("next", "1", priority=9))
        await asyncio.sleep(120)
    assert placements(server) == {"next": "a"}


@story
async def test_a_victim_is_spared_if_its_binding_fails_and_it_lands_on_another_node():
    async with cluster(node("a", "1", labels={"disk": "ssd"})) as (server, script, replica):
        await lead(replica)
        script.faults["POST", "batch/binding"] = [("refused", 429)] * 3 + [FORBIDDEN]
        script.faults["DELETE", "batch"] = [UNREACHABLE] * 8
        server.add(pod("batch", "1"))
        await asyncio.sleep(0.1)
        server.add(pod("web", "1", priority=9, nodeSelector={"disk": "ssd"}), node("b", "1"))
        await asyncio.sleep(120)
    assert len(script.faults["DELETE", "batch"]) < 8
    assert placements(server) == {"web": "a", "batch": "b"}
