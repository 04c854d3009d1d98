"""What a pod requests, whether it fits, and how resources score."""

import pytest

from bayplan.api.kinds import from_dict
from bayplan.api.pod import Pod
from bayplan.api.resources import pod_requests
from bayplan.config.gates import FeatureGates
from bayplan.config.load import parse_configuration
from bayplan.engine.engine import Engine
from tests.support.harness import Harness
from tests.support.objects import configuration, container, node, pod

FIT, BALANCE = "NodeResourcesFit", "NodeResourcesBalancedAllocation"


def requests_of(document):
    parsed = from_dict(Pod, document)
    return pod_requests(parsed.spec, parsed.status)


def fit_config(**args):
    return configuration({"pluginConfig": [{"name": FIT, "args": args}]})


def resizing(actual, **status):
    return {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": actual}}}], **status}


def test_an_init_container_runs_beside_the_sidecars_listed_before_it():
    sidecar, setup = container("1", restartPolicy="Always"), container("3")

    assert requests_of(pod("p", "1", initContainers=[sidecar, setup])) == {"cpu": 4000}
    assert requests_of(pod("p", "1", initContainers=[setup, sidecar])) == {"cpu": 3000}


def test_pod_level_requests_replace_the_total_and_overhead_is_added():
    sized = pod("p", "1", "1Gi", resources={"requests": {"cpu": "2"}}, overhead={"cpu": "250m"})

    assert requests_of(sized) == {"cpu": 2250, "memory": 2**30}


def test_only_the_total_is_rounded_up():
    assert requests_of(pod("p", containers=[container(memory="500m"), container(memory="500m")])) == {"memory": 1}


def test_a_resize_counts_at_its_largest_unless_it_is_infeasible():
    infeasible = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]

    assert requests_of(pod("shrinking", "1", status=resizing("3"))) == {"cpu": 3000}
    assert requests_of(pod("growing", "3", status=resizing("1"))) == {"cpu": 3000}
    assert requests_of(pod("stuck", "3", status=resizing("1", conditions=infeasible))) == {"cpu": 1000}


def test_a_finished_resize_wakes_the_pod():
    cluster = Harness(node("a"), pod("old", "1", on="a", status=resizing("4")), pod("new", "2")).run()
    assert cluster.node_of("new") is None

    assert cluster.patch("Pod", "old", status=resizing("1")).run().node_of("new") == "a"


def test_a_deletion_that_frees_too_little_causes_no_attempt():
    residents = [pod(f"old-{number}", "1", on="a") for number in range(4)]
    cluster = Harness(node("a"), *residents, pod("big", "3")).run()
    cluster.delete("Pod", "old-0").run().delete("Pod", "old-1").run().add(node("small", "2")).run()
    assert cluster.attempts["big"] == 1

    assert cluster.delete("Pod", "old-2").run().node_of("big") == "a"


def test_hints_know_of_ignored_resources():
    needy = pod("needy", containers=[container("8", requests={"example.com/licence": "1"})])
    cluster = Harness(node("a"), needy, config=fit_config(ignoredResourceGroups=["example.com"])).run()

    assert cluster.add(node("b", "8")).run().node_of("needy") == "b"


def test_a_falling_shape_divides_toward_zero():
    shape = [{"utilization": 0, "score": 10}, {"utilization": 30, "score": 0}]
    strategy = {"type": "RequestedToCapacityRatio", "resources": [{"name": "cpu"}]}
    config = fit_config(scoringStrategy=strategy | {"requestedToCapacityRatio": {"shape": shape}})

    assert Harness(node("a", "10"), config=config).scores(pod("p", "1"), FIT) == {"a": 67}


@pytest.mark.parametrize("memory", ["100Ti", "1Ei"])
def test_huge_nodes_do_not_overflow(memory):
    config = fit_config(scoringStrategy={"type": "LeastAllocated", "resources": [{"name": "memory"}]})

    assert Harness(node("a", memory=memory), config=config).scores(pod("p", memory="1"), FIT) == {"a": 99}


def test_from_1_36_balance_scores_the_change():
    gates = FeatureGates(version=(1, 36))
    cluster = Harness(node("even", "10", "10Gi"), node("mended", "10", "10Gi"), node("worse", "10", "10Gi"))
    cluster.add(
        pod("memory", memory="4Gi", on="mended"), pod("cpu", "2", on="worse"), pod("half", memory="2Gi", on="even")
    )
    cluster.engine = Engine(parse_configuration(None, gates), gates)
    for obj in cluster.objects.values():
        cluster.engine.apply(obj)

    assert cluster.scores(pod("p", "4"), BALANCE) == {"even": 75, "mended": 85, "worse": 65}
