"""What the engine would have done with a pod that another scheduler has decided, here or in a supposed cluster."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeAlias

from bayplan.api.meta import Object
from bayplan.api.node import Node
from bayplan.api.pod import DEFAULT_SCHEDULER, Pod
from bayplan.cluster.arrays import ints
from bayplan.engine.context import Context
from bayplan.engine.cycle import Cycle
from bayplan.engine.errors import AttemptError
from bayplan.engine.extenders.consultation import consult
from bayplan.engine.extenders.extenders import Extenders, without_pausing
from bayplan.engine.filtering import Filtering, Tally
from bayplan.engine.profile import Profile
from bayplan.engine.sampling import upstream_sample_size
from bayplan.engine.scoring import Scoring
from bayplan.framework import Ints, Nodes, PodInfo, ReasonCode, Rejection, Unschedulable
from bayplan.framework.reasons import Objection
from bayplan.plugins.default_preemption.plugin import DefaultPreemption, Preemption

Ref: TypeAlias = tuple[type[Object], str]


class Eviction(NamedTuple):
    node: str
    victims: list[Pod]
    # How many of them break a budget; known only if one node was asked about.
    violations: int


class SecondOpinion:
    """It changes nothing, and calls no extender."""

    def __init__(self, context: Context, extenders: Extenders) -> None:
        self.cluster, self._context, self._extenders = context.cluster, context, extenders

    @contextmanager
    def supposing(self, objects: Mapping[Ref, Object | None]) -> Iterator[None]:
        """With these objects in place of the known ones, or gone. The queue hears nothing of it."""
        token = self._context.state_token
        self._context.queue.revision += 1
        self.cluster.journal.begin()
        try:
            for (kind, key), obj in objects.items():
                self._put(kind, key, obj)
            yield
        finally:
            self.cluster.journal.undo()
            self._context.return_to(token)

    def judging_alone(self) -> AbstractContextManager[None]:
        """Within it, a gang's member is taken for a pod on its own."""
        return self._context.rehearsing()

    def objections(self, pod: Pod, node: str) -> list[Objection]:
        """Every plugin's objections to this node, and not only the first one's."""
        if not (nodes := self.cluster.nodes_named([node])):
            return [Objection("node not found", ReasonCode.NODE_NOT_FOUND)]
        with self._incoming(pod) as (profile, info):
            filtering, tally = Filtering(self.cluster, profile, info), Tally()
            try:
                filtering.pre_filter(exhaustive=True)
                for plugin in filtering.plan.lineup.filter:
                    filtering.run_filters(nodes, tally, [plugin])
            except AttemptError as error:
                return [Objection(str(error), ReasonCode.PLUGIN_ERROR)]
        causes: list[Unschedulable | Rejection] = [refusal for _, refusal in filtering.refusals]
        causes += tally.heard.values()
        found = [Objection(cause.reason, cause.code, cause.resource) for cause in causes]
        if found or nodes.among(filtering.candidates.rows)[0]:
            return found
        return [Objection(filtering.narrowing_reason, ReasonCode.NOT_A_CANDIDATE)]

    def ranking(self, pod: Pod) -> tuple[Nodes, Ints]:
        """The nodes that it fits, and their scores less what all of them share."""
        with self._incoming(pod) as (profile, info):
            cycle = Cycle(self._context, profile, info)
            try:
                feasible = cycle.filter()
                totals = Scoring(cycle.filtering, feasible).ranking() if feasible.size > 1 else None
            except AttemptError:
                feasible, totals = self.cluster.nodes_at(ints(0)), None
        return feasible, ints(feasible.size) if totals is None else totals

    def eviction(self, pod: Pod, only_on: str = "") -> Eviction | None:
        """Whom it would preempt; None if it fits, or if preemption cannot help."""
        with self._incoming(pod) as (profile, info):
            cycle = Cycle(self._context, profile, info, among=self.cluster.nodes_named([only_on]) if only_on else None)
            try:
                without_pausing(cycle.run())
            except AttemptError:
                return None
        if cycle.diagnosis is None or not (remedy := cycle.diagnosis.remedy).victims:
            return None
        violations = int(remedy.candidates.violating.sum()) if only_on and isinstance(remedy, Preemption) else 0
        return Eviction(remedy.nominate or "", [victim.object for victim in remedy.victims], violations)

    def serves(self, pod: Pod) -> bool:
        return (pod.spec.scheduler_name or DEFAULT_SCHEDULER) in self._context.profiles

    def concerns_extenders(self, pod: Pod) -> bool:
        with self._incoming(pod) as (_, info):
            return consult(self._extenders, info) is not None

    def nodes_scored_upstream(self, pod: Pod) -> int:
        """After finding this many nodes that the pod fits, kube-scheduler looks no further."""
        return upstream_sample_size(self._profile(pod).percentage_of_nodes_to_score, self.cluster.nodes.size)

    def tries_every_eviction(self, pod: Pod) -> bool:
        """Whether the cluster is so small that preemption compares all its nodes."""
        plugin = self._profile(pod).plugins.get(DefaultPreemption.name)
        return (
            isinstance(plugin, DefaultPreemption)
            and self.cluster.nodes.size <= plugin.args.min_candidate_nodes_absolute
        )

    def _put(self, kind: type[Object], key: str, obj: Object | None) -> None:
        cluster = self.cluster
        if kind is Pod:
            if known := cluster.placed.get(key) or cluster.nominated.get(key):
                cluster.remove_pod(known)
            if isinstance(obj, Pod) and (node := node_held_by(obj)):
                shape = cluster.shapes.acquire(obj)
                cluster.add_pod(PodInfo(obj, shape, key, node, nominated=not obj.spec.node_name))
                cluster.shapes.release(shape)
        elif kind is Node:
            if obj or cluster.node(key):
                cluster.set_node(key, obj if isinstance(obj, Node) else None)
        elif obj is not cluster.get(kind, key):
            cluster.set_object(kind, key, obj)

    def _profile(self, pod: Pod) -> Profile:
        return self._context.profiles[pod.spec.scheduler_name or DEFAULT_SCHEDULER]

    @contextmanager
    def _incoming(self, pod: Pod) -> Iterator[tuple[Profile, PodInfo]]:
        shape = self.cluster.shapes.acquire(pod)
        try:
            yield self._profile(pod), PodInfo(pod, shape, pod.key)
        finally:
            self.cluster.shapes.release(shape)


def node_held_by(pod: Object | None) -> str:
    """The node on which a pod is placed, or on which room is held for it."""
    return pod.spec.node_name or pod.status.nominated_node_name if isinstance(pod, Pod) else ""
