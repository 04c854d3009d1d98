"""What a user's plugin can do."""

import ast
from pathlib import Path

import numpy as np
import pytest

from bayplan import framework
from bayplan.api.errors import InputError
from bayplan.framework import (
    SKIP,
    Args,
    Bind,
    Change,
    Depends,
    Hint,
    Node,
    Patch,
    Plugin,
    Remedy,
    Unschedulable,
    Wait,
    amounts,
)
from bayplan.plugins import coscheduling
from tests.support.objects import node, pod
from tests.support.user_plugins import harness_with


class OneTenant(Plugin):
    name = "OneTenant"

    def filter_node(self, pod, node):
        tenants = {each.annotations.get("tenant") for each in (pod, *node.pods)}
        return len(tenants) == 1 or "node(s) had another tenant"


def tenant(name, of, **fields):
    return pod(name, "1", annotations={"tenant": of}, **fields)


def test_a_plugin_that_declares_nothing_is_asked_afresh_and_woken_by_any_change():
    cluster = harness_with(OneTenant, node("a"), tenant("x", "red", on="a"))
    cluster.add(tenant("blue", "blue"), tenant("red", "red")).run()
    assert (cluster.node_of("blue"), cluster.node_of("red")) == (None, "a")
    assert cluster.messages["blue"].startswith("0/1 nodes are available: 1 node(s) had another tenant.")

    cluster.delete("Pod", "red").run().patch("Pod", "x", metadata={"annotations": {"tenant": "blue"}}).run()
    assert cluster.node_of("blue") == "a"


def test_the_per_node_form_sees_a_node_without_the_victims_and_with_the_nominees():
    residents = tenant("red", "red", on="a"), tenant("blue", "blue", on="a")
    cluster = harness_with(OneTenant, node("a"), *residents, tenant("vip", "blue", priority=9)).run()
    assert cluster.victims == ["red"]

    cluster.delete("Pod", "blue").delete("Pod", "red")
    assert cluster.fits(tenant("other", "green")) == []
    assert cluster.run().node_of("vip") == "a"


class Certified(Plugin):
    name = "Certified"
    depends_on = Depends.NODE

    def filter_node(self, pod, node):
        return "certified" in node.annotations or Unschedulable("node(s) were not certified", f"ask for {node.name}")

    def hints(self):
        return [Hint(Node, Change.ADD | Change.ANNOTATIONS)]


def test_hints_keep_a_pod_asleep_and_kept_answers_follow_the_node():
    cluster = harness_with(Certified, node("a"), pod("low", on="a"), pod("p", priority=9), pod("q", priority=9)).run()
    cluster.delete("Pod", "low").run()
    assert (cluster.attempts["p"], cluster.victims) == (1, [])

    assert cluster.patch("Node", "a", metadata={"annotations": {"certified": "yes"}}).run().placements() == {"a": 2}


class Headroom(Plugin):
    name = "Headroom"
    depends_on = Depends.NODE_AND_ITS_PODS

    def score(self, pod, nodes, state):
        return (nodes.free("cpu") - pod.requests["cpu"]) * 100 // nodes.allocatable("cpu")


def test_a_kept_score_may_be_out_of_range_where_the_pod_does_not_fit():
    pods = [pod(f"p{number}", "2") for number in range(4)]

    assert harness_with(Headroom, node("a"), node("b"), node("tiny", "1"), *pods).run().placements() == {"a": 2, "b": 2}


class QuotaArgs(Args):
    most_pods: int
    spare_cpu: str = "1"

    def __post_init__(self):
        amounts({"cpu": self.spare_cpu})


class Quota(Plugin):
    name = "Quota"
    args: QuotaArgs

    def filter(self, pod, nodes, state):
        return nodes.requested("pods") < self.args.most_pods


def test_arguments_are_typed_and_camel_case():
    args = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "QuotaArgs", "mostPods": 1}
    cluster = harness_with(Quota, node("a"), pod("p"), pod("q"), args=args).run()

    assert cluster.messages["q"].startswith("0/1 nodes are available: 1 node(s) didn't satisfy plugin(s) [Quota].")


@pytest.mark.parametrize(
    ("args", "fault"),
    [
        (None, "missing required field `mostPods`"),
        ({"mostPods": "two"}, r"pluginConfig\[0\].args.mostPods: Expected `int`, got `str`"),
        ({"most_pods": 2}, 'did you mean "mostPods"'),
        ({"mostPods": 2, "spareCpu": "lots"}, "lots"),
    ],
)
def test_wrong_arguments_are_refused_with_their_file(args, fault):
    with pytest.raises(InputError, match=f"^config.yaml: .*{fault}"):
        harness_with(Quota, args=args)


class Open(Plugin):
    name = "Open"
    depends_on = Depends.NODE

    def fetch(self):
        return {"a"}

    def filter_node(self, pod, node):
        return node.name in (self.fetched or ())

    def hints(self):
        return []


def test_fetched_data_wakes_rejected_pods_and_replaces_kept_answers():
    cluster = harness_with(Open, node("a"), pod("p"), pod("q"), pod("r")).run()
    (plugin,) = cluster.engine.fetchers

    cluster.engine.feed(plugin, None)
    assert cluster.run().attempts["p"] == 1
    cluster.engine.feed(plugin, plugin.fetch())
    assert cluster.run().placements() == {"a": 3}


def test_every_extension_point_is_open():
    calls = []

    class Everywhere(Plugin):
        name = "Everywhere"

        def pre_enqueue(self, pod):
            return "held" if "hold" in pod.labels else None

        def queue_sort(self, pod, queued_at):
            return (pod.name,)

        def pre_filter(self, pod):
            return "filtered"

        def filter(self, pod, nodes, state):
            calls.append(state)
            return nodes.everywhere(True)

        def pre_score(self, pod, nodes, state):
            return "b"

        def score(self, pod, nodes, state):
            return nodes.named([state]) * 7

        def normalize(self, scores):
            return scores * 100 // scores.max()

        def reserve(self, pod, node, state):
            return "reserved"

        def permit(self, pod, node, state):
            if pod.name == "first":
                return Wait(10)
            return self.handle.allow(*self.handle.waiting_pods(), self.name)

        def pre_bind(self, pod, node, state):
            patched = yield Patch(pod.object, {"metadata": {"annotations": {"state": state}}})
            calls.append(patched.metadata.annotations["state"])

        def bind(self, pod, node, state):
            if pod.name == "second":
                return SKIP
            yield Bind(pod.object, node)

        def post_bind(self, pod, node, state):
            calls.append(pod.name)

    pods = pod("second"), pod("first"), pod("gated", labels={"hold": "yes"})
    cluster = harness_with(
        Everywhere, node("a"), node("b"), *pods, weight=9, replacing=["PrioritySort", "DefaultBinder"]
    )
    cluster.run()

    assert (cluster.node_of("first"), cluster.node_of("gated")) == ("b", None)
    assert "every bind plugin skipped the pod" in cluster.messages["second"]
    assert calls == ["filtered", "filtered", "reserved", "reserved", "first"]


class EvictsSpot(Plugin):
    name = "EvictsSpot"

    def post_filter(self, pod, failure):
        spot = [other for node in failure.resolvable for other in node.pods if "spot" in other.labels]
        without = self.cluster.suppose(np.array([other.slot for other in spot], np.int64), -1)
        for each in failure.fitting(failure.resolvable.supposing(without)):
            return Remedy(nominate=each.name, victims=tuple(other for other in spot if other.node_name == each.name))
        return Remedy("no spot pods in the way")


def test_a_plugin_can_preempt_by_rules_of_its_own():
    running = pod("steady", "4", on="a"), pod("cheap", "4", on="b", labels={"spot": "yes"})
    cluster = harness_with(EvictsSpot, node("a"), node("b"), *running, pod("p", "4"), replacing=["DefaultPreemption"])

    assert (cluster.run().victims, cluster.nomination_of("p")) == (["cheap"], "b")


def test_coscheduling_needs_nothing_that_users_do_not_have():
    trees = [ast.parse(file.read_text()) for file in Path(coscheduling.__file__).parent.glob("*.py")]
    imports = [each for tree in trees for each in ast.walk(tree) if isinstance(each, ast.ImportFrom)]
    ours = [each for each in imports if each.module.startswith("bayplan") and "coscheduling" not in each.module]

    assert {each.module for each in ours} == {"bayplan.framework"}
    assert {name.name for each in ours for name in each.names} <= set(framework.__all__)


def test_a_plugin_is_asked_only_about_the_pods_that_it_concerns_and_may_come_to_concern_more():
    asked = []

    class Reserved(Plugin):
        name = "Reserved"

        def concerns(self, shape):
            return any(each.labels.get("closed-to") == shape.labels["team"] for each in self.cluster.nodes)

        def filter_node(self, pod, node):
            asked.append(pod.name)
            return node.labels.get("closed-to") != pod.labels["team"]

    harness = harness_with(Reserved, node("a"), pod("first", labels={"team": "red"})).run()
    assert harness.node_of("first") == "a" and not asked

    harness.patch("Node", "a", metadata={"labels": {"closed-to": "red"}})
    harness.add(pod("second", labels={"team": "red"}), pod("other", labels={"team": "blue"})).run()
    assert (harness.node_of("second"), harness.node_of("other"), set(asked)) == (None, "a", {"second"})


def test_a_plugin_whose_concerns_is_broken_is_still_obeyed():
    class Forgetful(Plugin):
        name = "Forgetful"

        def concerns(self, shape):
            return shape.labels["missing"]

        def filter_node(self, pod, node):
            return node.name == "b"

    assert harness_with(Forgetful, node("a", cpu="64"), node("b"), pod("web", "1")).run().node_of("web") == "b"
