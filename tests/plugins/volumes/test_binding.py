"""From reserve to the binding: what is promised, written, waited for and given back."""

import pytest

from bayplan.engine.actions import Patch
from bayplan.engine.filtering import Filtering
from bayplan.framework import PluginError
from tests.plugins.volumes.scenarios import NO_VOLUME, cluster
from tests.plugins.volumes.server import Server
from tests.support.objects import configuration, node, pod
from tests.support.volumes import SELECTED_NODE, claim, mounting, reference, volume

FAILED = 'running PreBind plugin "VolumeBinding": binding volumes: '
CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"


def started(*objects, **options):
    return Server(*cluster(*objects), **options).run()


def one_disk_for_two(**options):
    return started(volume("disk", on="a"), claim("p"), claim("q"), mounting("p"), mounting("q"), **options)


def provisioning_on_a(**options):
    return started(claim("p", 10, "cloud"), mounting("p", nodeSelector={"kubernetes.io/hostname": "a"}), **options)


def timeout(seconds):
    return configuration({"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": seconds}}]})


def test_the_smallest_volume_is_reserved_and_the_pod_waits_while_others_go_on():
    server = started(*(volume(f"disk-{n}", n, on="a") for n in (40, 12, 5)), claim("p"), mounting("p"), pod("other"))

    written = server.get(VOLUME, "disk-12")
    assert server.holders() == {"disk-12": "p"}
    assert written.spec.claim_ref.uid == server.get(CLAIM, "p").metadata.uid
    assert written.metadata.annotations == {"pv.kubernetes.io/bound-by-controller": "yes"}
    assert server.node_of("other") and not server.node_of("p") and "p" not in server.messages
    assert server.complete("p", "disk-12").run().node_of("p") == "a"


def test_a_pre_bound_volume_gains_only_the_claims_uid():
    server = started(volume("mine", on="a", claimRef=reference("p")), claim("p"), mounting("p"))
    written = server.get(VOLUME, "mine")
    assert written.spec.claim_ref.uid and not written.metadata.annotations


def test_a_promised_volume_is_taken_even_if_the_watch_shows_it_changed_but_free():
    server = one_disk_for_two(hold=[Patch])
    server.patch(VOLUME, "disk", metadata={"labels": {"touched": "yes"}}).at(20)

    assert len(server.held) == 1
    assert NO_VOLUME in server.messages["q"]


def test_a_volume_that_is_given_back_wakes_the_next_pod():
    server = one_disk_for_two(hold=[Patch])
    server.hold = ()
    server.refuse(server.held.pop(), 500)

    assert server.run().messages["p"] == f"{FAILED}refused with 500"
    assert server.holders() == {"disk": "q"}


def test_a_deleted_pod_gives_its_volume_back():
    server = one_disk_for_two(hold=[Patch])
    server.hold = ()
    assert server.delete("Pod", "p").run().holders() == {"disk": "q"}


def test_a_volume_that_another_took_meanwhile_is_not_overwritten():
    server = started(volume("disk", on="a"), claim("p"), mounting("p"), hold=[Patch])
    server.patch(VOLUME, "disk", spec={"claimRef": reference("thief")}).perform(server.held.pop())

    assert server.run().messages["p"] == f"{FAILED}refused with 409"
    assert server.holders() == {"disk": "thief"}


def test_pods_that_share_a_claim_are_led_to_one_node():
    nodes = [node(f"n{number}") for number in range(8)]
    server = started(*nodes, claim("c", 10, "cloud"), *(mounting(name, "c", cpu="1") for name in "pqr"), hold=[Patch])
    assert len({patch.patch["metadata"]["annotations"][SELECTED_NODE] for patch in server.held}) == 1


def test_a_node_that_is_given_back_wakes_a_pod_that_shares_the_claim():
    server = provisioning_on_a(hold=[Patch])
    server.add(mounting("q", "p", nodeSelector={"kubernetes.io/hostname": "b"})).run()
    assert NO_VOLUME in server.messages["q"]

    server.hold = ()
    assert server.delete("Pod", "p").run().get(CLAIM, "p").selected_node == "b"


@pytest.mark.parametrize("first", [CLAIM, VOLUME])
def test_the_pod_waits_for_both_watches(first):
    server = provisioning_on_a()
    server.is_lagging = True
    assert server.provision("p", zone="x").catch_up(first).run().node_of("p") is None
    assert server.catch_up().run().node_of("p") == "a"


def test_a_watch_that_has_yet_to_show_the_write_is_no_failure():
    server = Server(*cluster(volume("disk", on="a"), claim("p"), claim("q", 10, "cloud")))
    server.is_lagging = True
    assert not server.add(mounting("p", "p", "q")).run().messages
    assert server.complete("p", "disk").provision("q").catch_up().run().node_of("p") == "a"


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        (
            lambda server: server.patch(CLAIM, "p", metadata={"annotations": None}),
            'selectedNode annotation reset for PVC "p"',
        ),
        (
            lambda server: server.patch(CLAIM, "p", metadata={"annotations": {SELECTED_NODE: None, "other": "x"}}),
            'provisioning failed for PVC "p"',
        ),
        (
            lambda server: server.provision("p", zone="y"),
            'pv "new-p" node affinity doesn\'t match node "a": no matching NodeSelectorTerms',
        ),
        (lambda server: server.delete(CLAIM, "p"), 'failed to check binding: persistentvolumeclaim "p" not found'),
        (lambda server: server.delete("Node", "a"), 'failed to get node "a": node "a" not found'),
        (lambda server: server.at(600), "context deadline exceeded"),
    ],
)
def test_a_failure_frees_the_node(change, failure):
    server = change(provisioning_on_a().at(599)).run()
    assert server.messages["p"] == FAILED + failure
    assert not server.engine.cluster.placed


def test_a_reset_claim_reference_fails_and_is_written_again():
    server = started(volume("disk", on="a"), claim("p"), mounting("p"))
    server.patch(VOLUME, "disk", spec={"claimRef": None}).run()

    assert server.messages["p"] == f'{FAILED}ClaimRef got reset for pv "disk"'
    assert server.at(5).holders() == {"disk": "p"}


def test_with_no_time_to_wait_the_pod_is_retried_once_its_claim_is_bound():
    server = provisioning_on_a(config=timeout(0)).at(0)
    assert server.messages["p"] == f"{FAILED}context deadline exceeded"
    assert server.provision("p", zone="x").at(5).node_of("p") == "a"


def test_reserve_looks_again_if_the_cluster_has_moved_on_since_the_filter():
    server = Server(*cluster(volume("disk", on="a"), claim("p"), mounting("p")))
    profile, asker = server.engine.profiles["default-scheduler"], server.engine.queue.pods["default/p"].pod
    filtering, plugin = Filtering(server.engine.cluster, profile, asker), profile.plugins["VolumeBinding"]
    filtering.pre_filter()
    server.patch(VOLUME, "disk", spec={"claimRef": reference("thief")})

    with pytest.raises(PluginError, match="volumes have changed"):
        plugin.reserve(asker, "a", filtering.states[plugin])
