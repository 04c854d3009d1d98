"""The four things that can be asked of an extender, and its replies. Each call is an action for the driver."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from bayplan.api.node import Node
from bayplan.api.pod import Pod
from bayplan.config.schema import Extender

VictimT = TypeVar("VictimT")


class ExtenderError(Exception):
    """The call failed. It is `in_doubt` if the extender may have acted on it all the same."""

    def __init__(self, message: str, *, in_doubt: bool = False) -> None:
        super().__init__(message)
        self.in_doubt = in_doubt


class Veto(NamedTuple):
    reason: str
    # Whether removing pods cannot help.
    unresolvable: bool


class Filtered(NamedTuple):
    passed: Sequence[str]
    # An extender need not say why it leaves a node out.
    vetoes: Mapping[str, Veto]
    # Whether it answered with Node objects rather than names.
    as_objects: bool


@dataclass(frozen=True, slots=True)
class Candidate(Generic[VictimT]):
    """What preempting on one node would cost."""

    victims: Sequence[VictimT]
    budget_violations: int


@dataclass(eq=False, slots=True)
class FilterCall:
    """Answered with `Filtered`."""

    extender: Extender
    pod: Pod
    nodes: Sequence[Node]


@dataclass(eq=False, slots=True)
class PrioritizeCall:
    """Answered with (node, score) pairs."""

    extender: Extender
    pod: Pod
    nodes: Sequence[Node]


@dataclass(eq=False, slots=True)
class PreemptCall:
    """Answered with the candidates that remain, by node, their victims given as UIDs."""

    extender: Extender
    pod: Pod
    candidates: Mapping[str, Candidate[Pod]]


@dataclass(eq=False, slots=True)
class BindCall:
    extender: Extender
    pod: Pod
    node: str


ExtenderCall: TypeAlias = FilterCall | PrioritizeCall | PreemptCall | BindCall
