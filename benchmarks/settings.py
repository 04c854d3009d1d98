"""What the command line tells every benchmark."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support.control_plane import ControlPlane

FULL_NODE_COUNT = 5000


@dataclass(frozen=True)
class Settings:
    scale: float = 1
    # Empty for each benchmark's usual ones.
    workloads: Sequence[str] = ()
    trace: Path | None = None
    pods: Path | None = None
    limit: float | None = None
    # Gives a context manager of an empty control plane.
    new_plane: Callable = ControlPlane

    def scaled(self, count):
        return max(1, int(count * self.scale))

    @property
    def node_count(self):
        return max(10, self.scaled(FULL_NODE_COUNT))

    def chosen_from(self, usual):
        return [name for name in usual if name in self.workloads or not self.workloads]
