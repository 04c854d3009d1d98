"""The score of the ScheduleAnyway constraints: the fewer matching pods a node's domains have, the better."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from bayplan.api.meta import HOSTNAME_LABEL
from bayplan.framework import MAX_SCORE, Cluster, Floats, Ints, Nodes, PodInfo
from bayplan.plugins.pod_topology_spread.constraints import Constraint, is_on_every_node
from bayplan.plugins.scoring import extremes, rounded

# With more domains than this, too few nodes are alike for classes to be worth it.
_MAX_DOMAINS = 16


Scorer: TypeAlias = Callable[[PodInfo, Nodes], Ints | int]


def scorer(cluster: Cluster, pod: PodInfo, constraints: Sequence[Constraint]) -> Scorer:
    """It serves every pod of this shape, until a node changes."""
    if len(constraints) == 2:
        by_host, by_zone = constraints if constraints[0].key == HOSTNAME_LABEL else reversed(constraints)
        if _fall_into_classes(cluster, by_host.key, by_zone.key):
            return _Classes(cluster, pod, by_host, by_zone).scores
    return partial(_node_by_node, cluster, constraints)


def _node_by_node(cluster: Cluster, constraints: Sequence[Constraint], pod: PodInfo, nodes: Nodes) -> Ints | int:
    """A node that lacks one of the keys scores 0 and is otherwise ignored, except under the System defaults."""
    keys = [key for key in constraints[0].eligibility.keys if not is_on_every_node(cluster, key)]
    if not keys:
        return _scores(cluster, pod, nodes, constraints)
    has_keys = np.logical_and.reduce([nodes.domains(key) > 0 for key in keys])
    scores = np.zeros(len(nodes), np.int64)
    if has_keys.any():
        scores[has_keys] = _scores(cluster, pod, nodes.where(has_keys), constraints)
    return scores


def _scores(cluster: Cluster, pod: PodInfo, nodes: Nodes, constraints: Sequence[Constraint]) -> Ints | int:
    crowding = _crowding(cluster, pod, nodes, constraints[0])
    for constraint in constraints[1:]:
        crowding += _crowding(cluster, pod, nodes, constraint)
    return scores_of(crowding)


def scores_of(crowding: Floats) -> Ints | int:
    """From the sum over all the constraints."""
    raw = rounded(crowding)
    least, most = extremes(raw)
    if most == least:
        return MAX_SCORE
    if most > len(raw):
        return MAX_SCORE * (most + least - raw) // most
    # Dividing is slow, and there are far fewer raw scores than nodes.
    scores: Ints = (MAX_SCORE * (most + least - np.arange(most + 1)) // most).take(raw)
    return scores


def _crowding(cluster: Cluster, pod: PodInfo, nodes: Nodes, constraint: Constraint) -> Floats:
    """count × ln(size + 2) + (maxSkew − 1), and 0 for a node without the key."""
    pods, slack = constraint.pods(cluster, pod), constraint.max_skew - 1
    if constraint.key == HOSTNAME_LABEL:
        crowding = nodes.count(pods) * math.log(len(nodes) + 2) + slack
        return crowding if is_on_every_node(cluster, HOSTNAME_LABEL) else crowding * (nodes.domains(HOSTNAME_LABEL) > 0)
    topology, domains = cluster.topology(constraint.key), nodes.domains(constraint.key)
    eligible = constraint.eligibility.by_row(cluster)
    counts = pods.by_domain(topology, eligible)
    occupied = np.zeros(topology.size, np.bool_)
    occupied[domains] = True
    if blank := topology.domain(""):
        # Upstream reads a missing label as the empty value.
        counts[blank] += pods.counts[eligible[pods.rows] & (topology.domains[pods.rows] == 0)].sum()
        occupied[0] &= ~occupied[blank]
    by_domain = counts * math.log(np.count_nonzero(occupied) + 2) + slack
    by_domain[0] = 0
    return by_domain.take(domains)


# The usual case, and that of the default constraints: over hosts, and over a few zones.


def _fall_into_classes(cluster: Cluster, host_key: str, zone_key: str) -> bool:
    return (
        host_key == HOSTNAME_LABEL != zone_key
        and cluster.topology(zone_key).size <= _MAX_DOMAINS
        and is_on_every_node(cluster, zone_key)
        and is_on_every_node(cluster, host_key)
    )


class _Classes:
    """The same scores, worked out once for all the nodes of a zone that have equally many matching pods.

    Such a class is numbered pods × `_MAX_DOMAINS` + zone.
    """

    def __init__(self, cluster: Cluster, pod: PodInfo, by_host: Constraint, by_zone: Constraint) -> None:
        self._cluster, self._zones, self._eligibility = cluster, cluster.topology(by_zone.key), by_zone.eligibility
        self._on_hosts, self._in_zones = by_host.pods(cluster, pod), by_zone.pods(cluster, pod)
        self._host_slack, self._zone_slack = by_host.max_skew - 1, by_zone.max_skew - 1

    def scores(self, _: PodInfo, nodes: Nodes) -> Ints | int:
        by_row = self._zones.domains.copy()
        by_row[self._on_hosts.rows] += self._on_hosts.counts * _MAX_DOMAINS
        classes = by_row[nodes.index]
        by_class = np.bincount(classes)
        occupied = by_class.nonzero()[0]
        raw = self._raw(*np.divmod(occupied, _MAX_DOMAINS), nodes.size)
        least, most = min(raw), max(raw)
        if most == least:
            return MAX_SCORE
        by_class[occupied] = [MAX_SCORE * (most + least - value) // most for value in raw]
        return by_class.take(classes)

    def _raw(self, pods: Ints, zones: Ints, node_count: int) -> list[int]:
        """Of the classes that have these many pods, and are in these zones. They are too few to need NumPy."""
        in_zone = self._in_zones.by_domain(self._zones, self._eligibility.by_row(self._cluster)).tolist()
        zone_list, host_slack, zone_slack = zones.tolist(), self._host_slack, self._zone_slack
        host_weight, zone_weight = math.log(node_count + 2), math.log(len(set(zone_list)) + 2)
        return [
            int((on_host * host_weight + host_slack) + (in_zone[zone] * zone_weight + zone_slack) + 0.5)
            for on_host, zone in zip(pods.tolist(), zone_list, strict=True)
        ]
