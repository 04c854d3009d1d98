"""Changes to the cluster, and the hints that say which of them may help a waiting pod."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, Generic, TypeVar

from bayplan.api.meta import Object
from bayplan.cluster.shapes import PodInfo

T = TypeVar("T")


class Change(Flag):
    ADD = auto()
    DELETE = auto()
    # Set on every update, together with whichever of the following apply.
    UPDATE = auto()
    LABELS = auto()
    ANNOTATIONS = auto()
    # Of a node. TAINTS covers `spec.unschedulable`.
    TAINTS = auto()
    ALLOCATABLE = auto()
    CONDITIONS = auto()
    # Of a pod. SPEC is any change to the spec or controller; SCALE_DOWN, a request that is now lower.
    SPEC = auto()
    SCALE_DOWN = auto()
    TOLERATIONS = auto()
    TERMINATING = auto()
    CLAIMS = auto()

    ANY = ADD | DELETE | UPDATE


class OwnPod:
    """Stands for the waiting pod itself where a kind is expected. `Pod` stands for other, placed or nominated, pods."""


class Fetched(Object, frozen=True):
    """The kind of the event that a plugin's `fetch` has brought news."""

    kind = "Fetched"


@dataclass(frozen=True, slots=True)
class Event(Generic[T]):
    """`old` and `new` are `PodInfo` for pods, and the objects themselves for other kinds.

    The cluster has already changed when a hint sees the event.
    """

    kind: type[Object] | type[OwnPod]
    change: Change
    old: T | None
    new: T | None

    @property
    def sides(self) -> list[T]:
        """Those of `old` and `new` that exist."""
        return [side for side in (self.old, self.new) if side is not None]

    @property
    def subject(self) -> T:
        """The object as last seen."""
        return self.sides[-1]

    def flipped(self, test: Callable[[T], object]) -> bool:
        """Whether the test's truth changed; what does not exist fails it."""
        return self.gained(test) or self.lost(test)

    def gained(self, test: Callable[[T], object]) -> bool:
        return self.new is not None and bool(test(self.new)) and not (self.old is not None and test(self.old))

    def lost(self, test: Callable[[T], object]) -> bool:
        return self.old is not None and bool(test(self.old)) and not (self.new is not None and test(self.new))

    def altered(self, read: Callable[[T], object]) -> bool:
        """Whether what `read` gives changed; what does not exist gives None."""
        return (None if self.old is None else read(self.old)) != (None if self.new is None else read(self.new))


@dataclass(frozen=True, slots=True)
class Hint:
    """Retry a pod that this plugin rejected when one of these changes happens and `helps` (if given) says so.

    One pod answers for all waiting pods with the same `cache_key`, so `helps` must read no more of it than that.
    The kind `Object` stands for every kind that the plugin has no other hint for.
    """

    kind: type[Object] | type[OwnPod]
    changes: Change
    helps: Callable[[PodInfo, Event[Any]], bool] | None = None
