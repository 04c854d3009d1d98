"""Readings that come from no file, and laying one reading over another."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime

from bayplan.api.custom_workloads import CustomResource, CustomWorkload
from bayplan.api.kinds import KINDS, to_dict
from bayplan.api.meta import Object, group_of
from bayplan.inputs.reading import Document, Reading, read_object
from bayplan.inputs.reading.capture import Capture, in_utc
from bayplan.inputs.reading.digests import Digest
from bayplan.inputs.reading.documents import THE_CLUSTER
from bayplan.inputs.saving import stored_objects
from bayplan.live.connection import Connection
from bayplan.simulation.store import Store


def read_cluster(connection: Connection, custom_kinds: Sequence[type[Object]]) -> Reading:
    # These are slow to import, and most questions read only files.
    from concurrent.futures import ThreadPoolExecutor

    from bayplan.live.listing import list_cluster

    by_name = {(group_of(kind.api_version), kind.kind): kind for kind in (*KINDS.values(), *custom_kinds)}
    kinds = [kind for kind in by_name.values() if kind is not CustomWorkload]
    now = datetime.now(UTC)
    if _is_in_event_loop():
        with ThreadPoolExecutor(1) as thread:
            listing = thread.submit(list_cluster, connection, kinds).result()
    else:
        listing = list_cluster(connection, kinds)
    documents = [Document(obj, THE_CLUSTER, layer=0) for obj in listing.objects if not isinstance(obj, CustomResource)]
    warnings = list(listing.warnings)
    for resource in (obj for obj in listing.objects if isinstance(obj, CustomResource)):
        tree, kind = to_dict(resource), type(resource)
        if workload := read_object(tree, THE_CLUSTER, namespace="", warnings=warnings, extra_kinds=[kind]):
            documents.append(Document(workload, THE_CLUSTER, layer=0))
    return Reading(
        documents,
        warnings,
        set(),
        set(listing.forbidden_kinds),
        server_version=listing.version,
        capture=Capture(listing.cluster, in_utc(now)),
        digests=[Digest("the live cluster", "objects", None)],
    )


def read_store(store: Store, origin: Reading) -> Reading:
    """As though it were dumped and read again. Its warnings stay, since what they tell of has shaped it.

    `origin` is the reading that the store was loaded from.
    """
    documents = [Document(obj, THE_CLUSTER, layer=0) for obj in stored_objects(store)]
    return Reading(
        documents,
        store.warnings,
        set(store.foreign_kinds),
        set(store.forbidden_kinds),
        store.unknowns,
        list(store.gaps),
        store.server_version,
        origin.capture,
        origin.digests,
    )


def laid_over(below: Reading, above: Reading) -> Reading:
    """As though the inputs of `above` were given after those of `below`."""
    layers = 1 + max((document.layer for document in below.documents), default=0)
    return Reading(
        [*below.documents, *(document._replace(layer=document.layer + layers) for document in above.documents)],
        [*below.warnings, *above.warnings],
        below.foreign_kinds | above.foreign_kinds,
        below.forbidden_kinds | above.forbidden_kinds,
        [*below.unknowns, *above.unknowns],
        [*below.gaps, *above.gaps],
        below.server_version or above.server_version,
        below.capture or above.capture,
        [*below.digests, *above.digests],
        [*below.shortcuts, *above.shortcuts],
    )


def _is_in_event_loop() -> bool:
    """A notebook's thread has a loop running already, and cannot start another."""
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
