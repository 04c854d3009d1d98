"""The interface of what looks for unknowns, and the answer as it is shown to them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from bayplan.api.notices import Unknown
from bayplan.api.pod import Pod
from bayplan.api.times import unix_seconds_if_valid
from bayplan.questions.result import Result
from bayplan.questions.scenario import Scenario
from bayplan.simulation.store import Ref, Store
from bayplan.simulation.workloads import WORKLOAD_KINDS, active_pods_of, template_of


class Case:
    """One answer, or one target of `drain --each`, with the workloads that it rests on."""

    def __init__(self, result: Result, sample_of: Callable[[Ref], Pod | None], *, is_one_run: bool = False) -> None:
        self.result, self.ok, self._sample_of = result, result.ok, sample_of
        # Whether no other seed was tried, so that what is left to chance fell only one way.
        self.is_one_run = is_one_run

    @cached_property
    def workloads(self) -> list[Ref]:
        """For a yes, all whose pods were made or moved. For a no, those that are its reason. A bare pod is its own."""
        return [workload for workload, is_well in self.result.subjects().items() if self.ok or not is_well]

    def pods(self) -> Iterator[tuple[Ref, Pod]]:
        """One pod that stands for the new pods of each of `workloads`."""
        for workload in self.workloads:
            if pod := self._sample_of(workload):
                yield workload, pod


class Finder(ABC):
    """It names one kind of thing that bayplan cannot see, and only where that could change the answer.

    It is made once for a question and may be shown thousands of cases, so it looks through the store only once.
    """

    def __init__(self, scenario: Scenario) -> None:
        # The cluster as the question left it, and as it was given.
        self.scenario, self.store, self.given = scenario, scenario.store, scenario.given

    @abstractmethod
    def find(self, case: Case) -> Iterable[Unknown]: ...


def time_of_input(given: Store) -> float | None:
    """A dump does not say when it was taken, so this is when its newest pod was created."""
    return unix_seconds_if_valid(max((pod.metadata.creation_timestamp or "" for pod in given.all(Pod)), default=""))


def sample_pod(store: Store, workload: Ref) -> Pod | None:
    """Its newest pod or, if it has none, its template."""
    found = store.find(workload)
    if isinstance(found, Pod):
        return found
    if pods := active_pods_of(store, workload):
        return max(pods, key=store.rank)
    if not isinstance(found, WORKLOAD_KINDS):
        return None
    template, own = template_of(found), found.metadata
    return Pod(replace(template.metadata, name=own.name, namespace=own.namespace), template.spec)
