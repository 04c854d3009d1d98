"""One pod judged against the cluster as it stands, in full, with nothing changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayplan.engine.context import Context
from bayplan.engine.errors import AttemptError, plugin_failed
from bayplan.engine.extenders.consultation import Consultation, objects_of
from bayplan.engine.extenders.panel import without_pausing
from bayplan.engine.extenders.preemption import vet
from bayplan.engine.failure import NO_NODES, NoFit, with_remedy
from bayplan.engine.filtering import Filtering
from bayplan.engine.profile import Profile
from bayplan.framework import Ints, Nodes, Plugin, PodInfo, Rejection, Remedy, Unschedulable


@dataclass(slots=True)
class Explanation:
    """Its details are worked out when asked for, so read them before the cluster changes."""

    nodes: Nodes
    feasible: Nodes
    # Every plugin's every objection, not only each node's first, with masks and positions in `nodes`.
    blockers: list[tuple[str, Rejection]] = field(default_factory=list)
    # Normalised and weighted, for the `feasible` nodes.
    scores: dict[str, Ints] = field(default_factory=dict)
    # Where it may go: the nodes tied for the top, or its nominated node if that fits. None of them if it is gated.
    best: list[str] = field(default_factory=list)
    # Why it would not be placed.
    message: str | None = None
    is_gated: bool = False
    remedy: Remedy = field(default_factory=Remedy)

    @property
    def totals(self) -> Ints:
        return sum(self.scores.values(), np.zeros(len(self.feasible), np.int64))


def explain(context: Context, profile: Profile, pod: PodInfo, consultation: Consultation) -> Explanation:
    nodes = context.cluster.nodes
    explanation = Explanation(nodes, nodes.where(nodes.everywhere(False)))
    try:
        if gate := _gate(profile, pod):
            explanation.is_gated, explanation.message = True, gate
        if not nodes:
            explanation.message = gate or NO_NODES
            return explanation
        filtering = Filtering(context.cluster, profile, pod, in_full=True)
        filtering.pre_filter()
        if not filtering.refusals:
            explanation.feasible = filtering.feasible()
        explanation.blockers = blockers(Filtering(context.cluster, profile, pod, in_full=True), nodes)
        if consultation.extenders:
            _consult(explanation, filtering, consultation)
        if explanation.feasible:
            _score(explanation, filtering, consultation, context.nominated_node(pod))
        elif not gate:
            failure = NoFit(filtering, consultation.as_filter(filtering))
            explanation.remedy = without_pausing(vet(consultation, failure.post_filter(), context, lambda: filtering))
            explanation.message = with_remedy(failure.summary, explanation.remedy)
    except AttemptError as error:
        explanation.message = explanation.message or str(error)
    return explanation


def blockers(filtering: Filtering, nodes: Nodes) -> list[tuple[str, Rejection]]:
    """Ask every plugin about every one of the nodes. `filtering` must be new."""
    try:
        filtering.pre_filter(exhaustive=True)
    except AttemptError:
        # A real attempt stops at the first refusal, and may never meet this error.
        if not filtering.refusals:
            raise
    found = [(plugin.name, _everywhere(nodes, refusal)) for plugin, refusal in filtering.refusals]
    for plugin in filtering.profile.filter:
        found += [(plugin.name, rejection) for rejection in _objections(filtering, plugin, nodes)]
    for plugin in filtering.narrowed_by:
        if plugin not in filtering.profile.filter or plugin.name not in dict(found):
            outside = ~nodes.among(filtering.candidates.rows)
            found.append((plugin.name, Rejection(outside, f"node(s) didn't satisfy plugin(s) [{plugin.name}]", True)))
    return [(name, rejection) for name, rejection in found if rejection.nodes.any()]


def _objections(filtering: Filtering, plugin: Plugin, nodes: Nodes) -> Sequence[Rejection]:
    """With the nominated pods added; and, where that passes, without."""
    held = filtering.held_room() if plugin.reads_other_pods else None
    try:
        plain = filtering.rejections(plugin, nodes)
        crowded = filtering.rejections(plugin, nodes.supposing(held)) if held else ()
    except AttemptError:
        # If it matters to a node that a real attempt would show this plugin, `feasible` has raised already.
        return ()
    for rejection in plain:
        for other in crowded:
            if other.reason == rejection.reason:
                rejection.nodes = rejection.nodes & ~other.nodes
    return [*crowded, *plain]


def _everywhere(nodes: Nodes, refusal: Unschedulable) -> Rejection:
    return Rejection(nodes.everywhere(True), refusal.reason, refusal.unresolvable, lambda _: refusal.detail)


def _gate(profile: Profile, pod: PodInfo) -> str | None:
    for plugin in profile.pre_enqueue:
        try:
            reason = plugin.pre_enqueue(pod)
        except Exception as error:
            raise plugin_failed("PreEnqueue", plugin, error) from error
        if reason is not None:
            return reason
    return None


def _consult(explanation: Explanation, filtering: Filtering, consultation: Consultation) -> None:
    """As in an attempt, the extenders see only the nodes that the plugins passed."""
    fitting, explanation.feasible = explanation.feasible, filtering.cluster.nodes_named(())
    passed = without_pausing(consultation.filter(objects_of(fitting)))
    without_pausing(consultation.prioritize(passed))
    explanation.feasible = fitting.where(fitting.named([node.key for node in passed]))
    rejector = consultation.as_filter(filtering)
    explanation.blockers += [(rejector.name, each) for each in filtering.rejections(rejector, explanation.nodes)]


def _score(explanation: Explanation, filtering: Filtering, consultation: Consultation, nominated: str) -> None:
    feasible = explanation.feasible
    takes_nominated = bool(nominated) and feasible.named([nominated]).any()
    try:
        explanation.scores = consultation.scores(filtering, feasible)
    except AttemptError:
        # A real attempt would not have scored at all.
        if len(feasible) > 1 and not takes_nominated:
            raise
    if not explanation.is_gated:
        totals = explanation.totals
        explanation.best = [nominated] if takes_nominated else feasible.where(totals == totals.max()).names
