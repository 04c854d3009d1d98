"""Why no autoscaler adds a node: for the pods that are left without one, or for a fix."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from bayplan.api.node import Node
from bayplan.simulation.ledger import AddedNode, Record
from bayplan.simulation.simulation import Simulation
from bayplan.simulation.store import Ref

__all__ = ["AddedNode", "PoolRefusal", "adding_nodes", "past_limits", "pool_refusals"]


class PoolRefusal(msgspec.Struct, frozen=True):
    """Why one pool does not grow for a workload."""

    workload: str
    pool: str
    code: str
    # Worded to follow the pool's name, as in "is at its maximum of 5 nodes".
    reason: str
    # What the input does not show, and could lift it. Worded to follow "the pool may".
    doubt: str | None = None


def pool_refusals(simulation: Simulation, unplaced: Iterable[Record]) -> list[PoolRefusal]:
    """As the autoscalers found when they last looked. A workload's first pod speaks for it."""
    refusals = [autoscaler.refusals for autoscaler in simulation.autoscalers if autoscaler.refusals]
    first: dict[Ref, str] = {}
    for record in unplaced if refusals else ():
        if record.bound_at is None and not record.is_deleted:
            first.setdefault(record.workload, record.pod.key)
    return [
        PoolRefusal(str(workload), *refusal)
        for workload, pod in first.items()
        for by_pod in refusals
        for refusal in by_pod.get(pod, ())
    ]


def adding_nodes(simulation: Simulation, model: Node, count: int) -> str:
    """The words of a fix that adds so many nodes like this one."""
    nodes = "a node" if count == 1 else f"{count:,} nodes"
    return f"add {nodes} like {model.key}{past_limits(simulation, [(model, count)])}"


def past_limits(simulation: Simulation, counts: Iterable[tuple[Node, int]]) -> str:
    """The end of a fix that adds so many nodes like each of these. Empty if their autoscaler's limits allow them."""
    added = [offering for model, count in counts for offering in [simulation.cloud.offering_like(model)] * count]
    passed = next((scaler for scaler in simulation.autoscalers if scaler.limit_passed(added)), None)
    return f", raising {passed.name}'s limit to allow that" if passed else ""
