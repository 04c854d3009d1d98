"""What an attempt runs for pods of one shape: the plugins that they concern, and where their answers are kept."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

from bayplan.cluster.kept import Kept
from bayplan.framework import SKIP, Cluster, Depends, Plugin, Shape

# Plugins whose answers depend on the same things, and are kept together as one array.
Group: TypeAlias = tuple[Plugin, ...]

_KEPT = (Depends.NODE, Depends.NODE_RESOURCES, Depends.NODE_AND_ITS_PODS)


class Lineup:
    """A profile's plugins at each point of an attempt, less the idle ones. Many shapes share one."""

    def __init__(
        self, at: Mapping[str, Sequence[Plugin]], idle: Collection[Plugin], unkept: Collection[Plugin]
    ) -> None:
        def running(point: str) -> list[Plugin]:
            return [each for each in at[point] if each not in idle]

        self.idle_states = dict.fromkeys(idle, SKIP)
        self.pre_filter, self.filter = running("preFilter"), running("filter")
        self.pre_score, self.score = running("preScore"), running("score")
        self.reserve, self.pre_bind = running("reserve"), running("preBind")
        self.filters_reading_pods = [each for each in self.filter if each.reads_other_pods]
        self.kept_filters = _groups([each for each in self.filter if each not in unkept])
        self.fresh_filters = [each for each in self.filter if each in unkept or each.depends_on not in _KEPT]
        # Scores that need no normalising are kept as one weighted sum; the others one by one.
        self.summed_scores = _groups([each for each in self.score if not _normalizes(each)])
        self.single_scores = [each for each in self.score if _normalizes(each) and each.depends_on in _KEPT]
        self.fresh_scores = [each for each in self.score if each.depends_on not in _KEPT]


class Plan:
    """It holds for one `Cluster.epoch`."""

    __slots__ = ("epoch", "filters", "lineup", "single_scores", "summed_scores")

    def __init__(self, cluster: Cluster, lineup: Lineup, shape: Shape) -> None:
        self.epoch, self.lineup = cluster.epoch, lineup
        self.filters = [(group, _kept(cluster, "filter", group, shape)) for group in lineup.kept_filters]
        self.summed_scores = [(group, _kept(cluster, "sum", group, shape)) for group in lineup.summed_scores]
        self.single_scores = [(each, _kept(cluster, "score", (each,), shape)) for each in lineup.single_scores]


def _kept(cluster: Cluster, purpose: str, group: Group, shape: Shape) -> Kept:
    key: list[object] = [purpose, group]
    for plugin in group:
        key.append(plugin.cache_key(shape))
    kept = cluster.kept(tuple(key), group[0].depends_on)
    if shape.users > 1:
        kept.expect_reuse()
    return kept


def _groups(plugins: Sequence[Plugin]) -> list[Group]:
    groups = (tuple(each for each in plugins if each.depends_on is depends) for depends in _KEPT)
    return [group for group in groups if group]


def _normalizes(plugin: Plugin) -> bool:
    return type(plugin).normalize is not Plugin.normalize
