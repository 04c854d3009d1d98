"""Where a pod with volumes may go, and what is said if it cannot."""

import pytest

from tests.plugins.volumes.scenarios import (
    IMMEDIATE,
    SCENARIOS,
    SCORED,
    A,
    B,
    cluster,
    holder,
    iscsi,
    limited,
)
from tests.support.harness import Harness
from tests.support.objects import ZONE, configuration
from tests.support.volumes import (
    bound_pair,
    claim,
    csi_driver,
    mounting,
    reference,
    room,
    storage_class,
    volume,
)

MOST_ROOM, TIGHTEST = {"StorageCapacityScoring": True}, {"VolumeCapacityPriority": True}


def explained(*objects, **options):
    *others, asker = cluster(*objects)
    return Harness(*others, **options).explain(asker)


def outcome(*objects, **options):
    explanation = explained(*objects, **options)
    if explanation.feasible:
        return sorted(explanation.feasible.names)
    return {victim.name for victim in explanation.remedy.victims} or explanation.message.split(": ", 1)[1].split(". ")[
        0
    ].rstrip(".")


def scores(*objects, **options):
    *others, asker = cluster(*objects)
    return Harness(*others, **options).scores(asker, "VolumeBinding")


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_outcome_is_kube_schedulers(name):
    objects, expected = SCENARIOS[name]
    assert outcome(*objects) == expected


@pytest.mark.parametrize("name", SCORED)
def test_the_scores_are_kube_schedulers(name):
    objects, expected = SCORED[name]
    assert scores(*objects, gates=MOST_ROOM) == expected


def test_the_older_gate_scores_existing_volumes_only():
    objects = csi_driver(), room("a", 20), volume("disk", 40, on="b", of_class="cloud"), claim("p", 10, "cloud")
    assert scores(*objects, mounting("p"), gates=TIGHTEST) == {"a": 0, "b": 25}


def test_a_shape_of_ones_own_is_followed():
    shape = [{"utilization": 20, "score": 0}, {"utilization": 50, "score": 10}, {"utilization": 100, "score": 5}]
    config = configuration({"pluginConfig": [{"name": "VolumeBinding", "args": {"shape": shape}}]})
    objects = volume("roomy", 40, on="a"), volume("tight", 12, on="b"), claim("p"), mounting("p")
    assert scores(*objects, gates=TIGHTEST, config=config) == {"a": 16, "b": 67}


def test_room_with_only_a_largest_size_is_scored_by_that():
    """It crashes kube-scheduler."""
    objects = csi_driver(), room("a", None, largest=20), room("b", 40), claim("p", 10, "cloud"), mounting("p")
    assert scores(*objects, gates=MOST_ROOM) == {"a": 50, "b": 75}


def test_the_largest_sizes_do_not_overflow():
    volumes = [volume(f"{on}{n}", on=on, capacity={"storage": "8Ei"}) for on in "ab" for n in range(2)]
    objects = *volumes, claim("one"), claim("two"), mounting("p", "one", "two")
    assert scores(*objects, gates=MOST_ROOM) == {"a": 100, "b": 100}


def test_a_claim_that_is_mounted_twice_needs_one_volume():
    assert outcome(volume("disk", on="a"), claim("p"), mounting("p", "p", "p")) == A


def test_a_terminating_claim_is_refused():
    leaving = claim("p", 10, "cloud")
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    assert outcome(leaving, mounting("p")) == 'persistentvolumeclaim "p" is being deleted'


def test_a_nominated_pod_holds_its_disk_and_its_share_of_the_limit():
    nominated = {"status": {"nominatedNodeName": "a"}}
    assert outcome(iscsi("nominee") | nominated, iscsi("p")) == B
    waiting = *limited(1), *bound_pair("nominee"), mounting("nominee") | nominated
    assert outcome(*waiting, *bound_pair("p"), mounting("p")) == B


def test_two_plugins_need_no_pre_filter():
    disabled = {"preFilter": {"disabled": [{"name": "VolumeZone"}, {"name": "NodeVolumeLimits"}]}}
    config = configuration({"plugins": disabled})
    objects = *limited(1), *holder("h"), *bound_pair("p", labels={ZONE: "x"}), mounting("p")
    assert (
        outcome(*objects, config=config) == "1 node(s) exceed max volume count, 1 node(s) had no available volume zone"
    )


@pytest.mark.parametrize(
    ("objects", "detail"),
    [
        (
            bound_pair("p", zone="y"),
            f"claim default/p is bound to volume pv-p, which needs {ZONE}=y; the node has {ZONE}=x",
        ),
        (
            bound_pair("p", labels={ZONE: "y__z"}),
            f"claim default/p is bound to volume pv-p, which is in {ZONE} in (y,z); the node has {ZONE}=x",
        ),
        (
            [storage_class("far", zones=["y"]), claim("p", 10, "far")],
            "claim default/p needs 10Gi ReadWriteOnce; no free volume here offers that, "
            f"and class far provisions only for {ZONE}=y; the node has {ZONE}=x",
        ),
        (
            [volume("mine", zone="y", claimRef=reference("p")), claim("p")],
            f"claim default/p needs 10Gi ReadWriteOnce; volume mine, reserved for it, needs {ZONE}=y "
            f"(the node has {ZONE}=x), and class local provisions none",
        ),
        (
            [csi_driver(), room("a", 5), claim("p", 10, "cloud")],
            "claim default/p needs 10Gi ReadWriteOnce; no CSIStorageCapacity of class cloud has that much here",
        ),
        (
            [*limited(1), *holder("h"), *bound_pair("p")],
            "disk.example.com has 1 of 1 volumes attached; needs 1 more",
        ),
        (holder("h", mode="ReadWriteOncePod", claim_name="p"), "claim default/p is used by default/h"),
    ],
)
def test_the_detail_names_what_conflicts(objects, detail):
    ((_, rejection),) = explained(*objects, mounting("p")).blockers
    assert rejection.detail(0) == detail


def test_the_detail_says_why_a_claim_is_immediate():
    (_, rejection), *_ = explained(claim("p", 10, "unknown"), mounting("p")).blockers
    assert rejection.reason == IMMEDIATE
    assert rejection.detail(0) == "claim default/p has no volume, and its class unknown does not exist"
