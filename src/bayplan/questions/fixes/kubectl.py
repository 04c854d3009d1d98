"""kubectl commands for a POSIX shell, in which whatever the input says stays one word of text."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable

from bayplan.api.meta import Object, group_of
from bayplan.api.pod import Pod


def kubectl(verb: str, target: Object, *arguments: str) -> str:
    """The target is given as KIND/NAME, which no name can turn into a flag."""
    kind = target.kind.lower()
    group = group_of(target.api_version)
    # Several projects have a PodGroup.
    name = f"{kind}.{group}" if "." in group else kind
    scope = ("-n", target.metadata.namespace) if target.namespaced else ()
    return shlex.join(["kubectl", verb, f"{name}/{target.metadata.name}", *scope, *arguments])


def patch(target: Object, body: object, *flags: str) -> str:
    return kubectl("patch", target, *flags, "-p", _compact(body))


def create(document: object) -> str:
    return f"printf %s {shlex.quote(_compact(document))} | kubectl create -f -"


def delete(pods: Iterable[Pod]) -> list[str]:
    """One command for each namespace. A controller may have been quicker, or may not have made the pod yet."""
    names: dict[str, list[str]] = {}
    for pod in pods:
        names.setdefault(pod.metadata.namespace, []).append(f"pod/{pod.metadata.name}")
    return [
        shlex.join(["kubectl", "delete", *targets, "-n", namespace, "--ignore-not-found"])
        for namespace, targets in names.items()
    ]


def _compact(body: object) -> str:
    return json.dumps(body, separators=(",", ":"))
