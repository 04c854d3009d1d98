"""What every question starts from: a loaded cluster, and the scheduler that serves it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bayplan.config.gates import FeatureGates
from bayplan.config.schema import Configuration
from bayplan.engine.engine import Engine
from bayplan.engine.pending import Observer
from bayplan.framework import Plugin
from bayplan.offline.store import Store


@dataclass(frozen=True)
class Scenario:
    store: Store
    config: Configuration
    gates: FeatureGates
    plugins: Sequence[type[Plugin]] = ()
    seed: int = 0
    # Score a sample of a large cluster's nodes, from a random start, as kube-scheduler does.
    sample_like_upstream: bool = False
    # Where names without a namespace are looked up.
    namespace: str = "default"
    load_seconds: float = 0.0

    @property
    def warnings(self) -> list[str]:
        left_out = ["the configuration's extenders were left out, so their verdicts are unknown"]
        return [*self.gates.warnings, *(left_out if self.config.extenders else ()), *self.store.warnings]

    def engine(self, observer: Observer | None = None) -> Engine:
        """A new engine that knows no objects yet. Offline there is no periodic flush: hints alone wake pods."""
        return Engine(
            self.config,
            self.gates,
            plugins=self.plugins,
            seed=self.seed,
            observer=observer,
            flush_after=None,
            sample_like_upstream=self.sample_like_upstream,
        )
