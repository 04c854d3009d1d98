"""Whatever has happened to the cluster, kept answers equal those of an engine that has just started."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from bayplan.api.kinds import from_dict
from bayplan.api.pod import Pod
from bayplan.cluster.validation import validate
from bayplan.engine.filtering import Filtering
from bayplan.engine.scoring import Scoring
from bayplan.framework import PodInfo
from tests.engine.worlds import World
from tests.support.harness import Harness

SEEDS = st.integers(0, 2**32)


def usual_path(harness, pod):
    """The feasible nodes with how far each is behind the best, as a real attempt finds them."""
    engine = harness.engine
    # The shape is never released, so its counts are kept up from here on.
    info = PodInfo(pod, engine.cluster.shapes.acquire(pod), pod.key)
    filtering = Filtering(engine.cluster, engine.profile_of(pod), info)
    filtering.pre_filter()
    feasible = filtering.feasible() if engine.cluster.nodes else None
    if not feasible:
        return {}
    return behind_the_best(feasible.names, Scoring(filtering, feasible).ranking())


def from_scratch(harness, pod):
    """The same, by asking every plugin about every node."""
    explanation = harness.engine.explain(pod)
    blocked = {name for _, each in explanation.blockers for name in explanation.nodes.where(each.nodes).names}
    assert set(explanation.nodes.names) - blocked == set(explanation.feasible.names)
    return behind_the_best(explanation.feasible.names, explanation.totals) if explanation.feasible else {}


def behind_the_best(names, totals):
    return (
        dict.fromkeys(names, 0) if totals is None else dict(zip(names, (totals.max() - totals).tolist(), strict=True))
    )


class ChangingCluster(RuleBasedStateMachine):
    @initialize(seed=SEEDS)
    def start(self, seed):
        self.world = World(seed, priorities=(0, 0, 5))
        self.harness = Harness(*map(self.world.node, "abc"), config=self.world.config())
        self.probes = [from_dict(Pod, self.world.pod()) for _ in range(4)]

    @rule(seed=SEEDS, count=st.integers(1, 3))
    def change(self, seed, count):
        self.world.seed(seed)
        for _ in range(count):
            self.world.change(self.harness)

    @rule()
    def schedule(self):
        self.harness.run()

    @invariant()
    def kept_answers_are_fresh(self):
        validate(self.harness.engine.cluster)
        fresh = self.harness.afresh()
        for probe in self.probes:
            assert usual_path(self.harness, probe) == from_scratch(fresh, probe)


TestChangingCluster = ChangingCluster.TestCase
TestChangingCluster.settings = settings(max_examples=30, stateful_step_count=30)


def test_nothing_is_left_once_everything_is_deleted():
    world = World(1, priorities=(0, 5))
    harness = Harness(config=world.config())
    for _ in range(400):
        world.change(harness)
        harness.run()
    cluster = harness.engine.cluster
    assert cluster.shapes and cluster.matching_pods.by_query

    for kind, key in list(harness.objects):
        harness.delete(kind, key)

    assert not (cluster.shapes or cluster.matching_pods.by_query or cluster.node_table.by_name)
    assert not (cluster.node_table.labels or harness.engine.queue.pods or harness.engine.queue.is_listening)
