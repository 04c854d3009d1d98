"""Pre-score and score for one attempt."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from bayplan.engine.errors import AttemptError, plugin_failed
from bayplan.engine.filtering import Filtering
from bayplan.engine.profile import Group
from bayplan.framework import SKIP, Depends, Ints, Nodes, Plugin, PluginError


class Scoring:
    def __init__(self, filtering: Filtering, feasible: Nodes) -> None:
        self.cluster, self.profile, self.pod = filtering.cluster, filtering.profile, filtering.pod
        self.nodes = feasible
        self._filter_states = filtering.states
        self._states: dict[Plugin, Any] = {}
        for plugin in self.profile.pre_score:
            try:
                self._states[plugin] = plugin.pre_score(self.pod, feasible, filtering.states.get(plugin))
            except Exception as error:
                raise plugin_failed("PreScore", plugin, error) from error
        if self.profile.without_pre_score:
            plugin = self.profile.without_pre_score[0]
            fault = PluginError(f'reading "PreScore{plugin.name}" from cycleState: not found; enable its preScore')
            raise plugin_failed("Score", plugin, fault)

    def ranking(self) -> Ints | None:
        """The totals less what all nodes share, from kept answers where possible. None if nothing tells them apart."""
        total = None
        for group in self.profile.summed_scores:
            part = self._kept(group, partial(self._weighted_sum, group.plugins))
            total = part if total is None else total + part
        for group in self.profile.single_scores:
            plugin = group.plugins[0]
            if self._states.get(plugin) is SKIP:
                continue
            if group.depends is Depends.ANYTHING:
                scores = self._normalized(plugin, self._raw(plugin, self.nodes))
            else:
                scores = self._normalized(plugin, self._kept(group, partial(self._raw_array, plugin)))
            if isinstance(scores, np.ndarray):
                part = self._weighted(plugin, scores)
                total = part if total is None else total + part
        return total

    def by_plugin(self) -> dict[str, Ints]:
        """Each plugin's normalised and weighted scores, worked out afresh."""
        scoring = (plugin for plugin in self.profile.score if self._states.get(plugin) is not SKIP)
        scores = {plugin: self._normalized(plugin, self._raw_array(plugin, self.nodes)) for plugin in scoring}
        return {plugin.name: self._weighted(plugin, _for_each(self.nodes, each)) for plugin, each in scores.items()}

    def _kept(self, group: Group, compute: partial[Ints]) -> Ints:
        try:
            return self.cluster.cached(self.pod.shape.parsed(group.cache_key), group.depends, self.nodes, compute)
        except AttemptError:
            # What is kept covers every node, and a plugin need not be able to score those that do not fit.
            return compute(self.nodes)

    def _weighted_sum(self, plugins: list[Plugin], nodes: Nodes) -> Ints:
        total = None
        for plugin in plugins:
            if self._states.get(plugin) is not SKIP:
                part = self._weighted(plugin, self._raw_array(plugin, nodes))
                total = part if total is None else total + part
        return _for_each(nodes, 0) if total is None else total

    def _weighted(self, plugin: Plugin, scores: Ints) -> Ints:
        weight = self.profile.weights[plugin.name]
        return scores if weight == 1 else scores * weight

    def _raw(self, plugin: Plugin, nodes: Nodes) -> Ints | int:
        state = self._states[plugin] if plugin in self._states else self._filter_states.get(plugin)
        try:
            return plugin.score(self.pod, nodes, state)
        except Exception as error:
            raise plugin_failed("Score", plugin, error) from error

    def _raw_array(self, plugin: Plugin, nodes: Nodes) -> Ints:
        return _for_each(nodes, self._raw(plugin, nodes))

    def _normalized(self, plugin: Plugin, scores: Ints | int) -> Ints | int:
        if not isinstance(scores, np.ndarray):
            return scores
        try:
            return plugin.normalize(scores)
        except Exception as error:
            raise plugin_failed("NormalizeScore", plugin, error) from error


def _for_each(nodes: Nodes, scores: Ints | int) -> Ints:
    return scores if isinstance(scores, np.ndarray) else np.full(len(nodes), scores, np.int64)
