"""Changes that end a deadlock or mend a skew. Each is offered only after a re-run has shown that it does."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from bayplan.api.node import Node
from bayplan.api.pod import Pod, PodSpec
from bayplan.api.policy import NODE_CRITICAL
from bayplan.api.resources import CPU, MEMORY, amounts, format_amount
from bayplan.api.workloads import DaemonSet, Deployment, RollingUpdate, StatefulSet, UpdateStrategy
from bayplan.questions.new_nodes import adding_nodes
from bayplan.questions.rollout import estimates
from bayplan.questions.rollout.spread import spreads
from bayplan.questions.updates import UpdateStatus, hold_of, update_status
from bayplan.simulation.admission.requests import default_requests
from bayplan.simulation.controllers.daemon_sets.update import max_surge, max_unavailable
from bayplan.simulation.controllers.deployments.replica_sets import limits_of
from bayplan.simulation.new_nodes import add_nodes
from bayplan.simulation.pods import belongs_to_its_node, is_active
from bayplan.simulation.simulation import Simulation
from bayplan.simulation.store import Store
from bayplan.simulation.workloads import REVISION_HASH_LABEL, Rolling, normalized, with_spec

_MAX_FIXES = 3
# With more replicas than this, a search for the very least change would take many times as long as the question.
_MAX_SEARCHED = 100
_DEADLINE_STEP = 60
_RECREATE = UpdateStrategy("Recreate")
_REQUEST_STEPS = {CPU: 50, MEMORY: 64 * 2**20}
# The parts of a template that can rule nodes out, by their names here and in a manifest.
_PLACEMENT_FIELDS = {
    "node_selector": "nodeSelector",
    "affinity": "affinity",
    "tolerations": "tolerations",
    "topology_spread_constraints": "topologySpreadConstraints",
    "priority_class_name": "priorityClassName",
    "runtime_class_name": "runtimeClassName",
    "scheduling_gates": "schedulingGates",
    "scheduler_name": "schedulerName",
    "volumes": "volumes",
}


class Fix(msgspec.Struct, frozen=True):
    change: str


@dataclass
class Reruns:
    """Plays variations of an update, each in a trial, on a cluster that is as it was before the update."""

    simulation: Simulation
    progress: Callable[[str], None] | None = None

    @contextmanager
    def played(
        self, workload: Rolling, *, added: tuple[Node, int] | None = None, deleted: Sequence[Pod] = ()
    ) -> Iterator[UpdateStatus]:
        """`added` is a node and how many more like it; `deleted` are pods that are removed once it is stuck."""
        if self.progress:
            self.progress("trying changes to the rollout")
        simulation, store = self.simulation, self.simulation.store
        with simulation.trial():
            if added:
                add_nodes(simulation, *added)
            store.put(workload)
            simulation.run()
            for pod in filter(None, (store.get(Pod, pod.key) for pod in deleted)):
                simulation.kubelet.delete(pod, grace=0 if pod.is_terminating else None)
            simulation.run()
            yield update_status(simulation, store.latest(workload) or workload)

    def status(self, workload: Rolling, **changes: Any) -> UpdateStatus:
        with self.played(workload, **changes) as status:
            return status

    def finishes(self, workload: Rolling, **changes: Any) -> bool:
        return self.status(workload, **changes).succeeds


def deadlock_fixes(reruns: Reruns, stuck: UpdateStatus, earlier: Rolling, most: int = _MAX_FIXES) -> list[Fix]:
    """The least drastic first."""
    if not hold_of(stuck.workload):
        return [Fix(change) for change in islice(_changes(reruns, stuck, earlier), most)]
    release, released = _released(stuck.workload)
    if (status := reruns.status(released)).succeeds:
        return [Fix(release)]
    others = deadline_fixes(reruns, status) if status.has_finished else deadlock_fixes(reruns, status, earlier)
    return [Fix(f"{release}, and {fix.change}") for fix in others]


def deadline_fixes(reruns: Reruns, late: UpdateStatus) -> list[Fix]:
    """The first stall that is too long may not be the longest."""
    workload, seconds = late.workload, late.stalled_seconds
    while seconds is not None:
        deadline = (int(seconds) // _DEADLINE_STEP + 1) * _DEADLINE_STEP
        if (status := reruns.status(with_spec(workload, progress_deadline_seconds=deadline))).succeeds:
            return [Fix(f"raise progressDeadlineSeconds to {deadline}")]
        seconds = status.stalled_seconds
    return []


def skew_fixes(reruns: Reruns, workload: Rolling) -> list[Fix]:
    if (keyed := _with_revision_key(workload)) == workload:
        return []
    with reruns.played(keyed) as status:
        is_mended = status.succeeds and not any(spread.excess for spread in spreads(reruns.simulation, status, ()))
    return [Fix(_keyed_text(workload))] if is_mended else []


def _changes(reruns: Reruns, stuck: UpdateStatus, earlier: Rolling) -> Iterator[str]:
    workload, awaited = stuck.workload, stuck.awaited
    if awaited and reruns.finishes(workload, deleted=awaited):
        force = " --force" if any(pod.is_terminating for pod in awaited) else ""
        names = " ".join(pod.metadata.name for pod in awaited)
        # Only the kubelet knows whether the pod has stopped, and two of one identity may both write to its data.
        is_risky = force and isinstance(workload, StatefulSet)
        care = "make sure that the pod has stopped, as by powering its node off; then " if is_risky else ""
        yield f"{care}kubectl delete pod{force} -n {workload.metadata.namespace} {names}"
    is_unattached = any(pod.spec.node_name and pod.status.phase == "Pending" for pod in stuck.new)
    if is_unattached and isinstance(workload, Deployment) and reruns.finishes(with_spec(workload, strategy=_RECREATE)):
        yield "set strategy.type to Recreate, so that the old pod lets go of the disk first"
    yield from _strategies(reruns, stuck)
    for change, edited in _template_edits(workload, earlier):
        if edited != workload and reruns.finishes(edited):
            yield change
    critical = f"set priorityClassName to {NODE_CRITICAL}, so that its pods preempt others"
    lost = _cost_of_preempting(reruns, workload) if isinstance(workload, DaemonSet) else None
    if lost == 0:
        yield critical
    for resource in _REQUEST_STEPS:
        yield from _lower_request(reruns, stuck, resource)
    if lost:
        yield f"{critical}, of which {lost:,} {'does' if lost == 1 else 'do'} not run again"
    if not isinstance(workload, DaemonSet) and (model := _busiest_node(reruns.simulation.store, stuck)):
        yield from _add_nodes(reruns, stuck, model)


def _add_nodes(reruns: Reruns, stuck: UpdateStatus, model: Node) -> Iterator[str]:
    def suffices(count: int) -> bool:
        return reruns.finishes(stuck.workload, added=(model, count))

    guess = estimates.nodes_needed(reruns.simulation, stuck, model) if stuck.wanted > _MAX_SEARCHED else None
    if count := least(1, stuck.wanted, suffices, guess):
        yield adding_nodes(reruns.simulation, model, count)


def _released(workload: Rolling) -> tuple[str, Rolling]:
    if isinstance(workload, Deployment):
        return "resume it (kubectl rollout resume)", with_spec(workload, paused=False)
    strategy = replace(workload.spec.update_strategy, type="RollingUpdate")
    return "set updateStrategy.type to RollingUpdate", with_spec(workload, update_strategy=strategy)


def _strategies(reruns: Reruns, stuck: UpdateStatus) -> Iterator[str]:
    workload = stuck.workload
    if isinstance(workload, DaemonSet):
        if max_surge(workload, stuck.wanted):
            if reruns.finishes(with_spec(workload, update_strategy=_rolling(0, 1))):
                yield "set maxSurge to 0 and maxUnavailable to 1"
            return
        field, surge, allowed = "update_strategy", None, max_unavailable(workload, stuck.wanted)
    elif isinstance(workload, Deployment) and workload.spec.strategy.type != "Recreate":
        field, surge = "strategy", workload.spec.strategy.rolling_update.max_surge
        allowed = limits_of(workload).unavailable
    else:
        return

    def suffices(unavailable: int) -> bool:
        return reruns.finishes(with_spec(workload, **{field: _rolling(surge, unavailable)}))

    # A daemon that never finishes terminating counts as unavailable too.
    everything = stuck.wanted + len(stuck.awaited)
    if unavailable := least(allowed + 1, everything, suffices):
        downtime = ", which takes every replica down at once" if unavailable == everything else ""
        yield f"set maxUnavailable to {unavailable}{downtime}"


def _template_edits(workload: Rolling, earlier: Rolling) -> Iterator[tuple[str, Rolling]]:
    yield _keyed_text(workload), _with_revision_key(workload)
    for field, name in _PLACEMENT_FIELDS.items():
        old = getattr(earlier.spec.template.spec, field)
        if normalized(old) != normalized(getattr(workload.spec.template.spec, field)):
            yield f"take back the change to the template's {name}", _with_pod_spec(workload, **{field: old})


def _cost_of_preempting(reruns: Reruns, workload: DaemonSet) -> int | None:
    """How many fewer other pods have a node once it is node-critical. None if its update still does not finish."""

    def placed() -> int:
        pods = reruns.simulation.store.all(Pod)
        return sum(bool(pod.spec.node_name) and is_active(pod) and not belongs_to_its_node(pod) for pod in pods)

    before = placed()
    with reruns.played(_with_pod_spec(workload, priority_class_name=NODE_CRITICAL, priority=None)) as status:
        return max(before - placed(), 0) if status.succeeds else None


def _lower_request(reruns: Reruns, stuck: UpdateStatus, resource: str) -> Iterator[str]:
    """Of the container that asks for the most."""
    workload = stuck.workload
    spec, step = default_requests(workload.spec.template.spec), _REQUEST_STEPS[resource]
    requests = [amounts(container.resources.requests).get(resource, 0) for container in spec.containers]
    most = max(requests, default=0)
    steps = -(-most // step)

    def lowered_by(cuts: int) -> str:
        return format_amount(resource, (steps - cuts) * step)

    def suffices(cuts: int) -> bool:
        containers = _with_request(spec, requests.index(most), resource, lowered_by(cuts)).containers
        return reruns.finishes(_with_pod_spec(workload, containers=containers))

    guess = None
    if stuck.wanted > _MAX_SEARCHED:
        if not (excess := estimates.excess_request(reruns.simulation, stuck, resource)):
            return
        guess = -(-(excess + steps * step - most) // step)
    if cuts := least(1, steps - 1, suffices, guess):
        name, now = spec.containers[requests.index(most)].name, format_amount(resource, most)
        yield f"lower the {resource} request of container {name} from {now} to {lowered_by(cuts)}"


def least(low: int, high: int, suffices: Callable[[int], bool], guess: int | None = None) -> int | None:
    """The number returned has itself been tried. Re-runs are slow, and the answer is usually at one end.

    A `guess` that suffices is taken, though a lower number might do.
    """
    if guess is not None and low <= guess <= high:
        if suffices(guess):
            return guess
        low = guess + 1
    if low > high or not suffices(high):
        return None
    return low if suffices(low) else low + 1 + bisect_left(range(low + 1, high), True, key=suffices)


def _busiest_node(store: Store, status: UpdateStatus) -> Node | None:
    hosts = Counter(pod.spec.node_name for pod in sorted(status.pods, key=lambda pod: pod.key) if pod.spec.node_name)
    return store.get(Node, hosts.most_common(1)[0][0]) if hosts else next(iter(store.all(Node)), None)


def _revision_label(workload: Rolling) -> str:
    return workload.hash_label if isinstance(workload, Deployment) else REVISION_HASH_LABEL


def _keyed_text(workload: Rolling) -> str:
    return f"add matchLabelKeys: [{_revision_label(workload)}] to each topologySpreadConstraint"


def _with_revision_key(workload: Rolling) -> Rolling:
    label = _revision_label(workload)
    constraints = tuple(
        constraint
        if label in constraint.match_label_keys
        else replace(constraint, match_label_keys=(*constraint.match_label_keys, label))
        for constraint in workload.spec.template.spec.topology_spread_constraints
    )
    return _with_pod_spec(workload, topology_spread_constraints=constraints)


def _rolling(surge: int | str | None, unavailable: int) -> UpdateStrategy:
    return UpdateStrategy("RollingUpdate", RollingUpdate(surge, unavailable))


def _with_request(spec: PodSpec, position: int, resource: str, quantity: str) -> PodSpec:
    containers = list(spec.containers)
    resources = containers[position].resources
    resources = replace(resources, requests=resources.requests | {resource: quantity})
    containers[position] = replace(containers[position], resources=resources)
    return replace(spec, containers=tuple(containers))


def _with_pod_spec(workload: Rolling, **fields: Any) -> Rolling:
    template = workload.spec.template
    return with_spec(workload, template=replace(template, spec=replace(template.spec, **fields)))
