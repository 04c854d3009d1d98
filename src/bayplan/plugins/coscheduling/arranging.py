"""Looks for nodes for enough members. A rehearsal is greedy, so where it is known to go wrong another is tried."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bayplan.framework import Cluster, Handle, Nodes, PodInfo, Rehearsal

_DOMAINS_TRIED = 8


def arrange(handle: Handle, members: Sequence[PodInfo], lacking: int, *, preempting: bool = False) -> Rehearsal:
    """The first rehearsal that places enough, or else the one that places most."""
    best = handle.rehearse(members, enough=lacking, preempting=preempting)
    if not best.misfits or not best.placed:
        return best
    for order, preferring in _alternatives(handle.cluster, members, best, preempting):
        other = handle.rehearse(order, enough=lacking, preferring=preferring, preempting=preempting)
        best = other if len(other.placed) > len(best.placed) else best
        if not best.misfits:
            break
    return best


def last(members: Sequence[PodInfo], keys: Collection[str]) -> list[PodInfo]:
    """The members, with these moved to the end."""
    return sorted(members, key=lambda member: member.key in keys)


def _alternatives(
    cluster: Cluster, members: Sequence[PodInfo], failed: Rehearsal, preempting: bool
) -> Iterator[tuple[Sequence[PodInfo], dict[str, str]]]:
    # Some may have taken room that only others can use.
    if any(member.shape is not members[0].shape for member in members):
        yield last(members, failed.placed), {}
    # Members that must stay together follow the first, whose best node may be in a zone with little else free.
    misfit = next(member for member in members if member.key in failed.misfits)
    for term in misfit.spec.affinity.pod_affinity.required[:1]:
        nodes = _without_lower_priorities(cluster, misfit) if preempting else cluster.nodes
        for node in _starting_points(nodes, term.topology_key, misfit):
            yield members, {next(iter(failed.placed)): node}


def _without_lower_priorities(cluster: Cluster, member: PodInfo) -> Nodes:
    slots = [pod.slot for pod in cluster.placed.values() if pod.priority < member.priority]
    return cluster.nodes.supposing(cluster.suppose(np.array(slots, np.int64), -1))


def _starting_points(nodes: Nodes, topology_key: str, member: PodInfo) -> Iterator[str]:
    """The roomiest node in each of the domains that have room for the most such members."""
    copies = np.min([nodes.free(name) // amount for name, amount in member.requests.items() if amount], axis=0).clip(0)
    domains = nodes.domains(topology_key)
    room = np.bincount(domains, copies * (domains > 0))
    for domain in np.argsort(-room, kind="stable")[: min(np.count_nonzero(room), _DOMAINS_TRIED)]:
        yield nodes[int((copies * (domains == domain)).argmax())].name
