"""Devices on a real API server, with kube-scheduler's permissions."""

from tests.support.devices import (
    allocated,
    claim_template,
    claiming,
    device_class,
    from_template,
    gpus,
    resource_slice,
)
from tests.support.faulty_proxy import answer, lose_reply
from tests.support.live import bound, condition
from tests.support.objects import node, pod
from tests.support.scheduler_process import SchedulerProcess


def create(plane, *objects):
    return [plane.create(each) for each in objects]


def devices(plane, resource_claim):
    return [each["device"] for each in plane.get(resource_claim)["status"]["allocation"]["devices"]["results"]]


def test_a_device_goes_to_one_claim_and_then_to_the_next(plane):
    create(plane, node("a"), node("b"), device_class(), resource_slice("b", gpus(1)), claim_template("gpu"))
    plane.start_controllers("resourceclaim-controller")
    SchedulerProcess(plane).ready()

    first = plane.create(pod("first", resourceClaims=from_template("gpu")))
    assert bound(plane, first) == "b"
    (made,) = plane.list("ResourceClaim")
    assert devices(plane, made) == ["gpu-0"]
    assert made["status"]["reservedFor"] == [{"resource": "pods", "name": "first", "uid": first["metadata"]["uid"]}]
    assert made["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]

    second = plane.create(pod("second", resourceClaims=from_template("gpu")))
    assert "2 cannot allocate all claims" in condition(plane, second)["message"]
    plane.delete(first)
    assert bound(plane, second) == "b"


def test_a_shared_claim_leaves_a_lost_node_despite_failed_writes(plane, proxy):
    create(plane, node("a"), device_class(), resource_slice("a", gpus(2)))
    shared = plane.create(allocated("shared", "gone", "gpu-7"))
    sharers = create(plane, *(claiming(f"p{number}", "shared") for number in range(5)))
    proxy.on("PATCH", "resourceclaims/shared/status", answer(403), times=1)
    proxy.on("PATCH", "resourceclaims/shared/status", lose_reply, times=3)
    SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()

    assert [bound(plane, each) for each in sharers] == ["a"] * 5
    assert devices(plane, shared) == ["gpu-0"]
    assert len(plane.get(shared)["status"]["reservedFor"]) == 5
