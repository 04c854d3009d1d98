"""Preemption as it unfolds, and `status.nominatedNodeName`. The recordings cover the choice of victims."""

from bayplan.engine.actions import Evict, ReportFailure, WriteError
from tests.support.harness import Harness
from tests.support.objects import node, obj, pod, taint


def low(name, cpu, on="a", **fields):
    return pod(name, cpu, on=on, **fields)


def nominated(name, cpu, to, **fields):
    return pod(name, cpu, status={"nominatedNodeName": to}, **fields)


def budget(app, allowed, **status):
    spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": allowed, **status}
    return obj("policy/v1", "PodDisruptionBudget", app, "default", spec=spec, status=status)


def test_room_is_held_against_equal_and_lower_priority_until_the_victims_are_gone():
    cluster = Harness(node("a"), low("one", "2"), low("two", "2"), pod("big", "4", priority=10)).run()
    assert (cluster.nomination_of("big"), sorted(cluster.victims)) == ("a", ["one", "two"])

    cluster.delete("Pod", "one").add(pod("thief", "2"), pod("peer", "2", priority=10, preemptionPolicy="Never")).run()
    assert cluster.placements() == {"a": 1}
    assert cluster.messages["big"].endswith("preemption: not eligible due to a terminating pod on the nominated node.")

    assert cluster.delete("Pod", "two").run().node_of("big") == "a"


def test_a_nomination_is_no_promise_and_holds_nothing_once_the_pod_is_bound():
    cluster = Harness(node("a"), low("old", "4"), pod("big", "4", priority=10)).run().add(node("b")).run()
    assert (cluster.node_of("big"), cluster.nomination_of("big")) == ("b", "a")

    assert cluster.delete("Pod", "old").add(pod("next", "4")).run().node_of("next") == "a"


def test_a_higher_priority_takes_the_node_and_clears_the_nomination():
    cluster = Harness(node("a"), low("old", "4"), pod("mid", "4", priority=10)).run()
    cluster.add(pod("top", "4", priority=100)).run()
    assert (cluster.nomination_of("mid"), cluster.nomination_of("top")) == (None, "a")

    cluster.delete("Pod", "old").run()
    assert (cluster.node_of("mid"), cluster.node_of("top")) == (None, "a")


def test_two_equal_preemptors_do_not_count_on_the_same_room_even_before_any_write_returns():
    residents = low("on-a", "4"), low("on-b", "4", on="b", priority=1)
    preemptors = pod("first", "4", priority=10), pod("second", "4", priority=10), pod("third", "4", priority=10)
    cluster = Harness(node("a"), node("b"), *residents, *preemptors, hold=[Evict, ReportFailure]).run()

    evictions = [(each.preemptor.key, each.node) for each in cluster.held if isinstance(each, Evict)]
    assert evictions == [("default/first", "a"), ("default/second", "b")]


def test_a_victim_that_vanishes_during_the_evictions_does_not_strand_the_preemptor():
    cluster = Harness(node("a"), low("old", "4"), pod("big", "4", priority=10), hold=[Evict]).run()
    assert cluster.delete("Pod", "old").run().node_of("big") is None

    cluster.perform(cluster.held.pop())
    assert cluster.run().node_of("big") == "a"


def test_a_watch_that_lags_behind_the_evictions_causes_no_second_preemption():
    nodes, residents = (node("a"), node("b")), (low("on-a", "4"), low("on-b", "4", on="b", priority=1))
    cluster = Harness(*nodes, *residents, pod("big", "4", priority=10), hold=[Evict]).run()
    cluster.engine.succeeded(cluster.held.pop())
    cluster.patch("Node", "a", metadata={"labels": {"wakes": "its nominee"}}).run()

    assert (cluster.attempts["big"], cluster.held) == (2, [])


def test_a_refused_eviction_is_tried_again_after_a_backoff():
    cluster = Harness(node("a"), low("old", "4"), pod("big", "4", priority=10), hold=[Evict]).run()
    cluster.engine.failed(cluster.held.pop(), WriteError("forbidden", 403))

    assert not cluster.run().held
    assert len(cluster.at(2).held) == 1


def test_a_nomination_found_on_a_pod_is_taken_without_scoring():
    cluster = Harness(node("roomy", "64"), node("tight"), nominated("web", "4", "tight")).run()

    assert cluster.node_of("web") == "tight"


def test_room_is_held_for_another_schedulers_nominee():
    cluster = Harness(node("a"), nominated("theirs", "4", "a", schedulerName="other"), pod("ours", "1")).run()
    assert cluster.node_of("ours") is None

    assert cluster.patch("Pod", "theirs", status={"nominatedNodeName": None}).run().node_of("ours") == "a"


def test_a_nomination_is_cleared_when_its_node_can_no_longer_help():
    cluster = Harness(node("a"), low("old", "4"), pod("big", "4", priority=10)).run()
    cluster.patch("Node", "a", spec={"taints": [taint("broken")]}).run()

    assert cluster.nomination_of("big") is None


def test_the_late_echo_of_an_earlier_nomination_does_not_move_the_room():
    nodes, residents = (node("a"), node("b")), (low("on-a", "4"), low("on-b", "4", on="b", priority=1))
    cluster = Harness(*nodes, *residents, pod("big", "4", priority=10), hold=[ReportFailure]).run()
    cluster.patch("Node", "a", spec={"taints": [taint("broken")]}).run()
    cluster.perform(cluster.held[0])

    assert cluster.engine.cluster.nominated["default/big"].node_name == "b"


def test_a_budget_is_a_preference_and_already_disrupted_pods_are_free():
    guarded, other = low("db", "4", labels={"app": "db"}), low("job", "4", on="b", priority=5)
    urgent = pod("urgent", "4", priority=10)

    def choice(*objects):
        return Harness(node("a"), guarded, *objects).explain(urgent).remedy.nominate

    assert choice(budget("db", 0)) == "a"
    assert choice(budget("db", 0), node("b"), other) == "b"
    assert choice(budget("db", 1), node("b"), other) == "a"
    assert choice(budget("db", 0, disruptedPods={"db": "2030-01-01T00:00:00Z"}), node("b"), other) == "a"


def test_the_one_candidate_among_many_nodes_is_found_beyond_the_sample():
    nodes = [node(f"n{number}") for number in range(300)]
    small = [low(f"small-{number}", "1", on=f"n{number}") for number in range(300)]
    pinned = [low(f"pinned-{number}", "3", on=f"n{number}", priority=99) for number in range(299)]

    assert Harness(*nodes, *small, *pinned).explain(pod("urgent", "4", priority=10)).remedy.nominate == "n299"


def two_preemptors_of_one_victim():
    preemptors = pod("first", "2", priority=10), pod("second", "2", priority=10)
    return Harness(node("a"), low("old", "4", priority=1), *preemptors, hold=[Evict]).run()


def test_a_failed_eviction_does_not_unsay_another_of_the_same_victim():
    cluster = two_preemptors_of_one_victim()
    refused, carried_out = cluster.held
    cluster.delete("Pod", "first")
    cluster.engine.failed(refused, WriteError("refused", 403))
    cluster.engine.succeeded(carried_out)  # the watch has yet to show it
    cluster.add(low("cheaper", "4", on="b"), node("b")).run()

    assert cluster.attempts["second"] == 2
    assert (cluster.nomination_of("second"), cluster.held) == ("a", [refused, carried_out])


def test_a_pod_that_waits_for_another_pods_victim_preempts_again_when_that_eviction_fails_too():
    cluster = two_preemptors_of_one_victim()
    of_first, of_second = cluster.held
    cluster.delete("Pod", "first")
    cluster.engine.failed(of_second, WriteError("refused", 403))
    assert "terminating pod on the nominated node" in cluster.at(10).messages["second"]

    cluster.engine.failed(of_first, WriteError("refused", 403))

    assert [each.preemptor.metadata.name for each in cluster.at(20).held[2:]] == ["second"]
