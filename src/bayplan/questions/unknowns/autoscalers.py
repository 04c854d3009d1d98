"""What is not known of node autoscalers: that one is there but not its limits, or all that it could launch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from bayplan.api.autoscaler_flags import CLUSTER_AUTOSCALER, flags_of
from bayplan.api.autoscalers import ConfigMap, NodePool
from bayplan.api.node import Node
from bayplan.api.notices import Unknown
from bayplan.api.pod import Pod
from bayplan.api.pools import NODE_POOL_LABEL, pool_of
from bayplan.api.times import unix_seconds_if_valid
from bayplan.api.workloads import DaemonSet, Deployment
from bayplan.inputs.reading.foreign import AUTOSCALED_MACHINES
from bayplan.questions.stray_labels import required_labels, stray_labels
from bayplan.questions.unknowns.finder import Case, Finder, time_of_input
from bayplan.simulation.autoscalers.cluster_autoscaler import ClusterAutoscaler
from bayplan.simulation.autoscalers.karpenter import Karpenter
from bayplan.simulation.pods import is_pending
from bayplan.simulation.store import ref_of

_TAINTS = ("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler")
_CLUSTER_AUTOSCALER_MARKS = ("cluster-autoscaler.kubernetes.io/", "k8s.io/cluster-autoscaler")
_KARPENTER_KINDS = frozenset({"NodePool", "NodeClaim", "Provisioner"})
_CLUSTER_AUTOSCALER_KINDS = frozenset({"ClusterAutoscaler", "MachineAutoscaler", AUTOSCALED_MACHINES})
# Another instance type could lift these refusals.
_ABOUT_TYPES = ("too-small", "no-instance-type", "min-values", "type-selector")
# By then Cluster Autoscaler has given a node up.
_LONG_WAIT_SECONDS = 15 * 60


class NodeAutoscalers(Finder):
    """A pod that finds no room here may get a new node in the real cluster."""

    def find(self, case: Case) -> Iterator[Unknown]:
        # No node is added for a daemon.
        workloads = {str(workload) for workload in case.result.without_room() if workload.kind != DaemonSet.kind}
        if not (workloads and self.scenario.autoscaling.is_on):
            return
        yield from self._out_of_sight
        for refusal in (refusal for refusal in case.result.pool_refusals if refusal.workload in workloads):
            pool = refusal.pool
            if refusal.doubt:
                yield Unknown("unseen-offerings", f"NodePool {pool}", f"pool {pool} may {refusal.doubt}")
            if refusal.code == "backoff":
                yield Unknown(
                    "scale-up-failing", pool, f"the last scale-up of pool {pool} failed, and a later one may not"
                )
            elif refusal.code in _ABOUT_TYPES and self._lacks_types(pool):
                message = f"Karpenter may launch other instance types in pool {pool} than are known; see --instances"
                yield Unknown("instance-types", f"NodePool {pool}", message)
            elif refusal.code in ("pool-limit", "cluster-limit") and self._has_emptied(case, pool):
                message = (
                    f"pool {pool} is at a limit only until its autoscaler, or the cloud, removes the emptied nodes"
                )
                yield Unknown("emptied-nodes", pool, message)

    def signs(self) -> list[str]:
        """The objects that tell of an autoscaler whose limits the input lacks."""
        return list(filter(None, (self._karpenter_sign(), self._cluster_autoscaler_sign())))

    @cached_property
    def _out_of_sight(self) -> list[Unknown]:
        karpenter, cluster_autoscaler = self._karpenter_sign(), self._cluster_autoscaler_sign()
        advice = {karpenter: "add its NodePools to the input", cluster_autoscaler: "give them with --pool NAME=MIN:MAX"}
        found = [
            Unknown(
                "node-autoscaler",
                sign,
                f"node pools seem to be autoscaled (see {sign}), and their limits are not in sight, so a pod that "
                f"stays Pending here may get a new node; {what}",
            )
            for sign, what in advice.items()
            if sign
        ]
        for group in self.scenario.simulation.controller(ClusterAutoscaler).unseen_groups:
            message = f"Cluster Autoscaler may grow the group {group.name}, and no node shows what it would launch"
            found.append(Unknown("unseen-node-group", group.name, message))
        return found

    def _karpenter_sign(self) -> str | None:
        store, given = self.store, self.scenario.autoscaling.pool_sizes
        for node in store.all(Node):
            labels = node.metadata.labels
            pool = labels.get(NODE_POOL_LABEL) or labels.get("karpenter.sh/provisioner-name")
            if pool and pool not in given and not store.get(NodePool, pool):
                return str(ref_of(node))
        if store.count(NodePool) or given:
            return None
        deployments = (str(ref_of(found)) for found in store.all(Deployment) if found.metadata.name == "karpenter")
        return next(deployments, None) or min(_KARPENTER_KINDS & store.foreign_kinds, default=None)

    def _cluster_autoscaler_sign(self) -> str | None:
        store, autoscaler = self.store, self.scenario.simulation.controller(ClusterAutoscaler)
        if autoscaler.groups or autoscaler.unseen_groups:
            return None
        signs: list[object] = [node for node in store.all(Node) if _is_marked(node)]
        signs += [*filter(_is_cluster_autoscaler, store.all(Deployment)), *store.all(ConfigMap)]
        named = (str(ref_of(sign)) for sign in signs if isinstance(sign, Node | Deployment | ConfigMap))
        return next(named, None) or min(_CLUSTER_AUTOSCALER_KINDS & store.foreign_kinds, default=None)

    def _lacks_types(self, name: str) -> bool:
        pool = self.store.get(NodePool, name)
        return pool is not None and self.scenario.simulation.controller(Karpenter).catalog.lacks_types(pool)

    def _has_emptied(self, case: Case, pool: str) -> bool:
        nodes = (self.store.get(Node, name) for name in getattr(case.result, "drained", ()))
        return any(node and pool_of(node) == pool for node in nodes)


class NewNodes(Finder):
    """A yes may rest on a node that the real autoscaler would not get."""

    def find(self, case: Case) -> Iterator[Unknown]:
        if not (case.ok and case.result.added_nodes):
            return
        if not case.result.adds_nodes_itself:
            yield from self._long_waits
        assumed = self.scenario.simulation.controller(Karpenter).catalog.assumed
        for pool in sorted({node.pool for node in case.result.added_nodes if node.pool} & assumed.keys()):
            message = f"pool {pool} requires {assumed[pool]}, and no node shows which instance types meet that"
            yield Unknown("instance-types", f"NodePool {pool}", message)
        for pool in sorted({node.pool for node in case.result.added_nodes if node.pool} & self._strays.keys()):
            for workload, pod in case.pods() if self._strays[pool] else ():
                # A DaemonSet only leaves such a node out.
                if workload.kind != DaemonSet.kind and (keys := required_labels(pod.spec) & self._strays[pool]):
                    message = (
                        f"{workload} needs the label {min(keys)}, which only some nodes of pool {pool} have; "
                        "if it was set by hand, a new node will lack it"
                    )
                    yield Unknown("stray-label", str(workload), message)

    @cached_property
    def _strays(self) -> dict[str, set[str]]:
        return stray_labels(self.given.all(Node))

    @cached_property
    def _long_waits(self) -> list[Unknown]:
        """The input's own times show that the autoscaler has had its chance, and has not done what it does here."""
        pods = self.given.all(Pod)
        since = {pod.key: (pod, time) for pod in pods if is_pending(pod) and (time := _unschedulable_since(pod))}
        if not since:
            return []
        now = time_of_input(self.given)
        for pod, time in since.values():
            latest = self.store.latest(pod)
            if now and now - time > _LONG_WAIT_SECONDS and latest and latest.spec.node_name in self._added:
                message = f"pod {pod.key} has waited for over 15 minutes, so the real autoscaler seems not to get nodes"
                return [Unknown("scale-up-failing", str(ref_of(pod)), message)]
        return []

    @cached_property
    def _added(self) -> set[str]:
        return {node.name for node in self.scenario.simulation.ledger.added_nodes}


def _unschedulable_since(pod: Pod) -> float | None:
    condition = pod.status.condition("PodScheduled")
    return (
        unix_seconds_if_valid(condition.last_transition_time)
        if condition and condition.reason == "Unschedulable"
        else None
    )


def _is_marked(node: Node) -> bool:
    marks = (*node.metadata.labels, *node.metadata.annotations)
    return any(taint.key in _TAINTS for taint in node.spec.taints) or any(
        key.startswith(_CLUSTER_AUTOSCALER_MARKS) for key in marks
    )


def _is_cluster_autoscaler(deployment: Deployment) -> bool:
    """A snapshot of the first release has only the name left."""
    return flags_of(deployment).program == CLUSTER_AUTOSCALER or CLUSTER_AUTOSCALER in deployment.metadata.name
