"""An attempt in which no node fitted: the message, the rejectors, and post-filter."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from bayplan.engine.errors import plugin_failed
from bayplan.engine.filtering import Filtering, Tally
from bayplan.framework import Nodes, Plugin, Remedy, unavailable_message

NO_NODES = "no nodes available to schedule pods"


class NoFit:
    """Implements `framework.Failure`. `last_filters` run after the profile's own."""

    def __init__(self, filtering: Filtering, *last_filters: Plugin) -> None:
        self._filtering, self._filters = filtering, (*filtering.plan.lineup.filter, *last_filters)
        cluster, tally = filtering.cluster, Tally()
        self._refusal = next((each for each in filtering.refusals if each[1].unresolvable), None)
        self.refused_outright = self._refusal is not None
        self._refusal = self._refusal or next(reversed(filtering.refusals), None)
        if self._refusal:
            tally.rejectors[self._refusal[0]] = None
            tally.resolvable_rows = [] if self.refused_outright else [cluster.nodes.rows]
        else:
            filtering.sift(filtering.candidates, tally, self._filters)
            if filtering.narrowed_by:
                names = " ".join(sorted(plugin.name for plugin in filtering.narrowed_by))
                tally.reasons[f"node(s) didn't satisfy plugin(s) [{names}]"] += len(cluster.nodes) - len(
                    filtering.candidates
                )
                tally.rejectors |= dict.fromkeys(filtering.narrowed_by)
        self.tally = tally
        self.resolvable = cluster.nodes_at(np.concatenate([np.zeros(0, np.int64), *tally.resolvable_rows]))

    @property
    def rejectors(self) -> tuple[Plugin, ...]:
        """They include whoever stood in preemption's way, since a change for them may let it succeed."""
        return tuple(self.tally.rejectors)

    def state(self, plugin: str) -> object:
        instance = self._filtering.profile.plugins.get(plugin)
        return None if instance is None else self._filtering.states.get(instance)

    def fitting(self, nodes: Nodes, reasons: Counter[str] | None = None) -> Nodes:
        tally = Tally(reasons)
        if self._refusal:
            # The refusal was not about any node's pods, so removing them changes nothing.
            tally.reasons[self._refusal[1].reason] += len(nodes)
            return nodes.where(nodes.everywhere(False))
        fitting = self._filtering.sift(nodes, tally, self._filters)
        self.tally.rejectors |= tally.rejectors
        return fitting

    def still_fitting(self, nodes: Nodes) -> Nodes:
        return self._filtering.sift(nodes, plugins=self._filtering.plan.lineup.filters_reading_pods)

    def post_filter(self) -> Remedy:
        """The plugins' remedies as one."""
        combined = Remedy()
        for plugin in self._filtering.profile.post_filter:
            try:
                remedy = plugin.post_filter(self._filtering.pod, self)
            except Exception as error:
                raise plugin_failed("PostFilter", plugin, error) from error
            nominate = combined.nominate if remedy.nominate is None else remedy.nominate
            is_last = remedy.final or remedy.victims
            reason = remedy.reason if is_last else ", ".join(filter(None, (combined.reason, remedy.reason)))
            combined = replace(remedy, reason=reason, nominate=nominate, writes=combined.writes + remedy.writes)
            if is_last:
                break
        return combined

    @property
    def summary(self) -> str:
        reasons = self._refusal[1].reason if self._refusal else self.tally.reasons
        return unavailable_message(len(self._filtering.cluster.nodes), reasons)


def with_remedy(summary: str, remedy: Remedy) -> str:
    return f"{summary} {remedy.reason}".rstrip()


def without_preemption(message: str | None) -> str:
    """The scheduler's message, less what it says of preemption."""
    return (message or "").partition(" preemption: ")[0]
