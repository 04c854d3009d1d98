"""`explain` against what kube-scheduler 1.34.3 decided on seeded random clusters.

Each file is a family of cases. A case is a configuration, a cluster, and pending pods that were each
scheduled alone, with the feasible nodes, scores, message and victims that the real scheduler gave.
"""

import gzip
import json
import re
from pathlib import Path

import pytest

import bayplan

FILLER = re.compile(r"no new claims to deallocate, |still not schedulable, |(?<=\.) not found$")
FAMILIES = sorted(Path(__file__).parent.glob("*.jsonl.gz"))


def without_filler(message):
    return FILLER.sub("", message)


def as_recorded(explained):
    feasible = {node.name: node for node in explained.nodes if node.feasible}
    answer = {"feasible": sorted(feasible)}
    if len(feasible) > 1:
        answer["scores"] = {name: {k: v for k, v in node.scores.items() if v} for name, node in feasible.items()}
    if not feasible:
        answer["message"] = explained.message
    if preemption := explained.preemption:
        answer["preemption"] = {"node": preemption.node, "victims": sorted(preemption.victims)}
    return answer


@pytest.mark.parametrize("family", FAMILIES, ids=lambda path: path.name.partition(".")[0])
def test_explain_decides_as_kube_scheduler_did(family):
    cases = [json.loads(line) for line in gzip.decompress(family.read_bytes()).splitlines()]
    assert cases
    for case in cases:
        objects = {"apiVersion": "v1", "kind": "List", "items": [*case["objects"], *case["probes"]]}
        cluster = bayplan.load(objects, config=case["config"], feature_gates=case["featureGates"])
        explained = {each.pod: each for each in cluster.explain().pods}
        for key, expected in case["answers"].items():
            if "message" in expected:
                expected["message"] = without_filler(expected["message"])
            assert as_recorded(explained[key]) == expected, f"{case['name']} {key}"
            assert all(node.feasible != bool(node.blockers) for node in explained[key].nodes)
