"""The plugin: who may preempt, and which nodes are tried."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from bayplan.api.policy import PodDisruptionBudget
from bayplan.config.plugin_args import DefaultPreemptionArgs
from bayplan.framework import Failure, Ints, Nodes, Plugin, PodInfo, Remedy, unavailable_message
from bayplan.plugins.default_preemption.victims import Victims, cheapest, select_victims


@dataclass(frozen=True, slots=True, kw_only=True)
class Preemption(Remedy):
    """It also holds every node's victims, for extenders to choose from."""

    candidates: Victims


class DefaultPreemption(Plugin):
    name = "DefaultPreemption"
    kinds = (PodDisruptionBudget,)
    args: DefaultPreemptionArgs

    def pre_enqueue(self, pod: PodInfo) -> None:
        """Configurations name this point. The queue itself holds a pod during its evictions, and loses no event."""

    def post_filter(self, pod: PodInfo, failure: Failure) -> Remedy:
        if failure.refused_outright and self._precedes_dynamic_resources(failure):
            return Remedy()
        if reason := self._ineligibility(pod, failure):
            return Remedy(f"preemption: not eligible due to {reason}.")
        cluster, potential = self.cluster, failure.resolvable
        reasons = Counter({"Preemption is not helpful for scheduling": len(cluster.nodes) - len(potential)})
        victims, tried = None, 0
        if potential and cluster.pod_table.any_placed_below(pod.priority):
            lower = cluster.pod_table.placed_below(pod.priority)
            nodes = potential.where(potential.among(cluster.pod_table.row[lower]))
            victims, tried = self._search(failure, nodes, lower, self._wanted(len(potential)), reasons), len(nodes)
        if victims is None or not len(victims.slots):
            reasons["No preemption victims found for incoming pod"] = len(potential) - tried
            return Remedy(f"preemption: {unavailable_message(len(cluster.nodes), reasons)}", nominate="")
        chosen = cheapest(cluster, victims, victims.violations(cluster), self.handle.random)
        return Preemption(nominate=chosen[0].node_name, victims=chosen, final=True, candidates=victims)

    def _precedes_dynamic_resources(self, failure: Failure) -> bool:
        """Upstream's DynamicResources then fails to find its state, and preemption never runs."""
        return self.handle.gates["DynamicResourceAllocation"] and failure.state("DynamicResources") is None

    def _ineligibility(self, pod: PodInfo, failure: Failure) -> str | None:
        if pod.spec.preemption_policy == "Never":
            return "preemptionPolicy=Never"
        nomination = self.cluster.nominated.get(pod.key)
        node = self.cluster.node(nomination.node_name) if nomination else None
        if node is None or not failure.resolvable.named([node.name]).any():
            return None
        leaving = any(other.priority < pod.priority and self.handle.is_being_preempted(other) for other in node.pods)
        return "a terminating pod on the nominated node" if leaving else None

    def _wanted(self, potential: int) -> int:
        share = potential * self.args.min_candidate_nodes_percentage // 100
        return max(share, self.args.min_candidate_nodes_absolute, 1)

    def _search(self, failure: Failure, nodes: Nodes, lower: Ints, wanted: int, reasons: Counter[str]) -> Victims:
        """Try a random sample, and the rest only if it has too few candidates or all of them break a budget."""
        if len(nodes) <= wanted:
            return select_victims(self.cluster, failure, nodes, lower, reasons)
        order = np.random.default_rng(self.handle.random.getrandbits(64)).permutation(len(nodes))
        victims = select_victims(self.cluster, failure, nodes.at(order[:wanted]), lower, reasons)
        violations = victims.violations(self.cluster)
        if len(violations) == wanted and not violations.all():
            return victims
        return victims.joined(select_victims(self.cluster, failure, nodes.at(order[wanted:]), lower, reasons))
