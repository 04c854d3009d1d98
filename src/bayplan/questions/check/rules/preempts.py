"""`preempts`: a pod is placed only by evicting others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from bayplan.api.node import Node
from bayplan.api.pod import Pod
from bayplan.questions.check.audit import Audit
from bayplan.questions.check.weakness import Remedy, Weakness, proved
from bayplan.questions.new_nodes import adding_nodes
from bayplan.questions.rollout.fixes import least
from bayplan.questions.scenario import Scenario
from bayplan.simulation.blind_spots import some
from bayplan.simulation.new_nodes import add_nodes
from bayplan.simulation.store import Ref


def find(audit: Audit) -> Iterator[Weakness]:
    for workload, victims in audit.shared(evictions_at_rest).items():
        owners = list(dict.fromkeys(map(audit.store.top_owner, victims)))
        failed = audit.simulation.ledger.failed_jobs
        lost = [owner for owner in owners if owner.kind == Pod.kind or audit.is_short(owner) or owner in failed]
        fate = f"that leaves {some(list(map(str, lost)))} short" if lost else "they run again elsewhere"
        count = f"{len(victims):,} pod{'s' * (len(victims) > 1)}"
        yield Weakness(
            rule="preempts",
            severity="error" if lost else "warning",
            subject=workload,
            workloads=list(dict.fromkeys((workload, *owners))),
            message=f"it is placed only by evicting {count} ({some([victim.key for victim in victims])}); {fate}",
            command=["simulate"],
            failures=["placement"],
            facts=frozenset({"preempts"}),
            missing=len(victims),
            pods=len(victims),
            lacks_room=True,
            search=partial(_more_nodes, audit, workload, victims),
        )


def evictions_at_rest(audit: Audit) -> dict[Ref, list[Pod]]:
    return _evictions(audit.scenario)


def _evictions(scenario: Scenario) -> dict[Ref, list[Pod]]:
    """By the workload that preempts, its victims. Placeholders are there to be preempted."""
    ledger, given, found = scenario.simulation.ledger, scenario.as_given or scenario.store, dict[Ref, list[Pod]]()
    workloads = {record.pod.key: record.workload for record in ledger.records.values()} if ledger.preempted else {}
    for uid, preempted in ledger.preempted.items():
        victim = ledger.records[uid].pod if uid in ledger.records else given.get(Pod, preempted.pod)
        if not (victim and scenario.is_placeholder(victim)):
            found.setdefault(workloads[preempted.by], []).extend([victim] if victim else [])
    return found


def _before_playing(audit: Audit) -> Scenario:
    return audit.afresh()


def _more_nodes(audit: Audit, workload: Ref, victims: Sequence[Pod]) -> list[Remedy]:
    """The evictions are over in the audit's own cluster, so it is tried on a fresh one."""
    scenario = audit.shared(_before_playing)
    if not victims or (model := scenario.store.get(Node, victims[0].spec.node_name)) is None:
        return []

    def suffices(count: int) -> bool:
        with scenario.simulation.trial():
            add_nodes(scenario.simulation, model, count)
            scenario.simulation.run()
            return workload not in _evictions(scenario)

    count = least(1, max(len(victims), len(audit.pods.get(workload, ()))), suffices)
    if not count:
        return []
    return proved([f"first {adding_nodes(scenario.simulation, model, count)}"])
