import time

from tests.support.control_plane import wait_for
from tests.support.faulty_proxy import answer, rewrite
from tests.support.live import bound, condition, events, node_of, settled
from tests.support.objects import node, pod, priority_class
from tests.support.scheduler_process import SchedulerProcess


def test_pods_are_bound_or_told_why_not(plane):
    plane.create(node("a", "4"))
    scheduler = SchedulerProcess(plane).ready()
    foreign = plane.create(pod("foreign", schedulerName="other"))
    fits, huge = plane.create(pod("fits", "1")), plane.create(pod("huge", "64"))

    assert bound(plane, fits) == "a"
    assert events(plane, fits, "Scheduled")[0]["note"] == "Successfully assigned default/fits to a"
    refusal = condition(plane, huge)
    assert (refusal["status"], refusal["reason"], refusal["observedGeneration"]) == ("False", "Unschedulable", 1)
    assert refusal["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert events(plane, huge, "FailedScheduling")[0]["note"] == refusal["message"]
    assert scheduler.metric("scheduler_pending_pods", queue="unschedulable") == 1
    assert scheduler.metric("scheduler_unschedulable_pods", plugin="NodeResourcesFit") == 1

    plane.create(node("b", "96"))
    assert bound(plane, huge) == "b"
    assert node_of(plane, foreign) is None
    wait_for(lambda: scheduler.metric("scheduler_schedule_attempts_total", result="scheduled") == 2, "two successes")
    assert scheduler.metric("scheduler_pod_scheduling_attempts_sum") == 3


def test_a_victim_is_marked_and_deleted_and_its_room_is_kept_for_the_preemptor(plane):
    plane.create(priority_class("high", 100))
    plane.create(node("a", "4"))
    victim = plane.create(pod("low", "4", on="a"))
    scheduler = SchedulerProcess(plane).ready()
    big = plane.create(pod("big", "4", priorityClassName="high"))

    assert events(plane, victim, "Preempted")[0]["note"] == f"Preempted by pod {big['metadata']['uid']} on node a"
    assert condition(plane, victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert plane.get(victim)["metadata"]["deletionGracePeriodSeconds"] == 30
    assert wait_for(lambda: plane.get(big)["status"].get("nominatedNodeName"), "nomination") == "a"
    thief = plane.create(pod("thief", "4"))
    plane.delete(victim)

    assert bound(plane, big) == "a"
    assert condition(plane, thief)["reason"] == "Unschedulable"
    assert scheduler.metric("scheduler_preemption_victims_sum") == 1


def test_a_pod_that_came_before_its_node_takes_its_room(plane):
    SchedulerProcess(plane).ready()
    plane.create(pod("early", "3", on="a"))
    late = plane.create(pod("late", "3"))
    condition(plane, late)
    plane.create(node("a", "4"))

    wait_for(lambda: "1 Insufficient cpu" in condition(plane, late)["message"], "a refusal for want of cpu")
    assert node_of(plane, late) is None


def test_writes_keep_within_qps_and_burst(plane, proxy):
    plane.create(node("a"))
    SchedulerProcess(plane, kubeconfig=proxy.kubeconfig, qps=10, burst=5).ready()
    start = time.monotonic()
    for index in range(20):
        plane.create(pod(f"web-{index}"))

    assert settled(plane) == {"a": 20}
    for count, binding in enumerate(proxy.requests("POST", "/binding"), 1):
        assert count <= 5 + 10 * (binding.at - start)


def test_a_node_with_a_pod_that_cannot_be_read_takes_no_more_until_it_goes(plane, proxy):
    plane.create(node("a", "64"))
    plane.create(node("b", "1"))
    odd = plane.create(pod("odd", on="a", terminationGracePeriodSeconds=77777))
    proxy.on("GET", "/pods", rewrite(b":77777", b':"soon"'))
    scheduler = SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()
    small, large = plane.create(pod("small", "500m")), plane.create(pod("large", "2"))

    assert bound(plane, small) == "b"
    assert condition(plane, large)["reason"] == "Unschedulable"
    assert "terminationGracePeriodSeconds" in scheduler.logged("default/odd")[0]
    plane.delete(odd)
    assert bound(plane, large) == "a"


def test_a_server_without_some_api_groups_is_scheduled_for(plane, proxy):
    plane.create(node("a"))
    # An older server's stock roles do not mention the kinds of later versions, so those are forbidden, not missing.
    proxy.on("GET", "/apis/resource.k8s.io/v1/", answer(403))
    proxy.on("GET", "/apis/resource.k8s.io/v1", answer(404))
    proxy.on("GET", "/apis/policy/v1", answer(404))
    scheduler = SchedulerProcess(plane, kubeconfig=proxy.kubeconfig).ready()

    assert bound(plane, plane.create(pod("web"))) == "a"
    assert "does not have this kind" in scheduler.logged("resourceclaims")[0]


def test_a_shadow_writes_nothing_and_counts_the_bindings_that_it_would_have_refused(plane, proxy):
    plane.create(node("a", "4"))
    election = {"leaderElect": True}
    shadow = SchedulerProcess(plane, "--shadow", kubeconfig=proxy.kubeconfig, leaderElection=election).ready()
    for name in ("fits", "overfills"):
        plane.create(pod(name, "3"))
        binding = {"metadata": {"name": name}, "target": {"name": "a"}}
        plane.call("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)

    assert "Insufficient cpu" in shadow.logged("default/overfills")[0]
    assert {seen.method for seen in proxy.seen} == {"GET"}
    assert not proxy.requests("GET", "/leases")
    assert shadow.metric("bayplan_shadow_bindings_total", result="accepted") == 1
    assert shadow.metric("bayplan_shadow_bindings_total", result="refused") == 1
