import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayplan.api.errors import InputError
from bayplan.offline.timeline import read_timeline
from tests.offline.clusters import named, simulated
from tests.support.objects import deployment, node, pod

CLUSTER = [node("a"), pod("web-1", on="a"), pod("waiting", "9"), deployment("api", 1)]
DELETE = {"delete": named("Pod", "web-1")}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"at": "soon", **DELETE}, "at: 'soon' is not a duration"),
        ({"at": "-1s", **DELETE}, "at: '-1s' is negative"),
        (DELETE, "at: is missing"),
        ({"at": "1s"}, "needs exactly one of apply, patch and delete"),
        ({"at": "1s", "aply": node("b")}, "'aply' is not a key of a step; did you mean apply?"),
        ({"at": "1s", "gracePeriodSeconds": "long", **DELETE}, "gracePeriodSeconds: 'long' is not a duration"),
        (
            {"at": "1s", "delete": named("Pod", "web-2")},
            "there is no Pod default/web-2 at 1s; did you mean default/web-1?",
        ),
        (
            {"at": "1s", "patch": named("node", "a")},
            "patch: 'node' is not a kind that bayplan reads; did you mean Node?",
        ),
        ({"at": "1s", "patch": {"kind": "Node"}}, "patch: metadata: needs the Node's name"),
        (
            {"at": "1s", "patch": named("Node", "a", status={"allocatable": {"cpu": "lots"}})},
            "Node a: status.allocatable",
        ),
        ({"at": "1s", "apply": pod("x", "lots")}, "Pod default/x: spec.containers[0]"),
        ({"at": "1s", "apply": deployment("x", 2_000_000_000)}, "Deployment default/x: spec.replicas"),
    ],
)
def test_a_bad_step_is_named(step, message):
    with pytest.raises(InputError) as raised:
        simulated(*CLUSTER, steps=[{"at": 0, "apply": node("c")}, step])

    assert str(raised.value).startswith(f"events.yaml: step 2: {message}")


def test_steps_are_played_in_the_order_of_their_times(tmp_path):
    (path := tmp_path / "events.yaml").write_text(
        "- {at: 1m30s, delete: {kind: Node, metadata: {name: a}}}\n- {at: 20, delete: {kind: Pod, metadata: {name: x}}}"
    )

    steps = read_timeline(path, namespace="shop").steps

    assert [(step.at, str(step.change.target)) for step in steps] == [(20, "Pod shop/x"), (90, "Node a")]


WORDS = st.sampled_from(
    [
        "kind",
        "metadata",
        "name",
        "namespace",
        "uid",
        "labels",
        "annotations",
        "spec",
        "status",
        "replicas",
        "nodeName",
        "template",
        "capacity",
        "cpu",
        "phase",
        "Failed",
        "startTime",
        "a",
        "1s",
        "",
        "bayplan/run-for",
        "bayplan/replicas",
    ]
)
SCALARS = st.none() | st.booleans() | st.integers(-2, 3) | st.floats() | WORDS
JUNK = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3), max_leaves=6
)
TARGETS = st.sampled_from(
    [named("Pod", "web-1"), named("Pod", "waiting"), named("Node", "a"), named("Deployment", "api")]
)
PARTS = st.dictionaries(st.sampled_from(["spec", "status"]), st.dictionaries(WORDS, JUNK, max_size=2))
BODIES = st.builds(dict.__or__, TARGETS, PARTS) | st.sampled_from(CLUSTER) | JUNK
STEPS = st.builds(
    lambda at, verb, body, grace: {"at": at, verb: body, "gracePeriodSeconds": grace},
    st.just("1s") | st.integers(0, 9) | SCALARS,
    st.sampled_from(["apply", "patch", "delete"]),
    BODIES,
    st.none() | st.integers(0, 9) | SCALARS,
)


@settings(max_examples=300)
@given(st.lists(STEPS | JUNK, max_size=3))
def test_any_timeline_is_played_or_refused_with_its_step_named(steps):
    try:
        result = simulated(*CLUSTER, steps=steps)
    except InputError as error:
        assert str(error).startswith("events.yaml: step ")
    else:
        assert all(each.node or each.message for each in result.pods)
