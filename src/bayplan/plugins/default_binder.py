"""DefaultBinder: bind through the pod's `binding` subresource."""

from __future__ import annotations

from bayplan.framework import Bind, Plugin, PodInfo, Requests


class DefaultBinder(Plugin):
    name = "DefaultBinder"

    def bind(self, pod: PodInfo, node: str, state: None) -> Requests:
        yield Bind(pod.object, node)
