"""Extenders on a real API server. What goes over the wire is held against kube-scheduler itself."""

import threading

import pytest

from tests.support.control_plane import path_of, wait_for
from tests.support.extender import MockExtender, preempting_on, refusing, scoring
from tests.support.live import bound, events
from tests.support.objects import container, node, pod, priority_class
from tests.support.scheduler_process import SHORT_LEASE, SchedulerProcess


def binding_on(plane):
    def bind(request):
        metadata = {"namespace": request["PodNamespace"], "name": request["PodName"], "uid": request["PodUID"]}
        target = path_of({"kind": "Pod", "metadata": metadata})
        plane.call("POST", f"{target}/binding", {"metadata": metadata, "target": {"name": request["Node"]}})
        return {}

    return bind


def as_sent(obj):
    return {name: value for name, value in obj.items() if name not in ("apiVersion", "kind")}


@pytest.mark.parametrize("original", [False, True], ids=["bayplan", "kube-scheduler"])
def test_all_four_verbs_are_sent_whole_objects(plane, original):
    plane.create(priority_class("high", 100))
    nodes = [plane.create(node(name, cpu, providerID=name)) for name, cpu in (("a", "4"), ("b", "8"), ("c", "4"))]
    resident = plane.create(pod("resident", "7", "15Gi", on="b", terminationGracePeriodSeconds=0))
    verbs = {"filter": refusing(c="no licence"), "prioritize": scoring(), "preempt": preempting_on("b")}
    with MockExtender(**verbs, bind=binding_on(plane)) as extender:
        SchedulerProcess(plane, original=original, extenders=[extender.config(nodeCacheCapable=False)]).ready()
        web = plane.create(pod("web", containers=[container("1", "1Gi", env=[{"name": "MODE", "value": "fast"}])]))
        # Nodes that come back as objects are scored as if empty, so the full but larger one wins.
        assert bound(plane, web) == "b"
        assert events(plane, web, "Scheduled")[0]["note"] == "Successfully assigned default/web to b"
        urgent = plane.create(pod("urgent", "6", priorityClassName="high"))
        assert bound(plane, urgent) == "b"

    filtered, prioritized, preempted, binding = (requests[0] for requests in extender.requests.values())
    for request, shown in ((filtered, nodes), (prioritized, nodes[:2])):
        request["Nodes"]["items"].sort(key=lambda item: item["metadata"]["name"])
        listed = {"metadata": {}, "items": [as_sent(each) for each in shown]}
        assert request == {"Pod": as_sent(web), "Nodes": listed, "NodeNames": None}
    victims = {"b": {"Pods": [as_sent(resident)], "NumPDBViolations": 0}}
    assert preempted == {"Pod": as_sent(urgent), "NodeNameToVictims": victims, "NodeNameToMetaVictims": None}
    assert binding == {"PodName": "web", "PodNamespace": "default", "PodUID": web["metadata"]["uid"], "Node": "b"}


def test_a_slow_extender_stalls_neither_watches_nor_health_nor_the_lease(plane):
    plane.create(node("a"))
    released = threading.Event()

    def renewal():
        return next(
            each["spec"]["renewTime"] for each in plane.list("Lease", "fieldSelector=metadata.name=kube-scheduler")
        )

    with MockExtender(filter=lambda request: released.wait(60) and refusing()(request)) as extender:
        extenders = [extender.config(httpTimeout="1m")]
        scheduler = SchedulerProcess(plane, leaderElection=SHORT_LEASE, extenders=extenders).ready()
        web = plane.create(pod("web"))
        wait_for(lambda: extender.requests["filter"], "call to the extender")
        before = renewal()
        plane.create(node("b"))
        wait_for(lambda: scheduler.metric("scheduler_cache_size", type="nodes") == 2, "new node in the cache")
        wait_for(lambda: renewal() != before, "renewal of the lease")
        assert scheduler.get("/readyz")[0] == 200
        released.set()
        assert bound(plane, web) == "a"
