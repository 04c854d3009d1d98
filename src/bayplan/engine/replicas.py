"""The scheduling cycle for a run of replicas, which share one set-up and are judged by classes of nodes.

It chooses the very node that `Cycle` would, and draws the same random numbers. Whenever it is in doubt, or the pod does
not fit, it gives no answer, and the pod has an ordinary attempt.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from bayplan.cluster.arrays import ints
from bayplan.cluster.classes import ClassScore, NoClassesError, NodeClass, NodeClasses, Traits, nth_row
from bayplan.engine.context import Context
from bayplan.engine.errors import AttemptError
from bayplan.engine.filtering import Filtering
from bayplan.engine.pending import PendingPod
from bayplan.engine.sampling import Sampler
from bayplan.engine.scoring import Scoring
from bayplan.framework import Ints, NodeInfo, Plugin
from bayplan.framework.runs import RunPlugin

# Setting a run up costs about as much as this many ordinary cycles save.
_MIN_REPLICAS = 4
_MAX_PAUSE = 256


class Runs:
    """Starts a run where replicas are next in the queue, and keeps it for as long as nothing else happens."""

    def __init__(self, context: Context, sampler: Sampler) -> None:
        self._context, self._sampler, self._cluster = context, sampler, context.cluster
        self._run: Run | None = None
        # After a run that did not pay, so many replicas go without one; and twice as many after the next.
        self._paused_for, self._next_pause = 0, 1

    def choose(self, pending: PendingPod) -> str | None:
        """The pod's node, on which the caller must now place it."""
        if self._run and not self._run.goes_on_with(pending):
            self._end()
        try:
            if self._run is None:
                if not self._may_start(pending):
                    return None
                self._run = Run(self._context, pending)
            node = self._run.choose()
        except (NoClassesError, AttemptError):
            node = None
        if node is None:
            self._end()
        else:
            self._sampler.start += self._cluster.node_table.count
        return node

    def _may_start(self, pending: PendingPod) -> bool:
        shape, profile = pending.pod.shape, pending.profile
        if (
            shape.users < _MIN_REPLICAS
            or pending.sort_error
            or not self._context.queue.seems_next(shape, _MIN_REPLICAS - 1)
        ):
            return False
        if self._paused_for:
            self._paused_for -= 1
            return False
        if self._cluster.nominated or self._sampler.samples(profile) or not self._context.gates.behaviours.draws_ties:
            return False
        return profile.plan(shape).lineup.allows_runs

    def _end(self) -> None:
        if self._run and self._run.length >= _MIN_REPLICAS:
            self._next_pause = 1
        else:
            self._paused_for, self._next_pause = self._next_pause - 1, min(2 * self._next_pause, _MAX_PAUSE)
        self._run = None


class Run:
    def __init__(self, context: Context, pending: PendingPod) -> None:
        cluster, pod, profile = context.cluster, pending.pod, pending.profile
        self._cluster, self._random, self._shape, self.length = cluster, context.random, pod.shape, 0
        self._nodes, self._changes = cluster.node_table.by_row, cluster.node_table.all_changes
        self._filtering = filtering = Filtering(cluster, profile, pod)
        lineup = filtering.plan.lineup
        filtering.pre_filter(only=lineup.cached_pre_filter)
        if filtering.refusals or filtering.narrowed_by or not (nodes := filtering.passing_cached_filters()):
            raise NoClassesError
        self._scoring = scoring = Scoring(filtering, nodes, only_cached=True)
        traits = Traits(nodes)
        filters = [cast(RunPlugin, plugin).filter_by_class(pod, traits) for plugin in lineup.fresh_filters]
        self._filters = [rule for rule in filters if rule]
        scores = [(plugin, cast(RunPlugin, plugin).score_by_class(pod, traits)) for plugin in lineup.fresh_scores]
        scores += [(plugin, _normalizing(plugin, traits, raw)) for plugin, raw in scoring.cached_raw_scores()]
        self._scores = [(rule, profile.weights[plugin.name]) for plugin, rule in scores if rule]
        sums = scoring.cached_sum()
        self._classes = NodeClasses(traits, ints(nodes.size) if sums is None else sums)
        self._epoch, self._version = cluster.epoch, self._changes.version
        # Alike nodes fill up alike, so `_cached_score` mostly has its answer, by `NodeInfo.resources_key`.
        self._known: dict[bytes, int | None] | None = {} if lineup.caches_only_by_resources else None

    def goes_on_with(self, pending: PendingPod) -> bool:
        """Whether this is another replica, and all that has happened since the last choice is its placement."""
        cluster = self._cluster
        return (
            pending.pod.shape is self._shape
            and self._changes.version == self._version
            and cluster.epoch == self._epoch
            and not (cluster.nominated or pending.sort_error)
        )

    def choose(self) -> str | None:
        if self.length:
            self._classes.note_placement(self._node.row, self._cached_score(self._node))
        classes = self._classes.all
        for passing in self._filters:
            classes = passing(classes)
        if not classes:
            return None
        rows = self._classes.best_rows(classes, self._bonuses(classes) if self._scores and len(classes) > 1 else None)
        has_choice = len(classes) > 1 or classes[0].size > 1
        self._node: NodeInfo = self._nodes[nth_row(rows, self._random.randrange(rows.bit_count()) if has_choice else 0)]
        self._version += 1
        self.length += 1
        return self._node.name

    def _cached_score(self, node: NodeInfo) -> int | None:
        """None if a cached filter now rejects the node."""
        known, key = self._known, node.resources_key or node.new_resources_key()
        if known and key in known:
            return known[key]
        score = self._scoring.cached_sum_at(node.row) if self._filtering.still_passes(node.row) else None
        if known is not None:
            known[key] = score
        return score

    def _bonuses(self, classes: list[NodeClass]) -> list[int] | None:
        """For each class, the weighted sum of the scores that are not cached."""
        totals, feasible = None, self._classes.feasible(classes)
        for score, weight in self._scores:
            if isinstance(scores := score(feasible), np.ndarray):
                totals = scores * weight if totals is None else totals + scores * weight
        return None if totals is None else totals.tolist()


def _normalizing(plugin: Plugin, traits: Traits, raw: Ints) -> ClassScore:
    trait = traits.add(raw)
    return lambda feasible: plugin.normalize(feasible.traits[trait])
