"""Finds the selectors that may match a pod without trying them all."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from typing import Generic, TypeAlias, TypeVar

from bayplan.api.meta import Labels
from bayplan.api.selectors import Selector

T = TypeVar("T", bound=Hashable)

# (namespace, label key, label value) that a matching pod must have; None stands for any.
_Anchor: TypeAlias = tuple[str | None, str | None, str | None]


class SelectorIndex(Generic[T]):
    """Files each item under the rarest of the labels that its selector requires."""

    def __init__(self) -> None:
        self._buckets: dict[_Anchor, dict[T, Selector]] = {}
        self._anchors: dict[T, list[_Anchor]] = {}

    def __len__(self) -> int:
        return len(self._anchors)

    def add(self, item: T, selector: Selector, namespaces: Collection[str] | None) -> None:
        scopes: Collection[str | None] = (None,) if namespaces is None else namespaces
        required = selector.requirements
        choices: list[list[_Anchor]] = (
            [[(s, r.key, v) for s in scopes for v in set(r.values)] for r in required if r.operator == "In"]
            or [[(s, r.key, None) for s in scopes] for r in required if r.operator == "Exists"]
            or [[(s, None, None) for s in scopes]]
        )
        anchors = min(choices, key=lambda choice: sum(len(self._buckets.get(anchor, ())) for anchor in choice))
        self._anchors[item] = anchors
        for anchor in anchors:
            self._buckets.setdefault(anchor, {})[item] = selector

    def discard(self, item: T) -> None:
        for anchor in self._anchors.pop(item, ()):
            del self._buckets[anchor][item]
            if not self._buckets[anchor]:
                del self._buckets[anchor]

    def matching(self, namespace: str, labels: Labels) -> list[T]:
        if not self._buckets:
            return []
        buckets = filter(None, map(self._buckets.get, _anchors_of(namespace, labels)))
        return [item for bucket in buckets for item, selector in bucket.items() if selector.matches(labels)]


def _anchors_of(namespace: str, labels: Labels) -> Iterator[_Anchor]:
    for scope in (namespace, None):
        yield scope, None, None
        for key, value in labels.items():
            yield scope, key, value
            yield scope, key, None
