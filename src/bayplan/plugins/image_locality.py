"""ImageLocality: favour nodes that already hold the pod's large images, the more so the commoner they are."""

from __future__ import annotations

from functools import partial

import numpy as np

from bayplan.api.node import Node
from bayplan.cluster.classes import ClassScore, Traits
from bayplan.framework import MAX_SCORE, Cluster, Handle, Index, Ints, NodeCounts, Nodes, PodInfo, Shape
from bayplan.framework.runs import RunPlugin

_MIN_BYTES = 23 * 2**20
_MAX_BYTES_PER_CONTAINER = 1000 * 2**20


class NodeImages(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # For each name: the size that was first reported, and the rows that have it.
        self.by_name: dict[str, tuple[int, NodeCounts]] = {}

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        if (old.status.images if old else ()) == (new.status.images if new else ()):
            return
        for name in _sizes(old):
            holders = self.by_name[name][1]
            holders.add(row, -1)
            if not holders:
                self.cluster.journal.on_restore(partial(self._restore_size, name, self.by_name.pop(name)[0]))
        for name, size in _sizes(new).items():
            if name not in self.by_name:
                self.by_name[name] = size, NodeCounts()
            self.by_name[name][1].add(row, +1)

    def _restore_size(self, name: str, size: int) -> None:
        if name in self.by_name:
            self.by_name[name] = size, self.by_name[name][1]


class ImageLocality(RunPlugin):
    name = "ImageLocality"

    def __init__(self, args: object, handle: Handle) -> None:
        super().__init__(args, handle)
        self._held = self.cluster.index(NodeImages).by_name
        self._images = _images_with_volumes if handle.gates.behaviours.scores_image_volumes else _images

    def concerns(self, shape: Shape) -> bool:
        return bool(self._held) and not self._held.keys().isdisjoint(shape.parsed(self._images))

    def score(self, pod: PodInfo, nodes: Nodes, state: None) -> Ints | int:
        if not self.concerns(pod.shape):
            return 0
        key = pod.shape.parsed(self._images), len(pod.shape.parsed(_images))
        return nodes.take(self.cluster.until_a_node_changes((self, key), partial(self._scores_by_row, *key)))

    def score_by_class(self, pod: PodInfo, traits: Traits) -> ClassScore | None:
        if isinstance(scores := self.score(pod, traits.nodes, None), int):
            return None
        trait = traits.add(scores)
        return lambda feasible: feasible.traits[trait]

    def _scores_by_row(self, images: tuple[str, ...], containers: int) -> Ints:
        held = np.zeros(self.cluster.node_table.capacity, np.int64)
        for size, holders in filter(None, map(self._held.get, images)):
            held[holders.rows] += _as_int64(size * (len(holders.rows) / len(self.cluster.nodes)))
        most = _MAX_BYTES_PER_CONTAINER * containers
        scores: Ints = MAX_SCORE * (held.clip(_MIN_BYTES, most) - _MIN_BYTES) // (most - _MIN_BYTES)
        return scores


def _as_int64(size: float) -> int:
    """A node may report any size. As in Go on amd64, one that does not fit is the least int64, and sums wrap around."""
    return int(size) if abs(size) < 2**63 else -(2**63)


def _sizes(node: Node | None) -> dict[str, int]:
    return {name: image.size_bytes for image in reversed(node.status.images) for name in image.names} if node else {}


def _images(shape: Shape) -> tuple[str, ...]:
    return tuple([_tagged(container.image) for container in shape.spec.init_containers + shape.spec.containers])


def _images_with_volumes(shape: Shape) -> tuple[str, ...]:
    return (*_images(shape), *(_tagged(volume.image.reference) for volume in shape.spec.volumes if volume.image))


def _tagged(name: str) -> str:
    return name if name.rfind(":") > name.rfind("/") else f"{name}:latest"
