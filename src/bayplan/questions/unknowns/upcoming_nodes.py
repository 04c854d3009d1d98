"""Nodes that were on their way when the input was taken. They count against a pool's limit, and take no pod here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from bayplan.api.autoscalers import NodePool
from bayplan.api.node import Node
from bayplan.api.notices import Unknown
from bayplan.api.pools import pool_of
from bayplan.api.resources import CPU, amounts
from bayplan.api.times import unix_seconds_if_valid
from bayplan.api.workloads import DaemonSet
from bayplan.questions.unknowns.finder import Case, Finder, time_of_input
from bayplan.simulation.autoscalers.cluster_autoscaler import ClusterAutoscaler
from bayplan.simulation.autoscalers.inventory import NODES, Inventory, is_ready
from bayplan.simulation.autoscalers.karpenter import Karpenter
from bayplan.simulation.store import ref_of

_STARTUP_TAINTS = ("startup-taint.cluster-autoscaler.kubernetes.io/", "node.cloudprovider.kubernetes.io/uninitialized")
# By then Cluster Autoscaler has given a node up.
_STARTUP_SECONDS = 15 * 60


class UpcomingNodes(Finder):
    def find(self, case: Case) -> Iterator[Unknown]:
        if self.scenario.autoscaling.is_on:
            yield from self._unlisted(case) if case.ok else self._starting(case)

    def _unlisted(self, case: Case) -> Iterator[Unknown]:
        """A NodePool's status counts its NodeClaims, also those that have no Node yet."""
        karpenter = self.scenario.simulation.controller(Karpenter)
        for name in sorted({node.pool for node in case.result.added_nodes if node.pool}):
            pool = self.given.get(NodePool, name)
            if not (pool and pool.status.resources) or name in self.scenario.autoscaling.pool_sizes:
                continue
            used = Counter(amounts(pool.status.resources))
            if used[CPU] <= self._listed.by_pool[name][CPU]:
                continue
            capacities = {offering.instance_type: offering.capacity for offering in karpenter.offerings(name)}
            for node in case.result.added_nodes:
                used.update(capacities.get(node.instance_type, {}) | {NODES: 1} if node.pool == name else {})
            if any(used[resource] > limit for resource, limit in amounts(pool.spec.limits).items()):
                message = (
                    f"pool {name} counts nodes that the input lacks, such as NodeClaims that are still launching, "
                    "and with those its limits may not allow the new nodes"
                )
                yield Unknown("upcoming-nodes", str(ref_of(pool)), message)

    def _starting(self, case: Case) -> Iterator[Unknown]:
        workloads = {str(workload) for workload in case.result.without_room() if workload.kind != DaemonSet.kind}
        for refusal in case.result.pool_refusals:
            is_limited = refusal.workload in workloads and refusal.code in ("pool-limit", "cluster-limit")
            if is_limited and (node := self._starting_by_pool.get(refusal.pool)):
                message = f"node {node.key} of pool {refusal.pool} seems to be starting, and may then take the pods"
                yield Unknown("upcoming-nodes", str(ref_of(node)), message)

    @cached_property
    def _listed(self) -> Inventory:
        return Inventory(self.given.all(Node))

    @cached_property
    def _starting_by_pool(self) -> dict[str | None, Node]:
        now = time_of_input(self.given)
        passing = (*_STARTUP_TAINTS, *self.scenario.simulation.controller(ClusterAutoscaler).flags.all("startup-taint"))

        def is_starting(node: Node) -> bool:
            labels, born = node.metadata.labels, unix_seconds_if_valid(node.metadata.creation_timestamp or "")
            if now and born and now - born > _STARTUP_SECONDS:
                return False
            return (
                ("karpenter.sh/registered" in labels and "karpenter.sh/initialized" not in labels)
                or any(taint.key.startswith(passing) for taint in node.spec.taints)
                or bool(now and born and not is_ready(node))
            )

        return {pool_of(node): node for node in self.given.all(Node) if is_starting(node)}
