"""For each hint, a pod `p` that waits and the one change that frees it."""

import pytest

from bayplan.plugins.volumes import NodeVolumeLimits, VolumeBinding, VolumeRestrictions, VolumeZone
from tests.plugins.volumes.scenarios import EBS, EBS_PLUGIN, cluster, ebs, holder, iscsi, limited
from tests.support.harness import Harness
from tests.support.objects import ZONE, configuration, node
from tests.support.volumes import (
    attachment,
    bound_pair,
    claim,
    csi_driver,
    csi_node,
    mounting,
    mounts,
    reference,
    room,
    storage_class,
    volume,
)

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
FULL = *limited(1), *holder("h"), *holder("g", "b")
ANY_DISK = bound_pair("p")
FAR_DISK, FAR_LABELLED = bound_pair("p", zone="z"), bound_pair("p", labels={ZONE: "z"})
NEW_DISK = claim("p", 10, "cloud")
OTHER_CLAIM = bound_pair("other", source=ebs("vol-1"))


def add(document):
    return lambda harness: harness.add(document)


def delete(kind, name):
    return lambda harness: harness.delete(kind, name)


def remount(harness):
    harness.patch("Pod", "p", spec={"volumes": mounts("other")})


# By plugin: the objects, and the change. Without a pod `p` among them, it mounts the claim `p`.
STORIES = {
    VolumeRestrictions: [
        ([*OTHER_CLAIM], remount),
        ([], add(NEW_DISK)),
        ([iscsi("h", "a"), iscsi("g", "b"), iscsi("p")], add(node("c"))),
        ([iscsi("h", "a"), iscsi("g", "b"), iscsi("p")], delete("Pod", "g")),
        (holder("h", mode="ReadWriteOncePod", claim_name="p"), delete("Pod", "h")),
    ],
    NodeVolumeLimits: [
        ([*FULL, *ANY_DISK, *OTHER_CLAIM], remount),
        ([], add(NEW_DISK)),
        ([*FULL, *ANY_DISK], add(volume("pv-p", source=ebs("vol-1")))),
        ([*FULL, NEW_DISK], add(storage_class("cloud", "other"))),
        ([*FULL, *ANY_DISK], add(node("c"))),
        ([*FULL, *ANY_DISK], add(csi_node("a", 2))),
        ([*FULL, *ANY_DISK], delete("CSINode", "a")),
        (
            [csi_node("a", 1), csi_node("b", 0), *ANY_DISK, attachment("pv-p", "a")],
            delete("VolumeAttachment", "pv-p-a"),
        ),
        ([*FULL, *ANY_DISK], delete("Pod", "h")),
        ([*FULL, *ANY_DISK], add(mounting("sharer", "p", on="a"))),
        ([*FULL, *ANY_DISK], delete(CLAIM, "h")),
        ([*FULL, *ANY_DISK], delete(VOLUME, "pv-h")),
        (
            [csi_node("a", 1), csi_node("b", 0), claim("h", 10, "cloud"), mounting("h", on="a"), *ANY_DISK],
            delete("StorageClass", "cloud"),
        ),
    ],
    VolumeBinding: [
        ([*OTHER_CLAIM], remount),
        ([], add(NEW_DISK)),
        (ANY_DISK[:1], add(ANY_DISK[1])),
        ([claim("p", 10, "later")], add(storage_class("later"))),
        (FAR_DISK, add(node("c", zone="z"))),
        (FAR_DISK, add(node("a", zone="z"))),
        ([claim("p")], add(volume("disk"))),
        ([claim("p"), volume("disk"), volume("far", zone="z", claimRef=reference("p"))], delete(VOLUME, "far")),
        ([csi_driver(), room("a", 5), NEW_DISK], add(room("a", 10))),
        ([csi_driver(), NEW_DISK], add(csi_driver(reports_room=False))),
        (bound_pair("p", zone="other", source=ebs("vol-1")), add(csi_node("b", driver=EBS, migrated=EBS_PLUGIN))),
    ],
    VolumeZone: [
        ([*OTHER_CLAIM], remount),
        ([], add(NEW_DISK)),
        (FAR_LABELLED, add(ANY_DISK[1])),
        ([claim("p", 10, "later")], add(storage_class("later"))),
        (FAR_LABELLED, add(node("a", zone="z"))),
    ],
}


def waiting(plugin, objects):
    """With the other storage plugins off, so that none of their hints stands in."""
    disabled = [{"name": other.name} for other in STORIES if other is not plugin]
    asker = [] if any((each["kind"], each["metadata"]["name"]) == ("Pod", "p") for each in objects) else [mounting("p")]
    config = configuration({"plugins": {"multiPoint": {"disabled": disabled}}})
    harness = Harness(*cluster(*objects, *asker), config=config).run()
    assert "p" in harness.messages
    return harness


def is_freed(plugin, objects, change):
    harness = waiting(plugin, objects)
    change(harness)
    return "default/p" in harness.run().engine.cluster.placed


@pytest.mark.parametrize("plugin", STORIES)
def test_each_change_frees_the_pod_and_each_hint_is_needed(plugin, monkeypatch):
    assert [number for number, story in enumerate(STORIES[plugin]) if not is_freed(plugin, *story)] == []

    hints = plugin.hints
    for broken in range(len(hints(Harness().engine.profiles["default-scheduler"].plugins[plugin.name]))):
        monkeypatch.setattr(plugin, "hints", lambda self, at=broken: hints(self)[:at] + hints(self)[at + 1 :])
        assert not all(is_freed(plugin, *story) for story in STORIES[plugin]), broken


def test_changes_that_cannot_help_wake_nobody():
    harness = waiting(VolumeBinding, [claim("p", 20)])
    harness.add(
        volume("small", 10), volume("foreign", 50, of_class="cloud"), claim("q"), room("a", 50), csi_node("a", 5)
    )
    assert harness.run().attempts["p"] == 1
