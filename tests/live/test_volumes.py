"""Volumes on a real API server, with the real PersistentVolume controller."""

from tests.support.control_plane import wait_for
from tests.support.live import bound, node_of
from tests.support.objects import node, pod
from tests.support.scheduler_process import SchedulerProcess
from tests.support.volumes import SELECTED_NODE, claim, local_class, mounting, reference, storage_class, volume


def test_the_tightest_disk_is_bound_while_another_pod_waits_for_its_provisioner(plane):
    for name, size in (("a", 500), ("b", 12), ("c", 5), ("d", 40)):
        plane.create(node(name))
        plane.create(volume(f"on-{name}", size, on=name))
    plane.create(local_class())
    plane.create(storage_class())
    local, cloud = plane.create(claim("db")), plane.create(claim("cache", 10, "cloud"))
    plane.start_controllers("persistentvolume-binder")
    SchedulerProcess(plane, "--feature-gates=VolumeCapacityPriority=true").ready()

    cache = plane.create(mounting("cache"))
    selected = wait_for(lambda: plane.get(cloud)["metadata"].get("annotations", {}).get(SELECTED_NODE), "selected node")
    assert bound(plane, plane.create(mounting("db"))) == "b"
    assert plane.get(local)["spec"]["volumeName"] == "on-b"
    assert bound(plane, plane.create(pod("bystander")))
    assert node_of(plane, cache) is None

    holder = reference("cache", uid=cloud["metadata"]["uid"])
    plane.create(volume("provisioned", on=selected, of_class="cloud", phase=None, claimRef=holder))
    assert bound(plane, cache) == selected
