"""Whatever the network and other writers do, every pod that fits is bound and no node is overfilled."""

from tests.support.control_plane import path_of, wait_for
from tests.support.faulty_proxy import answer, delay, deliver_late, expire_watch, lose_reply, reset
from tests.support.live import bound, condition, events, node_of, pods_by_node, settled
from tests.support.objects import node, pod, priority_class
from tests.support.scheduler_process import SchedulerProcess


def bind_as_a_rival(plane, subject, node_name):
    plane.call("POST", f"{path_of(subject)}/binding", {"metadata": subject["metadata"], "target": {"name": node_name}})


def test_a_burst_through_every_kind_of_fault(plane, proxy):
    for index in range(6):
        plane.create(node(f"n{index}", "10"))
    rules = [
        proxy.on("POST", "/binding", lose_reply, every=7),
        proxy.on("POST", "/binding", deliver_late(0.5), every=11),
        proxy.on("POST", "/binding", answer(500), every=4),
        proxy.on("POST", "/binding", answer(429, Retry_After="1"), every=9),
        proxy.on("POST", "/binding", reset, every=5),
        proxy.on("POST", "/binding", delay(0.5), every=6),
        proxy.on("PATCH", "/status", answer(503), every=3),
        proxy.on("PATCH", "/status", lose_reply, every=3),
        proxy.on("GET", "/pods?watch", expire_watch, every=2),
        proxy.on("GET", "/pods?limit", answer(500), every=2),
    ]
    proxy.on("GET", "/pods/", reset, every=2)  # needed only if the watch is slow to tell
    SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()
    for index in range(70):
        plane.create(pod(f"web-{index}", "1"))
        if index % 20 == 10:
            bound(plane, pod(f"web-{index - 10}"))
            proxy.cut_watches()

    wait_for(lambda: pods_by_node(plane).total() >= 60, "full cluster")
    assert settled(plane) == {f"n{index}": 10 for index in range(6)}
    assert all(rule.fired for rule in rules)
    assert all(
        condition(plane, each)["status"] == "True" for each in plane.list("Pod", "fieldSelector=spec.nodeName!=")
    )


def test_room_is_held_while_a_binding_may_yet_arrive(plane, proxy):
    plane.create(node("a", "4"))
    proxy.on("POST", "/first/binding", deliver_late(2), times=1)
    proxy.on("POST", "/first/binding", answer(500))
    SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()
    first, second = plane.create(pod("first", "4")), plane.create(pod("second", "4"))

    assert bound(plane, first) == "a"
    assert events(plane, first, "Scheduled")
    assert (node_of(plane, second), proxy.requests("POST", "/second/binding")) == (None, [])


def test_a_refused_binding_gives_its_room_back(plane, proxy):
    plane.create(node("a", "4"))
    proxy.on("POST", "/first/binding", answer(403))
    scheduler = SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()
    first = plane.create(pod("first", "4"))

    refusal = condition(plane, first)
    assert (refusal["reason"], "the proxy says 403" in refusal["message"]) == ("SchedulerError", True)
    assert "Traceback" not in scheduler.logged("the proxy says 403")[0]
    assert bound(plane, plane.create(pod("second", "4"))) == "a"


def test_a_namesake_gets_neither_the_binding_nor_the_deletion_of_the_pod_that_it_replaced(plane, proxy):
    plane.create(priority_class("high", 100))
    plane.create(node("a", "4"))
    victim = plane.create(pod("low", "3", on="a"))
    binding, deletion = proxy.hold("POST", "/web/binding"), proxy.hold("DELETE", "/low")
    SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()

    web = plane.create(pod("web", "1"))
    binding.arrived()
    plane.delete(web)
    huge_web = plane.create(pod("web", "64"))
    binding.release()
    big = plane.create(pod("big", "4", priorityClassName="high"))
    deletion.arrived()
    plane.delete(victim)
    innocent = plane.create(pod("low", on="elsewhere"))
    deletion.release()

    assert bound(plane, big) == "a"
    assert node_of(plane, huge_web) is None
    assert "deletionTimestamp" not in plane.get(innocent)["metadata"]


def test_a_pod_that_a_rival_binds_first_is_counted_where_the_rival_put_it(plane, proxy):
    plane.create(node("roomy", "8"))
    plane.create(node("tight", "4"))
    binding = proxy.hold("POST", "/contested/binding")
    SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()
    contested = plane.create(pod("contested", "4"))
    binding.arrived()
    bind_as_a_rival(plane, contested, "tight")
    binding.release()
    for index in range(3):
        plane.create(pod(f"web-{index}", "4"))

    assert settled(plane) == {"roomy": 2, "tight": 1}
    assert condition(plane, contested)["status"] == "True"


def test_a_late_report_of_failure_does_not_mark_a_bound_pod(plane, proxy):
    plane.create(node("a", "1"))
    report = proxy.hold("PATCH", "/status")
    SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()
    web = plane.create(pod("web", "4"))
    report.arrived()
    bind_as_a_rival(plane, web, "a")
    report.release()

    assert condition(plane, web)["status"] == "True"


def test_nothing_more_goes_to_nodes_that_kube_scheduler_has_filled(plane):
    for name in "abc":
        plane.create(node(name, "10"))
    ours = SchedulerProcess(plane, profiles=[{"schedulerName": "bayplan"}])
    SchedulerProcess(plane, original=True).ready()
    ours.ready()
    for index in range(40):
        plane.create(pod(f"web-{index}", "1", schedulerName=("bayplan", "default-scheduler")[index % 2]))
    wait_for(lambda: pods_by_node(plane).total() >= 30, "full cluster")
    # Two schedulers that decide at the same moment can overfill a node; neither can prevent that.
    raced = settled(plane)

    wait_for(lambda: ours.metric("scheduler_cache_size", type="pods") == raced.total(), "the server's view")
    assert ours.metric("scheduler_cache_size", type="assumed_pods") == 0
    assert condition(plane, plane.create(pod("late", "1", schedulerName="bayplan")))["reason"] == "Unschedulable"


def test_nothing_is_decided_while_the_pods_cannot_be_watched(plane, proxy):
    SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()
    web = plane.create(pod("web", "4"))
    condition(plane, web)
    refusals = proxy.on("GET", "/pods?watch", answer(503))
    proxy.cut_watches()
    plane.create(pod("unseen", "4", on="a"))
    plane.create(node("a", "4"))
    wait_for(lambda: refusals.fired >= 4, "retries")
    proxy.heal()

    wait_for(lambda: "Insufficient cpu" in condition(plane, web)["message"], "a refusal for want of cpu")
    assert node_of(plane, web) is None


def test_a_restart_of_the_api_server_in_mid_burst(plane):
    for name in "abc":
        plane.create(node(name, "10"))
    for index in range(35):
        plane.create(pod(f"web-{index}", "1"))
    scheduler = SchedulerProcess(plane, qps=10, burst=5)
    wait_for(lambda: pods_by_node(plane), "first binding")
    plane.restart_apiserver()

    assert settled(plane) == {"a": 10, "b": 10, "c": 10}
    # A server that is slow to read its roles denies each kind, and each denial has a line of its own.
    lines = scheduler.ready().log.splitlines()
    denials = [line for line in lines if "cannot watch resource" in line or "cannot list resource" in line]
    assert len(lines) - len(denials) < 20
    assert len(denials) < 20
