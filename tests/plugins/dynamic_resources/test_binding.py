"""From the gate to the binding, when writes are slow or refused and the watch lags."""

import pytest

from bayplan.engine.actions import Bind, Patch
from bayplan.engine.pending import Place
from tests.plugins.dynamic_resources.server import Server
from tests.support.devices import (
    allocated,
    claim,
    claiming,
    device_class,
    devices_of,
    from_template,
    gpus,
    resource_slice,
)
from tests.support.objects import node, pod


def one_gpu(*objects, **options):
    return Server(node("a"), node("b"), device_class(), resource_slice("a", gpus(1)), *objects, **options)


def rivals(**options):
    """`first` is being given the only device, for which `second` waits."""
    return one_gpu(claim("first"), claim("second"), claiming("first"), claiming("second"), **options)


def consumers(server, name):
    return [each.name for each in server.get("ResourceClaim", name).status.reserved_for]


def gate_of(server, name):
    pending = server.engine.queue.pods[f"default/{name}"]
    assert pending.place is Place.GATED
    return pending.message


def test_a_pod_is_gated_until_its_claim_exists():
    server = one_gpu(claiming("p")).run()
    assert gate_of(server, "p") == 'could not find ResourceClaim "default/p"'
    assert server.add(claim("p")).run().node_of("p") == "a"
    assert server.attempts["p"] == 1


def test_a_pod_is_gated_while_its_claim_is_being_deleted():
    server = one_gpu(claim("p")).patch("ResourceClaim", "p", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"})
    assert gate_of(server.add(claiming("p")).run(), "p") == 'resourceclaim "p" is being deleted'


def test_a_pod_is_gated_until_its_generated_claim_is_named_and_its_own():
    server = one_gpu(claim("made"), pod("p", resourceClaims=from_template("t"))).run()
    assert gate_of(server, "p") == 'pod "default/p": ResourceClaim not created yet'

    server.patch("Pod", "p", status={"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "made"}]}).run()
    assert gate_of(server, "p").endswith("(Pod is not owner)")

    owner = {"kind": "Pod", "name": "p", "uid": server.get("Pod", "p").metadata.uid, "controller": True}
    assert server.patch("ResourceClaim", "made", metadata={"ownerReferences": [owner]}).run().node_of("p") == "a"


def test_a_pod_that_turns_out_to_need_no_claim_goes_anywhere():
    server = Server(node("b"), pod("p", resourceClaims=from_template("t"))).run()
    assert server.patch("Pod", "p", status={"resourceClaimStatuses": [{"name": "gpu"}]}).run().node_of("p") == "b"


def test_a_pod_that_shares_a_claim_waits_for_its_allocation_and_follows_it():
    server = one_gpu(claim("c"), claiming("first", "c"), claiming("second", "c"), hold=[Patch]).run()
    assert "resource claim default/c is in the process of being allocated" in server.messages["second"]

    server.release(3)
    assert server.placements() == {"a": 2}
    assert consumers(server, "c") == ["first", "second"]


def test_many_pods_take_turns_to_reserve_one_claim():
    server = one_gpu(allocated("c", "a", "gpu-0"), *(claiming(f"p{i}", "c") for i in range(20)), hold=[Patch]).run()
    assert server.release(20).placements() == {"a": 20}


@pytest.mark.parametrize(("devices", "given"), [(2, ["gpu-1"]), (1, None)])
def test_a_device_taken_while_the_attempt_was_paused_is_not_reserved(devices, given):
    server = one_gpu(resource_slice("a", gpus(devices)), claim("p"), claiming("p"))
    pending = server.engine.queue.pods["default/p"]
    plugin, asker = pending.profile.plugins["DynamicResources"], pending.pod
    state = plugin.pre_filter(asker)
    assert not plugin.filter(asker, server.engine.cluster.nodes_named(["a"]), state)

    server.add(allocated("other", "a", "gpu-0"))
    answer = plugin.reserve(asker, "a", state)

    if given:
        assert [each.device for each in answer.assumed["default/p"].allocation.devices.results] == given
    else:
        assert answer.reason == "cannot allocate all claims"


def test_a_device_stays_taken_until_the_watch_shows_its_allocation():
    server = rivals()
    server.is_lagging = True
    assert server.run().placements() == {"a": 1}
    assert server.catch_up().run().node_of("second") is None
    assert server.attempts["second"] == 1


def test_a_relist_that_skips_an_allocation_and_its_end_frees_the_device():
    server = rivals()
    server.is_lagging = True
    server.run().delete("Pod", "first").patch("ResourceClaim", "first", status=None)

    server.unseen.clear()
    server.engine.apply(server.get("ResourceClaim", "first"))
    assert server.run().node_of("second") == "a"


@pytest.mark.parametrize("writes_made", [0, 1], ids=["finalizer", "status"])
def test_a_refused_write_gives_the_device_to_the_next_pod(writes_made):
    server = rivals(hold=[Patch]).run().release(writes_made)

    server.refuse(server.held.pop(), 403)
    server.run().release(2)
    assert server.node_of("second") == "a"
    assert "add reservation to claim default/first: refused with 403" in server.messages["first"]


def test_a_conflict_is_retried_on_the_new_version():
    server = one_gpu(claim("p"), claiming("p"), hold=[Patch]).run()
    server.patch("ResourceClaim", "p", metadata={"finalizers": ["example.com/other"]})

    assert server.release(3).node_of("p") == "a"
    assert len(server.get("ResourceClaim", "p").metadata.finalizers) == 2
    assert server.attempts["p"] == 1


def test_a_claim_that_somebody_else_allocates_meanwhile_is_left_as_it_is():
    server = one_gpu(claim("p"), claiming("p"), hold=[Patch]).run()
    server.patch("ResourceClaim", "p", status=allocated("p", "b", "gpu-9")["status"]).release()
    assert "got allocated elsewhere" in server.messages["p"]

    assert server.at(2).release().node_of("p") == "b"
    assert devices_of(server.get("ResourceClaim", "p")) == ["gpu=gpu-9"]


def test_a_failed_binding_ends_the_reservation_and_keeps_the_allocation():
    server = rivals(hold=[Bind]).run()
    server.refuse(server.held.pop(), 500)

    assert consumers(server.run(), "first") == []
    assert devices_of(server.get("ResourceClaim", "first")) == ["gpu=gpu-0"]
    assert server.at(2).release().node_of("first") == "a"
    assert consumers(server, "first") == ["first"]


def test_the_device_of_a_pod_deleted_in_mid_write_stays_taken_since_the_write_may_land():
    server = rivals(hold=[Patch]).run().release().delete("Pod", "first").run()
    assert server.attempts["second"] == 1

    server.release(2)
    assert devices_of(server.get("ResourceClaim", "first")) == ["gpu=gpu-0"]
    assert consumers(server, "first") == []


def test_the_device_of_a_pod_deleted_in_mid_write_comes_free_if_the_write_never_lands():
    server = rivals(hold=[Patch]).run().release().delete("Pod", "first").run()
    server.held.clear()
    assert server.at(61).release(2).node_of("second") == "a"


def test_a_refusal_to_free_a_claim_is_retried_without_the_flush():
    server = one_gpu(allocated("p", "gone", "gpu-7"), claiming("p"), hold=[Patch]).run()
    assert "deallocation of ResourceClaim completed" in server.messages["p"]

    server.refuse(server.held.pop(), 500)
    assert server.at(2).release(3).node_of("p") == "a"


@pytest.mark.parametrize(
    "change",
    [
        lambda server: server.add(node("c")),
        lambda server: server.patch("Node", "b", metadata={"labels": {"rack": "1"}}),
        lambda server: server.add(device_class("gpu", "true")),
        lambda server: server.add(resource_slice("b", gpus(1))),
        lambda server: server.delete("ResourceSlice", "newer"),
        lambda server: server.delete("ResourceClaim", "holder"),
        lambda server: server.patch("ResourceClaim", "holder", status=None),
    ],
    ids=["node", "label", "class", "slice", "slice deleted", "claim deleted", "claim freed"],
)
def test_whatever_brings_a_device_within_reach_wakes_the_pod(change):
    server = one_gpu(
        allocated("holder", "a", "gpu-0"),
        resource_slice("c", gpus(1)),
        resource_slice({"rack": "1"}, gpus(1)),
        resource_slice("b", gpus(1), name="other", driver="other.example.com"),
        resource_slice("b", gpus(1), name="older", pool="redone"),
        resource_slice("b", [], name="newer", pool="redone", generation=2),
    )
    assert server.add(claim("p"), claiming("p")).run().node_of("p") is None
    assert change(server).run().node_of("p")


def test_other_claims_being_allocated_wakes_nobody():
    waiting = claim("waiting"), claiming("waiting", nodeSelector={"kubernetes.io/hostname": "b"})
    server = one_gpu(*waiting).run().add(claim("p"), claiming("p")).run()
    assert server.node_of("p") == "a"
    assert server.attempts["waiting"] == 1
