from tests.support.harness import Harness
from tests.support.objects import HOST, ZONE, configuration, node, obj, pod, spread, taint, tolerate

WEB = {"app": "web"}
NO_TAINT_PLUGIN = configuration({"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}}})


def web(name, *constraints, **fields):
    return pod(name, labels=WEB, topologySpreadConstraints=list(constraints), **fields)


def one_zone_tainted(policy):
    """The pod can go only to a, and does once b's zone counts as a second domain."""
    nodes = node("a", zone="a"), node("b", "1", zone="b", taints=[taint("special")])
    constraint = spread("web", minDomains=2 if policy == "Honor" else 3, nodeTaintsPolicy=policy)
    residents = web("on-a", on="a"), web("on-b", cpu="1", on="b")
    return Harness(*nodes, *residents, web("new", constraint, cpu="1"), config=NO_TAINT_PLUGIN).run()


def test_schedule_anyway_never_leaves_a_pod_pending():
    nodes = node("full", "0", zone="x"), node("only", zone="y"), node("unlabelled", taints=[taint("special")])
    constraints = spread("web", ZONE, when="ScheduleAnyway"), spread("web", "rack", when="ScheduleAnyway")
    cluster = Harness(*nodes, *(web(f"web-{number}", *constraints, cpu="100m") for number in range(20))).run()

    assert cluster.placements() == {"only": 20}


def test_gaining_a_toleration_wakes_the_pod_under_honor():
    cluster = one_zone_tainted("Honor")
    cluster.patch("Pod", "on-a", spec={"tolerations": [tolerate("special")]}).run()
    assert (cluster.node_of("new"), cluster.attempts["new"]) == (None, 1)

    cluster.patch("Pod", "new", spec={"tolerations": [tolerate("special")]}).run()
    assert (cluster.node_of("new"), cluster.attempts["new"]) == ("a", 2)


def test_gaining_a_toleration_causes_no_attempt_without_honor():
    cluster = one_zone_tainted("Ignore").patch("Pod", "new", spec={"tolerations": [tolerate("special")]}).run()

    assert cluster.attempts["new"] == 1


def test_a_pod_that_starts_terminating_wakes_the_pod():
    nodes = node("a", zone="a"), node("b", zone="b", unschedulable=True)
    cluster = Harness(*nodes, web("old", on="a"), web("new", spread("web"))).run()
    assert cluster.node_of("new") is None

    assert cluster.terminate("old").run().node_of("new") == "a"


def test_a_changed_service_wakes_a_pod_under_default_constraints():
    constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    args = {"defaultingType": "List", "defaultConstraints": [constraint]}
    config = configuration({"pluginConfig": [{"name": "PodTopologySpread", "args": args}]})
    service = obj("v1", "Service", "web", "default", spec={"selector": WEB})
    cluster = Harness(node("no-zone"), service, web("new"), config=config).run()
    assert "missing required label" in cluster.messages["new"]

    assert cluster.patch("Service", "web", spec={"selector": {"app": "other"}}).run().node_of("new") == "no-zone"


def test_the_empty_selector_counts_nothing():
    constraint = spread("web", HOST) | {"labelSelector": {}}
    cluster = Harness(node("a"), node("b"), web("one", on="a"), web("two", on="a"))

    assert cluster.fits(web("new", constraint)) == ["a", "b"]


def test_pods_of_other_apps_cause_no_attempt():
    nodes = node("a", zone="a"), node("b", zone="b", unschedulable=True)
    cluster = Harness(*nodes, web("old", on="a"), web("new", spread("web"))).run()
    cluster.add(pod("db", on="b", labels={"app": "db"}), web("elsewhere", on="b", namespace="shop")).run()

    assert cluster.delete("Pod", "db").run().attempts["new"] == 1
