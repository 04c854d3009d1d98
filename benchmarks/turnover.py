"""Memory over a million pods created and deleted, each with its own size, labels and selector. 1× is flat."""

import multiprocessing
import os
import sys
from collections import deque
from concurrent.futures import ProcessPoolExecutor

from benchmarks.bare_engine import BareEngine, as_object
from benchmarks.racing import memory_mib
from benchmarks.workloads import nodes, one_to_a_node, over_zones, pod

_PODS = 1_000_000


def measure(settings):
    count = max(100, settings.scaled(_PODS))
    # In this process, growth could hide in what earlier benchmarks have freed.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        marks = fresh.submit(_turn_over, settings.node_count, count).result()
    (early_mib, early_blocks), (late_mib, late_blocks) = marks
    yield (
        f"{'pods':14} {late_mib / early_mib:.2f}× the memory, {late_blocks / early_blocks:.2f}× the Python objects"
        f" | after {count // 10} pods: {early_mib:.0f} MiB | after {count}: {late_mib:.0f} MiB"
    )


def _turn_over(node_count, count):
    """What is in use after a tenth of the pods, and after all. As many are alive at both times."""
    engine, alive, marks = BareEngine(nodes(node_count)), deque(), []
    for number in range(1, count + 1):
        name, rule = f"job-{number}", one_to_a_node if number % 2 else over_zones
        alive.append(as_object(pod(name, name, memory=f"{65536 + number}Ki", **rule(name))))
        engine.place(alive[-1])
        if len(alive) > min(node_count, count // 20):
            engine.delete(alive.popleft())
        if number in (count // 10, count):
            marks.append((memory_mib(os.getpid(), "VmRSS"), sys.getallocatedblocks()))
    return marks
