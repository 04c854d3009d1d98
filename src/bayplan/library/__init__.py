"""The command line's questions for Python programs. Users import these names from `bayplan`."""

from bayplan.api.errors import InputError
from bayplan.library.cluster import Cluster, load
from bayplan.library.results import (
    CapacityResult,
    CompareResult,
    DrainEachResult,
    DrainResult,
    ExplainResult,
    Result,
    RolloutResult,
    SimulateResult,
)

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
