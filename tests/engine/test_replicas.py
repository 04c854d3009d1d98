"""Runs of replicas, and binding at once, place every pod where one ordinary attempt after another would."""

import os
import random

import numpy as np
import pytest
from msgspec.structs import replace

import bayplan
from bayplan.cluster.classes import NodeClasses, Traits, nth_row
from bayplan.engine import replicas
from bayplan.engine.engine import Engine
from bayplan.framework import Depends, NodeCounts, Plugin, Unschedulable
from bayplan.questions import runs
from tests.support.harness import Harness
from tests.support.objects import (
    HOST,
    PREFERRED,
    REQUIRED,
    ZONE,
    configuration,
    container,
    expression,
    node,
    obj,
    pod,
    priority_class,
    spread,
    taint,
    term,
    tolerate,
    workload,
)

APPS = ("web", "api", "db", "job")
RACK = "rack"
SEEDS = range(int(os.environ.get("BAYPLAN_SEEDS", 40)))


class Dice(random.Random):
    def sometimes(self, value, chance=0.25):
        return value if self.random() < chance else type(value)()

    def node(self, number, zones, racks):
        labels = {
            key: value for key, value in {ZONE: self.choice(zones), RACK: self.choice(racks)}.items() if value != 0
        }
        taints = self.sometimes([taint("special", self.choice(["NoSchedule", "PreferNoSchedule"]))], 0.15)
        images = self.sometimes([{"names": ["large:1"], "sizeBytes": 2**30}])
        return node(f"node-{number}", self.choice("248"), labels=labels, taints=taints, images=images)

    def term(self, app):
        return term(self.choice([app, app, self.choice(APPS)]), self.choice([HOST, HOST, ZONE, RACK]))

    def spread(self, app, key):
        when = self.choice(["ScheduleAnyway", "ScheduleAnyway", "DoNotSchedule"])
        fields = self.sometimes({"nodeTaintsPolicy": "Honor"}) | self.sometimes({"nodeAffinityPolicy": "Ignore"})
        fields |= self.sometimes({"labelSelector": {}}, 0.1)
        fields |= self.sometimes({"minDomains": 3} if when == "DoNotSchedule" else {})
        return spread(self.choice([app, app, app, self.choice(APPS)]), key, self.randint(1, 4), when, **fields)

    def wishes(self, app):
        terms = self.choices([self.term(app), self.term(app)], k=self.randint(1, 2))
        return {PREFERRED: [{"weight": self.choice([1, 7, 100]), "podAffinityTerm": wish} for wish in terms]}

    def spec(self, app):
        keys = self.sample([HOST, ZONE, RACK], self.randint(1, 3))
        in_a = {"matchExpressions": [expression(ZONE, "In", "a")]}
        affinity = {
            "podAffinity": self.sometimes(self.wishes(app)) | self.sometimes({REQUIRED: [self.term(app)]}, 0.05),
            "podAntiAffinity": self.sometimes(self.wishes(app)) | self.sometimes({REQUIRED: [self.term(app)]}),
            "nodeAffinity": self.sometimes({PREFERRED: [{"weight": 5, "preference": in_a}]}),
        }
        ports = self.sometimes([{"containerPort": 80, "hostPort": 80}], 0.1)
        image = self.choice(["small:1", "large:1"])
        return {
            "containers": [container(f"{self.randint(0, 9)}00m", "500Mi", image=image, ports=ports)],
            "affinity": affinity,
            "topologySpreadConstraints": self.sometimes([self.spread(app, key) for key in keys], 0.5),
            "nodeSelector": self.sometimes({RACK: "r0"}, 0.1),
            "tolerations": self.sometimes([tolerate("special")]),
            **self.sometimes({"priorityClassName": "urgent"}, 0.1),
        }

    def cluster(self):
        """Apps that overfill a few zones of uneven nodes. In `zones` and `racks`, 0 is a node without the label."""
        zones = self.choice([["a", "b", "c"], ["a", "b", "c"], ["a"], [0], ["a", "b", 0], ["a", "", 0]])
        racks = [f"r{number}" for number in range(self.choice([1, 4, 20]))]
        nodes = [self.node(number, zones, racks) for number in range(self.randint(1, 40))]
        homes = [made["metadata"]["name"] for made in nodes] + ["gone"]
        objects = [*nodes, priority_class("urgent", 10)]
        for app in APPS:
            spec, labels = self.spec(app), {"app": app}
            residents = range(self.choice([0, 3, 12]))
            objects += [pod(f"{app}-{i}", on=self.choice(homes), labels=labels, **spec) for i in residents]
            if app == "job":
                objects += [pod(f"new-{i}", labels=labels, **spec) for i in range(self.randint(5, 40))]
            else:
                objects.append(workload("Deployment", app, self.randint(5, 40), **spec))
        return {"apiVersion": "v1", "kind": "List", "items": objects}

    def configuration(self):
        fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
        affinity = {"name": "InterPodAffinity", "args": {"ignorePreferredTermsOfExistingPods": True}}
        plugin = self.choice(["PodTopologySpread", "InterPodAffinity", "TaintToleration", "NodeAffinity"])
        plugins = self.sometimes({self.choice(["filter", "score"]): {"disabled": [{"name": plugin}]}})
        return configuration({"plugins": plugins, "pluginConfig": self.sometimes([fit]) + self.sometimes([affinity])})


@pytest.fixture(autouse=True)
def ask_only_once(monkeypatch):
    monkeypatch.setattr(runs, "_SMALL", 0)


@pytest.fixture
def chosen_in_runs(monkeypatch):
    nodes, choose = [], replicas.Run.choose
    monkeypatch.setattr(replicas.Run, "choose", lambda *arguments: nodes.append(choose(*arguments)) or nodes[-1])
    return nodes


def make_attempts_only(monkeypatch):
    step = Engine.step
    monkeypatch.setattr(Engine, "step", lambda engine, bind=None: step(engine))


def outcome(objects, **options):
    """With a node that goes and comes back, so that rows have gaps and waiting pods are woken."""
    first = objects["items"][0]
    timeline = [{"at": "1m", "delete": {"kind": "Node", "metadata": {"name": "node-0"}}}, {"at": "10m", "apply": first}]
    result = bayplan.load(objects, **options).simulate(timeline=timeline)
    return result.pods, result.preempted, result.nodes


def test_runs_change_no_placement(chosen_in_runs, monkeypatch):
    cases = [(dice.cluster(), dice.configuration(), seed) for seed in SEEDS for dice in [Dice(seed)]]
    quick = [outcome(objects, config=config, seed=seed) for objects, config, seed in cases]
    assert sum(map(bool, chosen_in_runs)) > 20 * len(SEEDS)

    make_attempts_only(monkeypatch)
    for (objects, config, seed), expected in zip(cases, quick, strict=True):
        assert outcome(objects, config=config, seed=seed) == expected, seed


def place_with_interruptions(seed, *, in_runs):
    """One pod at a time, while other things happen to the cluster."""
    dice = Dice(seed)
    nodes = [dice.node(number, ["a", "b", "c"], ["r0", "r1"]) for number in range(12)]
    web, avoiding_web = {"app": "web"}, {"podAntiAffinity": {REQUIRED: [term("web")]}}
    spec = dice.choice([{}, {"affinity": avoiding_web}, {"affinity": {"podAffinity": dice.wishes("web")}}])
    cluster = Harness(*nodes, *(pod(f"web-{i}", "100m", "100Mi", labels=web, **spec) for i in range(60)))

    def bind(waiting, name):
        cluster.objects["Pod", waiting.key] = bound = replace(waiting, spec=replace(waiting.spec, node_name=name))
        return bound

    for turn in range(60):
        somewhere, roll = f"node-{dice.randrange(12)}", dice.random()
        if roll < 0.04:
            cluster.add(pod(f"bound-{turn}", "1", on=somewhere, labels=web))
        elif roll < 0.08:
            cluster.add(obj("v1", "Service", f"web-{turn}", "default", spec={"selector": web}))
        elif roll < 0.1:
            cluster.add(pod(f"held-{turn}", "8", schedulerName="other", status={"nominatedNodeName": somewhere}))
        cluster.engine.step(bind if in_runs else None)
        while cluster.engine.actions:
            cluster.perform(cluster.engine.actions.popleft())
    return [placed.spec.node_name for placed in cluster.pods()]


@pytest.mark.parametrize("seed", range(20))
def test_a_run_ends_when_anything_else_happens(seed, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr("bayplan.cluster.classes._MAX_CLASSES", 3)
    assert place_with_interruptions(seed, in_runs=True) == place_with_interruptions(seed, in_runs=False)


@pytest.mark.parametrize("seed", range(20))
def test_classes_know_their_best_rows_whatever_the_scores_do(seed):
    dice, count = random.Random(seed), 30
    traits = Traits(Harness(*(node(f"node-{number}") for number in range(count))).engine.cluster.nodes)
    pods, scores = ([dice.randrange(4) for _ in range(count)] for _ in range(2))
    crowd = traits.on_nodes([(NodeCounts(dict(enumerate(pods))), 1)], step=1)
    classes = NodeClasses(traits, np.array(scores))
    for _ in range(60):
        bonus = [dice.randrange(3) for _ in range(max(pods) + 1)]
        totals = [score + bonus[held] for score, held in zip(scores, pods, strict=True)]
        best = [row for row, total in enumerate(totals) if total == max(totals)]
        feasible, some = classes.feasible(classes.all), classes.feasible(classes.all[1::2])
        assert feasible.node_count == count
        assert crowd.around_feasible(some).tolist() == crowd.around(classes.all[1::2])
        bonuses = [bonus[held] for held in crowd.around_feasible(feasible)]
        assert classes.best_rows(classes.all, bonuses) == sum(1 << row for row in best)
        row = dice.choice(best)
        pods[row], scores[row] = pods[row] + 1, dice.randrange(4)
        classes.note_placement(row, scores[row])


class FewPods(Plugin):
    name = "FewPods"
    depends_on = Depends.NODE_AND_ITS_PODS

    def filter_node(self, pod, node):
        return len(node.pods) < 4

    def score_node(self, pod, node):
        return 30 * (len(node.pods) % 3)


class ShortNames(Plugin):
    name = "ShortNames"
    depends_on = Depends.NODE

    def score_node(self, pod, node):
        return 100 - 10 * len(node.name)


class SameEverywhere(ShortNames):
    name = "SameEverywhere"

    def score_node(self, pod, node):
        return 50


class OnlyEvenPods(FewPods):
    name = "OnlyEvenPods"

    def pre_filter(self, pod):
        return Unschedulable("odd") if int(pod.name[-1]) % 2 else None


@pytest.mark.parametrize("plugin", [FewPods, ShortNames, SameEverywhere, OnlyEvenPods])
def test_a_users_plugin_joins_a_run_only_if_its_answers_are_cached(plugin, chosen_in_runs, monkeypatch):
    objects = [node(f"node-{number}") for number in range(12)] + [pod(f"new-{i}", "100m") for i in range(60)]
    cluster = {"apiVersion": "v1", "kind": "List", "items": objects}
    config = configuration({"plugins": {"multiPoint": {"enabled": [{"name": plugin.name}]}}})
    quick = outcome(cluster, plugins=[plugin], config=config)
    assert any(chosen_in_runs) == (plugin is not OnlyEvenPods)

    make_attempts_only(monkeypatch)
    assert outcome(cluster, plugins=[plugin], config=config) == quick


@pytest.mark.parametrize("rows", [[0], [1], [0, 1], [7, 8], [3, 64, 65, 4095, 4096, 5000], list(range(70))])
def test_rows_are_counted_from_the_lowest(rows):
    bits = sum(1 << row for row in rows)
    assert [nth_row(bits, n) for n in range(len(rows))] == rows
