"""A Kubernetes scheduler that also answers what-if questions offline. Start with `bayplan.load`."""

from typing import TYPE_CHECKING

__all__ = [
    "CapacityResult",
    "Cluster",
    "CompareResult",
    "DrainEachResult",
    "DrainResult",
    "ExplainResult",
    "InputError",
    "Result",
    "RolloutResult",
    "SimulateResult",
    "load",
]

if TYPE_CHECKING:
    from bayplan.library import (
        CapacityResult,
        Cluster,
        CompareResult,
        DrainEachResult,
        DrainResult,
        ExplainResult,
        InputError,
        Result,
        RolloutResult,
        SimulateResult,
        load,
    )
else:

    def __getattr__(name):
        # The engine and NumPy load on first use, so that `bayplan --help` is instant.
        if name not in __all__:
            raise AttributeError(f"module 'bayplan' has no attribute {name!r}")
        from bayplan import library

        return getattr(library, name)

    def __dir__():
        return __all__
