"""A profile: one `schedulerName`, with its plugins made and sorted into extension points."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import count

from bayplan.config import schema
from bayplan.config.extension_points import resolve
from bayplan.framework import Depends, Handle, Plugin, Shape
from bayplan.framework.arguments import read_args

_KEPT = (Depends.NODE, Depends.NODE_RESOURCES, Depends.NODE_AND_ITS_PODS)
_group_numbers = count()


class Group:
    """Plugins whose answers depend on the same things, and are kept together as one array."""

    def __init__(self, depends: Depends, plugins: list[Plugin]) -> None:
        self.depends, self.plugins = depends, plugins
        self._number = next(_group_numbers)

    def cache_key(self, shape: Shape) -> Hashable:
        return self._number, *[plugin.cache_key(shape) for plugin in self.plugins]


class Profile:
    def __init__(
        self, config: schema.Profile, percentage: int, classes: Sequence[type[Plugin]], handle: Handle
    ) -> None:
        self.name = config.scheduler_name
        own_percentage = config.percentage_of_nodes_to_score
        self.percentage_of_nodes_to_score = percentage if own_percentage is None else own_percentage
        by_name = {each.name: each for each in classes}
        enabled = resolve(config, {name: each.extension_points() for name, each in by_name.items()})
        self.weights = {each.name: each.weight for each in enabled["score"]}
        names = dict.fromkeys(each.name for point in enabled.values() for each in point)
        args = {name: read_args(by_name[name], config.args(name), f"pluginConfig[{name}].args") for name in names}
        self.plugins = {name: by_name[name](args[name], handle) for name in names}
        at = {point: [self.plugins[each.name] for each in listed] for point, listed in enabled.items()}

        self.pre_enqueue, self.queue_sort = at["preEnqueue"], at["queueSort"][0]
        self.pre_filter, self.filter, self.post_filter = at["preFilter"], at["filter"], at["postFilter"]
        self.pre_score, self.score = at["preScore"], at["score"]
        self.reserve, self.permit = at["reserve"], at["permit"]
        self.pre_bind, self.bind, self.post_bind = at["preBind"], at["bind"], at["postBind"]

        self.without_pre_filter = _unprepared(self.filter, self.pre_filter, "preFilter")
        self.without_pre_score = _unprepared(self.score, self.pre_score, "preScore")
        self.kept_filters = _groups([each for each in self.filter if each not in self.without_pre_filter])
        self.fresh_filters = [each for each in self.filter if not any(each in g.plugins for g in self.kept_filters)]
        self.filters_reading_pods = [each for each in self.filter if each.reads_other_pods]
        # Scores that need no normalising are kept as one weighted sum; the others one by one.
        self.summed_scores = _groups([each for each in self.score if type(each).normalize is Plugin.normalize])
        self.single_scores = [
            Group(each.depends_on, [each])
            for each in self.score
            if not any(each in g.plugins for g in self.summed_scores)
        ]

    def add_filter(self, plugin: Plugin) -> None:
        """Run one of the engine's own filters, first, from now on."""
        if plugin not in self.filter:
            for plugins in (self.pre_filter, self.filter, self.fresh_filters):
                plugins.insert(0, plugin)


def _groups(plugins: list[Plugin]) -> list[Group]:
    groups = (Group(depends, [each for each in plugins if each.depends_on is depends]) for depends in _KEPT)
    return [group for group in groups if group.plugins]


def _unprepared(plugins: list[Plugin], prepared: list[Plugin], point: str) -> list[Plugin]:
    """Those that need the earlier point, which the configuration has disabled."""
    needing = (each for each in plugins if point in each.extension_points() and point not in each.optional_points)
    return [each for each in needing if each not in prepared]
