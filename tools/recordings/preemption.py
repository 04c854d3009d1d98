"""What the cases of preemption need: priorities, budgets, a nominated pod, and clusters that are full."""

from tests.support.harness import PREEMPTED
from tests.support.objects import HOST, container, obj, priority_class
from tools.recordings.dice import APPS
from tools.recordings.pods import FAR_FUTURE

_PRIORITIES = {"low": -5, "normal": 100, "high": 1000, "urgent": 100000}
_CORES = 8


def fixtures(dice):
    classes = [priority_class(name, value) for name, value in _PRIORITIES.items()]
    polite = priority_class("polite", 5000, preemptionPolicy="Never")
    return [*classes, polite, *[_budget(dice, app) for app in dice.some(APPS, 3)]]


def nominee_and_victim(dice):
    """A pod that has preempted, and is waiting for its victim to go."""
    node = dice.choice(dice.node_names)
    ports = [{"containerPort": 7000, "hostPort": 7000}]
    spec = {
        "nodeName": node,
        "priorityClassName": "low",
        "containers": [{"name": "main", "image": "old", "ports": ports}],
    }
    status = {"phase": "Running", "startTime": "2025-01-01T01:00:00Z", "conditions": [PREEMPTED]}
    victim = obj("v1", "Pod", "victim", "default", spec=spec, status=status)
    victim["metadata"]["deletionTimestamp"] = FAR_FUTURE
    spec = {"priorityClassName": "high", "nodeSelector": {HOST: node}, "tolerations": [{"operator": "Exists"}]}
    spec["containers"] = [{"name": "main", "image": "new", "ports": ports, "resources": {"requests": {"cpu": "1"}}}]
    return [
        victim,
        obj("v1", "Pod", "nominee", "default", {"app": "db"}, spec=spec, status={"nominatedNodeName": node}),
    ]


def full_cluster(dice):
    """The objects and the probes. Every probe preempts, so the choice of victims and of node decides."""
    status = {"capacity": {"cpu": str(_CORES), "memory": "16Gi", "pods": "110"}}
    objects = [obj("v1", "Node", name, labels={HOST: name}, status=status) for name in dice.node_names]
    # No two pods started together, since kube-scheduler breaks such ties at random.
    minutes = iter(dice.sample(range(24 * 60), _CORES * len(dice.node_names)))
    for name in dice.node_names:
        objects += _filling(dice, name, minutes)
    sizes = range(1, _CORES + 1)
    return objects, [_sized(dice, f"probe-{cpu}", cpu, dice.choice(["high", "urgent", "urgent"])) for cpu in sizes]


def _budget(dice, app):
    status = {"disruptionsAllowed": dice.randint(0, 2), "currentHealthy": 3, "desiredHealthy": 1, "expectedPods": 3}
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}
    return obj("policy/v1", "PodDisruptionBudget", app, "default", spec=spec, status=status)


def _filling(dice, node, minutes):
    free = _CORES
    while free:
        cpu = min(free, dice.choice([1, 1, 2, 3]))
        pod = _sized(dice, f"{node}-{free}", cpu, dice.choice(["low", "normal", "normal", "high"]))
        pod["spec"]["nodeName"] = node
        hour, minute = divmod(next(minutes), 60)
        yield pod | {"status": {"phase": "Running", "startTime": f"2025-01-01T{hour:02}:{minute:02}:00Z"}}
        free -= cpu


def _sized(dice, name, cpu, priority):
    spec = {"priorityClassName": priority, "containers": [container(str(cpu))]}
    return obj("v1", "Pod", name, "default", {"app": dice.choice(APPS)}, spec=spec)
