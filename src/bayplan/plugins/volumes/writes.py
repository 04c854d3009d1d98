"""Pre-bind: ask for the volumes that were promised, and wait until the PersistentVolume controller has bound them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from bayplan.api.meta import Object
from bayplan.api.node import Node
from bayplan.api.storage import (
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    ClaimReference,
    PersistentVolume,
    PersistentVolumeClaim,
)
from bayplan.framework import Handle, Patch, PluginError, Requests, WaitUntil, WriteError
from bayplan.plugins.volumes.bound import reaching


class Promise(NamedTuple):
    """A claim and the volume that it is to get, or None for a new one: as the watch showed them when it was made."""

    claim: PersistentVolumeClaim
    volume: PersistentVolume | None


class VolumeWrites:
    def __init__(self, handle: Handle, node: str, promises: list[Promise]) -> None:
        self._handle, self._cluster, self._node, self._promises = handle, handle.cluster, node, promises
        # The server's reply to each write, by kind and key.
        self._written: dict[tuple[type[Object], str], Object] = {}

    def run(self, seconds: float) -> Requests:
        try:
            for patch in self._patches():
                self._written[type(patch.target), patch.target.key] = yield patch
            deadline = self._handle.now + seconds
            yield self._wait(self._are_bound, deadline)
            # Only now are the names of the provisioned volumes known, to be watched.
            yield self._wait(self._are_within_reach, deadline)
        except TimeoutError:
            raise PluginError("binding volumes: context deadline exceeded") from None
        except (PluginError, WriteError) as error:
            raise PluginError(f"binding volumes: {error}") from error

    def _patches(self) -> list[Patch]:
        patches = [
            _reserving(volume, claim)
            for claim, volume in self._promises
            if volume and volume.spec.claim_ref != ClaimReference.to(claim)
        ]
        return patches + [
            _if_unchanged(claim, {SELECTED_NODE: self._node})
            for claim, volume in self._promises
            if volume is None and claim.selected_node is None
        ]

    def _wait(self, condition: Callable[[], bool], deadline: float) -> WaitUntil:
        watching: set[tuple[type[Object], str]] = {(Node, self._node)}
        for claim, volume in self._promises:
            watching.add((PersistentVolumeClaim, claim.key))
            watching.add((PersistentVolume, volume.key if volume else self._latest(claim).spec.volume_name))
        return WaitUntil(condition, watching, deadline - self._handle.now)

    def _are_bound(self) -> bool:
        if self._cluster.node(self._node) is None:
            raise PluginError(f'failed to get node "{self._node}": node "{self._node}" not found')
        # A list, so that one claim's failure is heard while another still waits.
        verdicts = [
            self._has_volume(claim, volume) if volume else self._is_provisioned(claim)
            for claim, volume in self._promises
        ]
        return all(verdicts)

    def _has_volume(self, claim: PersistentVolumeClaim, promised: PersistentVolume) -> bool:
        volume = self._cluster.get(PersistentVolume, promised.key)
        if volume is None:
            raise PluginError(f'failed to check binding: persistentvolume "{promised.key}" not found')
        if self._lags(volume):
            return False
        if not volume.is_reserved_for(claim):
            raise PluginError(f'ClaimRef got reset for pv "{volume.key}"')
        return self._latest(claim).is_bound

    def _is_provisioned(self, promised: PersistentVolumeClaim) -> bool:
        claim = self._latest(promised)
        if self._lags(claim):
            return False
        if not claim.metadata.annotations:
            raise PluginError(f'selectedNode annotation reset for PVC "{claim.metadata.name}"')
        if claim.selected_node != self._node:
            raise PluginError(f'provisioning failed for PVC "{claim.metadata.name}"')
        return claim.is_bound

    def _are_within_reach(self) -> bool:
        if not self._are_bound():
            return False
        nodes = self._cluster.nodes_named([self._node])
        for claim, _ in self._promises:
            volume = self._cluster.get(PersistentVolume, self._latest(claim).spec.volume_name)
            if volume is None:
                return False
            if not reaching(self._cluster, volume, nodes)[0]:
                mismatch = f'pv "{volume.key}" node affinity doesn\'t match node "{self._node}"'
                raise PluginError(f"{mismatch}: no matching NodeSelectorTerms")
        return True

    def _latest(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        latest = self._cluster.get(PersistentVolumeClaim, claim.key)
        if latest is None or latest.metadata.uid != claim.metadata.uid:
            raise PluginError(f'failed to check binding: persistentvolumeclaim "{claim.metadata.name}" not found')
        return latest

    def _lags(self, watched: Object) -> bool:
        """Whether the watch has yet to show our own write."""
        written = self._written.get((type(watched), watched.key), watched)
        seen, wanted = watched.metadata.resource_version, written.metadata.resource_version
        return seen.isdecimal() and wanted.isdecimal() and int(seen) < int(wanted)


def _reserving(volume: PersistentVolume, claim: PersistentVolumeClaim) -> Patch:
    metadata = claim.metadata
    reference = {"apiVersion": claim.api_version, "kind": claim.kind}
    reference |= {"namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid}
    annotations = {} if volume.spec.claim_ref else {BOUND_BY_CONTROLLER: "yes"}
    return _if_unchanged(volume, annotations, spec={"claimRef": reference})


def _if_unchanged(target: Object, annotations: dict[str, str], **fields: Any) -> Patch:
    version = target.metadata.resource_version
    metadata = {"annotations": annotations, **({"resourceVersion": version} if version else {})}
    return Patch(target, {"metadata": metadata, **fields})
