"""`explain` on a small cluster, and `--help`, beside `python -c "import numpy"`. Each is the best of several runs."""

import sys

from benchmarks.programs import run, scratch_file
from benchmarks.workloads import WORKLOADS
from tests.support.command import write_objects
from tests.support.scheduler_process import BAYPLAN

_RUNS, _NODES = 10, 10


def measure(settings):
    def seconds(*command):
        return min(run(*command).seconds for _ in range(settings.scaled(_RUNS)))

    numpy = seconds(sys.executable, "-c", "import numpy")
    with scratch_file("cluster.json") as file:
        write_objects(file, *WORKLOADS["basic"](_NODES))
        for arguments in (("explain", "-f", file), ("--help",)):
            ours = seconds(BAYPLAN, *arguments)
            yield f"{arguments[0]:14} {ours / numpy:.1f}× | import numpy {numpy:.3f} s | bayplan {ours:.3f} s"
