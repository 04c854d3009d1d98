"""The warning that gangs are being placed as though they were none."""

from __future__ import annotations

from bayplan.api.pod import DEFAULT_SCHEDULER, Pod
from bayplan.config.schema import Configuration
from bayplan.offline.store import Store
from bayplan.plugins.coscheduling import GROUP_LABEL, Coscheduling, PodGroup


def gang_warnings(store: Store, config: Configuration) -> list[str]:
    if not store.all(PodGroup):
        return []
    without = {each.scheduler_name for each in config.profiles if Coscheduling.name not in each.plugins.enabled_names()}
    if len(without) < len(config.profiles):
        members = (pod for pod in store.all(Pod) if GROUP_LABEL in pod.metadata.labels)
        without &= {pod.spec.scheduler_name or DEFAULT_SCHEDULER for pod in members}
    if not without:
        return []
    return [
        f"the input has PodGroups, but Coscheduling is off for {', '.join(sorted(without))}, so their pods are placed "
        "one by one; to place them together, enable it under plugins.multiPoint in a --config file"
    ]
