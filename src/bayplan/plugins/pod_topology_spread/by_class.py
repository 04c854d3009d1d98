"""The filter and the score for a run of replicas, by classes of nodes. `skew` and `crowding` have them in full."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import add

import numpy as np

from bayplan.api.meta import HOSTNAME_LABEL
from bayplan.cluster.classes import ClassFilter, ClassScore, Crowd, Feasible, NoClassesError, NodeClass, Traits
from bayplan.framework import Cluster, Ints, PodInfo
from bayplan.plugins.pod_topology_spread.constraints import Constraint, is_on_every_node
from bayplan.plugins.pod_topology_spread.crowding import scores_of


def skew_filter(cluster: Cluster, pod: PodInfo, constraints: Sequence[Constraint], traits: Traits) -> ClassFilter:
    rules = []
    for constraint in constraints:
        crowd, domains = _in_domains(cluster, pod, constraint, traits), constraint.eligible_domains(cluster).tolist()
        lead = constraint.max_skew - constraint.matches_itself
        rules.append((crowd.trait, crowd.by_domain, domains if len(domains) >= constraint.min_domains else [], lead))

    def passing(classes: list[NodeClass]) -> list[NodeClass]:
        for trait, counts, domains, lead in rules:
            most = (min(map(counts.__getitem__, domains)) if domains else 0) + lead
            classes = [alike for alike in classes if (domain := alike.traits[trait]) and counts[domain] <= most]
        return classes

    return passing


def crowding_score(cluster: Cluster, pod: PodInfo, constraints: Sequence[Constraint], traits: Traits) -> ClassScore:
    crowds = []
    for constraint in constraints:
        may_be_missing = constraint.key != HOSTNAME_LABEL and not constraint.eligibility.keys
        if not is_on_every_node(cluster, constraint.key) and not (
            may_be_missing and cluster.topology(constraint.key).domain("") is None
        ):
            raise NoClassesError
        if constraint.key == HOSTNAME_LABEL:
            crowd = traits.on_nodes([(constraint.pods(cluster, pod), 1)], constraint.counts(pod))
        else:
            crowd = _in_domains(cluster, pod, constraint, traits)
        crowds.append((crowd.trait, crowd.by_domain, constraint.max_skew - 1))

    def score(feasible: Feasible) -> Ints | int:
        terms = [(feasible.traits[trait].tobytes(), tuple(counts), slack) for trait, counts, slack in crowds]
        return _scores(feasible.node_count, *terms)

    return score


@lru_cache(maxsize=2048)
def _scores(node_count: int, *terms: tuple[bytes, tuple[int, ...], int]) -> Ints | int:
    """Each term has the classes' traits, the pods in each domain (none for hosts), and maxSkew − 1.

    The first replicas of one workload spread just as those of the last did, so their scores are remembered.
    """
    crowdings = []
    for packed, counts, slack in terms:
        traits = np.frombuffer(packed, np.int64)
        if counts:
            weight = math.log(len(set(traits.tolist())) + 2)
            crowdings.append(np.array([0.0] + [count * weight + slack for count in counts[1:]]).take(traits))
        else:
            crowdings.append(traits * math.log(node_count + 2) + float(slack))
    return scores_of(reduce(add, crowdings))


def _in_domains(cluster: Cluster, pod: PodInfo, constraint: Constraint, traits: Traits) -> Crowd:
    pods, eligible = [(constraint.pods(cluster, pod), 1)], constraint.eligibility.by_row(cluster)
    return traits.in_domains(cluster.topology(constraint.key), pods, constraint.counts(pod), eligible)
