"""PrioritySort: higher priority first, then whoever has been queued longest."""

from __future__ import annotations

from bayplan.framework import Plugin, PodInfo


class PrioritySort(Plugin):
    name = "PrioritySort"

    def queue_sort(self, pod: PodInfo, queued_at: float) -> tuple[int, float]:
        return -pod.shape.priority, queued_at
