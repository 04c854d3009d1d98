"""Profiles, disabled extension points, sampling and ties."""

from tests.support.harness import Harness
from tests.support.objects import configuration, node, pod

MOST_ALLOCATED = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}


def without(point, name):
    return configuration({"plugins": {point: {"disabled": [{"name": name}]}}})


def test_each_pod_is_scored_by_its_own_profile():
    config = configuration(
        {"schedulerName": "default-scheduler"}, {"schedulerName": "packer", "pluginConfig": [MOST_ALLOCATED]}
    )
    cluster = Harness(node("busy"), node("idle"), pod("old", "2", "8Gi", on="busy"), config=config)
    cluster.add(pod("packed", "1", "4Gi", schedulerName="packer"), pod("spread", "1", "4Gi")).run()

    assert (cluster.node_of("packed"), cluster.node_of("spread")) == ("busy", "idle")


def test_disabling_a_needed_pre_filter_makes_every_attempt_an_error():
    cluster = Harness(node("a"), pod("web"), config=without("preFilter", "NodeResourcesFit")).run()

    assert cluster.messages["web"].startswith('running "NodeResourcesFit" filter plugin: reading "PreFilterNodeResou')


def test_node_affinity_can_do_without_its_pre_filter():
    nodes = node("a"), node("b", labels={"disk": "ssd"})
    cluster = Harness(*nodes, pod("web", nodeSelector={"disk": "ssd"}), config=without("preFilter", "NodeAffinity"))

    assert cluster.run().node_of("web") == "b"


def test_with_no_nodes_the_pod_is_retried_by_the_clock():
    cluster = Harness(pod("web")).run()
    assert cluster.messages["web"] == "no nodes available to schedule pods"

    assert cluster.add(node("a")).at(2).node_of("web") == "a"


def test_every_node_is_scored_unless_a_percentage_is_set():
    nodes = [node(f"n{number}", "64" if number == 250 else "4") for number in range(300)]
    pods = [pod(f"pod-{number}", "2", "4Gi") for number in range(3)]

    assert Harness(*nodes, pods[0]).run().node_of("pod-0") == "n250"
    sampled = Harness(*nodes, *pods, config=configuration(percentageOfNodesToScore=10)).run()
    assert [int(sampled.node_of(f"pod-{number}")[1:]) // 100 for number in range(3)] == [0, 1, 2]


def test_ties_are_broken_by_the_seed():
    def choice(seed):
        return Harness(*map(node, "abcd"), pod("web"), seed=seed).run().node_of("web")

    assert {choice(seed) for seed in range(30)} == set("abcd")
    assert len({choice(7) for _ in range(5)}) == 1
