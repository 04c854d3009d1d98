"""The cluster goes on changing while an extender thinks."""

import pytest

from bayplan.engine.extenders.calls import (
    BindCall,
    Candidate,
    ExtenderError,
    FilterCall,
    Filtered,
    PreemptCall,
    PrioritizeCall,
    Veto,
)
from tests.support.harness import Harness
from tests.support.objects import configuration, container, node, pod


def paused(*documents, percentage=0, **extender):
    config = configuration(
        extenders=[{"urlPrefix": "http://extender", **extender}], percentageOfNodesToScore=percentage
    )
    return Harness(*documents, config=config, hold=(FilterCall, PrioritizeCall, PreemptCall, BindCall)).run()


def reply(harness, answer):
    conclude = harness.engine.failed if isinstance(answer, ExtenderError) else harness.engine.succeeded
    conclude(harness.held.pop(0), answer)
    return harness.run()


def passing(*names, **reasons):
    return Filtered(names, {name: Veto(reason, False) for name, reason in reasons.items()}, as_objects=False)


def asked_about(harness):
    (call,) = harness.held
    return call.pod.metadata.name, sorted(each.key for each in call.nodes)


def victims_as_offered(harness, name):
    return {name: Candidate([each.metadata.uid for each in harness.held[0].candidates[name].victims], 0)}


def test_no_other_pod_is_tried_while_one_waits_for_a_verdict():
    harness = paused(node("a"), pod("first"), pod("second"), filterVerb="filter")
    assert asked_about(harness) == ("first", ["a"])
    assert asked_about(reply(harness, passing("a"))) == ("second", ["a"])
    assert harness.node_of("first") == "a"


def test_only_pods_that_name_a_managed_resource_are_sent():
    licensed = container(name="setup") | {"resources": {"limits": {"example.com/licence": "1"}}}
    pods = pod("plain"), pod("licensed", initContainers=[licensed])
    managed = [{"name": "example.com/licence", "ignoredByScheduler": True}]
    harness = paused(node("a"), *pods, filterVerb="filter", managedResources=managed)
    assert harness.node_of("plain") == "a"
    assert asked_about(harness) == ("licensed", ["a"])


def test_a_node_that_fills_up_meanwhile_is_not_chosen():
    harness = paused(node("a"), node("b"), pod("web", "3"), prioritizeVerb="prioritize", weight=9)
    harness.add(pod("squatter", "2", on="a"))
    assert reply(harness, [("a", 10)]).node_of("web") == "b"


def test_a_new_node_does_not_inherit_the_verdict_on_the_one_whose_row_it_takes():
    harness = paused(node("a"), pod("web"), filterVerb="filter")
    harness.delete("Node", "a").add(node("z"))
    assert asked_about(reply(harness, passing("a"))) == ("web", ["z"])
    assert harness.node_of("web") is None


def test_the_last_node_may_go_meanwhile():
    harness = paused(node("a"), pod("web"), filterVerb="filter").delete("Node", "a")
    assert reply(harness, passing("a")).messages["web"] == "no nodes available to schedule pods"


def test_a_pod_deleted_meanwhile_lets_the_next_one_go_on():
    harness = paused(node("a"), pod("first"), pod("second"), filterVerb="filter").delete("Pod", "first").run()
    assert asked_about(reply(harness, passing("a"))) == ("second", ["a"])
    assert not harness.engine.cluster.placed


def test_a_pod_changed_meanwhile_is_placed_as_it_now_is():
    harness = paused(node("a", labels={"disk": "ssd"}), node("b", "64"), pod("web", "1"), filterVerb="filter")
    harness.patch("Pod", "web", spec={"nodeSelector": {"disk": "ssd"}})
    assert reply(harness, passing("a", "b")).node_of("web") == "a"


@pytest.mark.parametrize("during_the_call", [False, True])
def test_any_change_wakes_a_pod_that_an_extender_rejected(during_the_call):
    harness = paused(node("a"), pod("web"), filterVerb="filter")
    if not during_the_call:
        assert not reply(harness, passing(a="no licence")).held
    harness.patch("Node", "a", metadata={"annotations": {"licence": "yes"}}).run()
    if during_the_call:
        reply(harness, passing(a="no licence"))
    assert harness.messages["web"].startswith("0/1 nodes are available: 1 no licence.")
    assert reply(harness, passing("a")).node_of("web") == "a"


def test_the_nominated_node_is_put_to_the_extender_first_and_alone():
    harness = paused(node("a"), node("b"), pod("web", status={"nominatedNodeName": "b"}), filterVerb="filter")
    assert asked_about(harness) == ("web", ["b"])
    assert asked_about(reply(harness, passing(b="busy"))) == ("web", ["a", "b"])
    assert reply(harness, passing("a", b="busy")).node_of("web") == "a"


def test_an_extender_sees_only_the_sample_and_its_refusal_of_it_causes_no_busy_loop():
    harness = paused(*(node(f"n{i}") for i in range(120)), pod("web"), percentage=1, filterVerb="filter")
    assert len(asked_about(harness)[1]) == 100
    assert not reply(harness, passing()).held


def test_an_error_is_retried_after_backoff():
    harness = reply(paused(node("a"), pod("web"), filterVerb="filter"), ExtenderError("it is down"))
    assert (harness.messages["web"], harness.held) == ("it is down", [])
    assert reply(harness.at(2), passing("a")).node_of("web") == "a"


FULL = (
    node("a"),
    node("b"),
    pod("small", "3", on="a", priority=1),
    pod("spare", "500m", on="a", priority=2),
    pod("other", "4", on="b", priority=1),
    pod("urgent", "3", priority=9),
)


def test_an_extender_may_add_victims():
    harness = paused(*FULL, preemptVerb="preempt")
    uids = [harness.get("Pod", name).metadata.uid for name in ("small", "spare")]
    assert reply(harness, {"a": Candidate(uids, 0)}).victims == ["spare", "small"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({}, "no candidate node for preemption"),
        ({"a": Candidate([], 0)}, 'expected at least one victim pod on node "a"'),
        ({"a": Candidate(["stranger"], 0)}, 'would preempt UID "stranger", which is no pod on "a"'),
        (ExtenderError("it is down"), "it is down"),
    ],
)
def test_nobody_is_preempted_without_the_extenders_consent(answer, reason):
    harness = reply(paused(*FULL, preemptVerb="preempt"), answer)
    assert harness.messages["urgent"].endswith(reason)
    assert harness.victims == []


def test_preemption_goes_on_without_an_ignorable_extender():
    assert reply(paused(*FULL, preemptVerb="preempt", ignorable=True), ExtenderError("it is down")).victims


def test_nobody_is_preempted_if_room_appears_meanwhile():
    harness = paused(*FULL, preemptVerb="preempt").delete("Pod", "other")
    reply(harness, victims_as_offered(harness, "a"))
    assert (harness.victims, harness.node_of("urgent")) == ([], "b")


def test_nobody_is_preempted_on_a_node_that_was_cordoned_meanwhile():
    harness = paused(*FULL, preemptVerb="preempt").patch("Node", "a", spec={"unschedulable": True})
    assert reply(harness, victims_as_offered(harness, "a")).victims == []
    assert reply(harness, victims_as_offered(harness, "b")).victims == ["other"]


def test_other_pods_go_on_while_an_extender_binds():
    harness = paused(node("a"), pod("first"), pod("second"), bindVerb="bind")
    assert [(call.pod.metadata.name, call.node) for call in harness.held] == [("first", "a"), ("second", "a")]


@pytest.mark.parametrize("in_doubt", [False, True])
def test_room_stays_held_for_a_while_after_a_binding_in_doubt(in_doubt):
    harness = reply(paused(node("a"), pod("web"), bindVerb="bind"), ExtenderError("no", in_doubt=in_doubt))
    assert bool(harness.engine.cluster.placed) == in_doubt
    assert harness.at(5).messages["web"] == "no"


def test_a_binding_in_doubt_that_the_watch_shows_is_no_failure():
    harness = reply(paused(node("a"), pod("web"), bindVerb="bind"), ExtenderError("timed out", in_doubt=True))
    harness.patch("Pod", "web", spec={"nodeName": "a"}).at(60)
    assert (harness.messages, list(harness.engine.cluster.placed)) == ({}, ["default/web"])


def test_the_default_binder_stands_in_for_an_ignorable_extender():
    harness = paused(node("a"), pod("web"), bindVerb="bind", ignorable=True)
    assert reply(harness, ExtenderError("it is down")).node_of("web") == "a"
