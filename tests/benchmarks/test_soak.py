from benchmarks.churn import Churn, audit
from tests.support.devices import allocated, claiming
from tests.support.live import settled
from tests.support.objects import pod
from tests.support.scheduler_process import SchedulerProcess


def test_the_audit_finds_each_kind_of_fault():
    pods = [pod("big", "7000m", on="a"), claiming("trainer", cpu="1500m", on="a")]
    claims = [allocated(name, "b", "gpu-0") for name in ("trainer", "other")]

    assert list(audit(pods, [], claims)) == [
        "trainer is on a, but its claim has nothing there",
        "a is overfilled: 8500m",
        "gpu-0 of b is in 2 claims",
    ]


def test_the_churn_misses_only_the_pod_that_somebody_else_deleted(plane):
    churn = Churn(plane)
    SchedulerProcess(plane)
    for _ in range(8):
        churn.add_pod()
    settled(plane)
    plane.delete(taken := plane.list("Pod")[0])

    assert churn.audit_and_reap() == []
    assert churn.lost() == [f"{taken['metadata']['name']} has vanished"]
