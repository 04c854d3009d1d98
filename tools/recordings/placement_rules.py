"""Random tolerations, affinities and spread constraints."""

from tests.support.objects import HOST, PREFERRED, REQUIRED, ZONE, expression
from tools.recordings.dice import APPS, NAMESPACES, ZONES
from tools.recordings.nodes import EFFECTS, TAINTS


def toleration(dice):
    key, value = dice.choice([*TAINTS, ("node.kubernetes.io/unschedulable", "")])
    form = dice.weighted(
        (5, {"key": key, "operator": "Exists"}), (5, {"key": key, "value": value}), (1, {"operator": "Exists"})
    )
    return form | dice.maybe(effect=dice.choice(EFFECTS))


def node_affinity(dice, chance_of_required):
    preferred = [{"weight": dice.randint(1, 100), "preference": _node_term(dice)} for _ in dice.few(3)]
    required = {"nodeSelectorTerms": [_node_term(dice) for _ in dice.few()]}
    return dice.maybe(chance_of_required, **{REQUIRED: required}) | dice.maybe(0.7, **{PREFERRED: preferred})


def pod_affinity(dice):
    """The form of both `podAffinity` and `podAntiAffinity`."""
    required = dice.maybe(0.4, **{REQUIRED: [_pod_term(dice) for _ in dice.few()]})
    preferred = [{"weight": dice.randint(1, 100), "podAffinityTerm": _pod_term(dice)} for _ in dice.few()]
    return required | dice.maybe(0.7, **{PREFERRED: preferred})


def spread_constraints(dice, app):
    kinds = [(key, when) for key in (HOST, ZONE, "disk") for when in ("DoNotSchedule", "ScheduleAnyway")]
    return [_spread_constraint(dice, app, key, when) for key, when in dice.some(kinds, 3)]


def _node_term(dice):
    expressions = [
        expression(ZONE, dice.choice(["In", "NotIn"]), *dice.some(ZONES)),
        expression("disk", dice.choice(["Exists", "DoesNotExist"])),
        expression(dice.choice(["cores", "cores", "disk"]), dice.choice(["Gt", "Lt"]), "8"),
    ]
    field = expression("metadata.name", dice.choice(["In", "In", "NotIn"]), dice.choice([*dice.node_names, "gone"]))
    return dice.weighted((16, {"matchExpressions": dice.some(expressions)}), (3, {"matchFields": [field]}), (1, {}))


def _selector(dice, app):
    by_expression = expression("app", dice.choice(["In", "In", "NotIn"]), *dice.some(APPS))
    return dice.weighted(
        (14, {"labelSelector": {"matchLabels": {"app": app}}}),
        (4, {"labelSelector": {"matchExpressions": [by_expression]}}),
        (1, {"labelSelector": {}}),
        (1, {}),
    )


def _pod_term(dice):
    term = {"topologyKey": dice.choice([HOST, HOST, ZONE, "disk"]), **_selector(dice, dice.choice(APPS))}
    namespaces, selector = dice.some(NAMESPACES), dice.choice([{}, {"matchLabels": {"team": "shop"}}])
    term |= dice.maybe(0.2, namespaces=namespaces, namespaceSelector=selector)
    if "labelSelector" in term and dice.chance(0.2):
        term[dice.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["rev"]
    return term


def _spread_constraint(dice, app, key, when):
    constraint = {"maxSkew": dice.choice([1, 1, 2]), "topologyKey": key, "whenUnsatisfiable": when}
    constraint |= _selector(dice, dice.choice([app, app, *APPS]))
    policies = ["Honor", "Ignore"]
    constraint |= dice.maybe(0.4, nodeAffinityPolicy=dice.choice(policies), nodeTaintsPolicy=dice.choice(policies))
    constraint |= dice.maybe(0.25 if when == "DoNotSchedule" else 0, minDomains=dice.randint(2, 5))
    return constraint | dice.maybe(0.25 if "labelSelector" in constraint else 0, matchLabelKeys=["rev"])
