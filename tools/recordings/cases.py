"""A whole case: a configuration, a cluster as a user would write it by hand, and a few pending probes."""

from tests.support.objects import configuration, obj
from tools.recordings import devices, pods, preemption, storage
from tools.recordings.dice import NAMESPACES, Dice
from tools.recordings.nodes import node
from tools.recordings.profiles import profile

_PROBES = 8


def generate(family, seed):
    dice = Dice(family, seed)
    objects, probes = _full_cluster(dice) if dice.uses("victims") else _varied_cluster(dice)
    gates = {"StorageCapacityScoring": True} if dice.uses("storage-scoring") else {}
    config = configuration(profile(dice))
    return {"name": f"{family}-{seed}", "config": config, "featureGates": gates, "objects": objects, "probes": probes}


def _full_cluster(dice):
    fixtures = _fixtures(dice)
    objects, probes = preemption.full_cluster(dice)
    return fixtures + objects, probes


def _varied_cluster(dice):
    nodes, claims = [node(dice, name) for name in dice.node_names], []
    pods_per_node = dice.randint(3, 5) if dice.uses("preemption") else dice.randint(1, 3)
    residents = [pods.resident(dice, number, claims) for number in range(pods_per_node * len(nodes))]
    probes = [pods.pod(dice, f"probe-{number}", claims, is_probe=True) for number in range(_PROBES)]
    objects = _fixtures(dice) + nodes + claims + residents
    return objects + (preemption.nominee_and_victim(dice) if dice.uses("preemption", 0.5) else []), probes


def _fixtures(dice):
    """What the pods refer to."""
    found = [obj("v1", "Namespace", name, labels={"team": name}) for name in NAMESPACES[1:]]
    if dice.uses("resources"):
        overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
        found.append(obj("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead))
    if dice.uses("spread"):
        found += _sources_of_default_spreading()
    for feature, module in (("preemption", preemption), ("storage", storage), ("devices", devices)):
        if dice.uses(feature):
            found += module.fixtures(dice)
    return found


def _sources_of_default_spreading():
    service = obj("v1", "Service", "web", "default", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
    template = {"metadata": {"labels": {"app": "api"}}, "spec": {"containers": [{"name": "main", "image": "api"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "api"}}, "template": template}
    return [service, obj("apps/v1", "ReplicaSet", "api", "default", spec=spec)]
