"""`make demo-live`: bayplan schedules a few pods on a throwaway control plane, and kubectl shows the result."""

import sys

from tests.support.control_plane import ControlPlane, wait_for
from tests.support.kube_programs import ProgramsMissingError
from tests.support.live import bound, events, settled
from tests.support.objects import node, pod, priority_class, spread
from tests.support.scheduler_process import SchedulerProcess

POD_COLUMNS = "NAME:.metadata.name,CPU:.spec.containers[0].resources.requests.cpu,NODE:.spec.nodeName"
EVENT_COLUMNS = "POD:.involvedObject.name,REASON:.reason,MESSAGE:.message"


def show(plane, resource, columns):
    print(f"\n$ kubectl get {resource}\n{plane.kubectl('get', resource, f'--output=custom-columns={columns}')}", end="")


def demonstrate(plane):
    for name, zone in (("node-a", "east"), ("node-b", "west")):
        plane.create(node(name, "4", zone=zone))
    plane.create(priority_class("urgent", 1000))
    print("Starting `bayplan run` with kube-scheduler's own RBAC, on two nodes of 4 CPUs in two zones.")
    scheduler = SchedulerProcess(plane, leaderElection={"leaderElect": True}).ready()

    print("\nFour web pods ask to be spread over the zones, and one pod asks for too much.")
    web = {"labels": {"app": "web"}, "topologySpreadConstraints": [spread("web")], "terminationGracePeriodSeconds": 0}
    for index in range(4):
        plane.create(pod(f"web-{index}", "1500m", **web))
    plane.create(pod("too-big", "16"))
    settled(plane)
    show(plane, "pods", POD_COLUMNS)

    print("\nAn urgent pod fits nowhere, so it preempts one.")
    urgent = plane.create(pod("urgent", "2", priorityClassName="urgent"))
    bound(plane, urgent)
    events(plane, urgent, "Scheduled")
    wait_for(lambda: "Preempted" in plane.kubectl("get", "events"), "event on the victim")
    show(plane, "pods", POD_COLUMNS)
    show(plane, "events", EVENT_COLUMNS)

    scheduler.process.terminate()
    scheduler.process.wait()
    print(f"\nbayplan's log:\n{scheduler.log}", end="")


if __name__ == "__main__":
    print(
        "Starting etcd and kube-apiserver on loopback. No kubelet runs, so pods are bound but never started.",
        flush=True,
    )
    try:
        with ControlPlane() as control_plane:
            demonstrate(control_plane)
    except ProgramsMissingError as error:
        sys.exit(str(error))
