"""A read-only copy of a live cluster, for the offline commands."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path

from bayplan.api.errors import InputError
from bayplan.api.kinds import KINDS
from bayplan.api.meta import Object
from bayplan.api.pod import Pod
from bayplan.live.client import ApiError, Client, retrying
from bayplan.live.credentials import Credentials, Source, is_in_cluster
from bayplan.live.reading import NotServedError, Read, list_objects

_TRIES = 3
_WITHOUT_WORKLOADS = "their missing replicas and default spreading are unknown"
_WITHOUT_VOLUMES = "where pods with persistent volumes can go is unknown"
_UNKNOWN_WITHOUT = {
    "Namespace": "which pods a namespaceSelector matches is unknown",
    "PriorityClass": "the priority of pods that do not exist yet is unknown",
    "RuntimeClass": "the overhead of pods that do not exist yet is unknown",
    "LimitRange": "the default requests of pods that do not exist yet are unknown",
    "ResourceQuota": "whether a quota would refuse new pods is unknown",
    "Node": "where any pod can go is unknown",
    "Pod": "how full the nodes are is unknown",
    "Service": "the default spreading of their pods is unknown",
    "PodDisruptionBudget": "whether a drain or a preemption breaks a budget is unknown",
    "PersistentVolume": _WITHOUT_VOLUMES,
    "PersistentVolumeClaim": _WITHOUT_VOLUMES,
}
_UNKNOWN_WITHOUT_GROUP = {
    "storage.k8s.io": _WITHOUT_VOLUMES,
    "resource.k8s.io": "where pods that claim devices can go is unknown",
}


def list_cluster(
    kubeconfig: str | None, context: str | None, kinds: Iterable[type[Object]]
) -> tuple[list[Object], list[str]]:
    """The objects of these kinds, and warnings. The cluster is found as kubectl finds it."""
    credentials = Credentials(_source(kubeconfig, context))
    try:
        listed = asyncio.run(_list_kinds(credentials, kinds))
    except ApiError as error:
        if error.status == HTTPStatus.UNAUTHORIZED:
            raise InputError(
                f"{credentials.access.server} rejected the kubeconfig's credentials; log in again"
            ) from None
        raise InputError(f"cannot read the cluster: {error}") from None
    return [obj for objects, _ in listed for obj in objects], [line for _, warnings in listed for line in warnings]


def _source(kubeconfig: str | None, context: str | None) -> Source:
    if named := kubeconfig or os.environ.get("KUBECONFIG"):
        return Source(named, context)
    default = Path.home() / ".kube" / "config"
    return Source() if is_in_cluster() and not context and not default.exists() else Source(str(default), context)


async def _list_kinds(credentials: Credentials, kinds: Iterable[type[Object]]) -> list[tuple[list[Object], list[str]]]:
    async with Client(credentials) as client:
        tasks = [asyncio.create_task(_list_kind(client, kind)) for kind in kinds]
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]


async def _list_kind(client: Client, kind: type[Object]) -> tuple[list[Object], list[str]]:
    async def list_once() -> list[Read]:
        reads: list[Read] = []
        await list_objects(client, kind, lambda read: reads.append(read._replace(text=None)))
        return reads

    try:
        reads = await retrying(list_once, _TRIES)
    except NotServedError:
        return [], []
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return [], [f"you may not list {kind.plural} across the cluster, so {_unknown_without(kind)}"]
    return [read.obj for read in reads if not read.problem], [_left_out(read) for read in reads if read.problem]


def _unknown_without(kind: type[Object]) -> str:
    if kind not in KINDS.values():
        return "a plugin that reads them sees none"
    group = kind.api_version.partition("/")[0]
    return _UNKNOWN_WITHOUT.get(kind.kind) or _UNKNOWN_WITHOUT_GROUP.get(group, _WITHOUT_WORKLOADS)


def _left_out(read: Read) -> str:
    obj = read.obj
    effect = (
        f", so node {obj.spec.node_name} is fuller than it seems" if isinstance(obj, Pod) and obj.spec.node_name else ""
    )
    return f"{obj.kind} {obj.key} cannot be read and is left out{effect}: {read.problem}"
