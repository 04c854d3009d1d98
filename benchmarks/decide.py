"""Deciding alone, beside kube-scheduler.

kube-scheduler has its defaults, so it scores a sample of the nodes. Its writes are throttled, so it has the cores to
itself, and its time is its own algorithm metric. bayplan scores every node, and its time is `simulate`'s
`schedulingSeconds`. CPU and memory are those of the whole process, reading the cluster included.
"""

import re
import time

from benchmarks.claim_workloads import CLAIM_WORKLOADS
from benchmarks.programs import simulate
from benchmarks.racing import cpu_seconds, load, memory_mib
from benchmarks.workloads import WORKLOADS
from tests.support.scheduler_process import SchedulerProcess

RACED = WORKLOADS | CLAIM_WORKLOADS
_ALGORITHM = "scheduler_scheduling_algorithm_duration_seconds"
_LIMIT_SECONDS, _LIMIT_SECONDS_WITH_CLAIMS = 900, 60


def measure(settings):
    for name in settings.chosen_from(RACED):
        objects = RACED[name](settings.node_count)
        limit = settings.limit or (_LIMIT_SECONDS_WITH_CLAIMS if name in CLAIM_WORKLOADS else _LIMIT_SECONDS)
        with settings.new_plane() as plane:
            their_rate, theirs = _kube_scheduler_decides(plane, objects, limit)
        ours = simulate(objects)
        described = _described(ours.rate, ours.pods, ours.run.cpu_seconds, ours.run.peak_mib)
        yield f"{name:14} {ours.rate / their_rate:6.1f}× | kube-scheduler {theirs} | bayplan {described}"


def _kube_scheduler_decides(plane, objects, limit):
    pending = load(plane, objects)
    # The burst lets it start; after that its bindings wait in line while its scheduling loop runs on.
    scheduler = SchedulerProcess(plane, original=True, qps=20, burst=50).ready()
    deadline = time.monotonic() + limit
    while (so_far := _algorithm_metric(scheduler))[0] < pending and time.monotonic() < deadline:
        time.sleep(1)
    count, seconds = so_far
    if not count:
        raise SystemExit(f"kube-scheduler decided nothing in {limit} s: {scheduler.log[-1000:]}")
    if misfits := scheduler.metric("scheduler_schedule_attempts_total", result="unschedulable"):
        raise SystemExit(f"kube-scheduler found no node {misfits:.0f} times, so the race would not be fair")
    pid = scheduler.process.pid
    return count / seconds, _described(count / seconds, count, cpu_seconds(pid), memory_mib(pid))


def _algorithm_metric(scheduler):
    """Its count and its sum. Parsing the whole page each time would take CPU from kube-scheduler."""
    _, page = scheduler.get("/metrics", scheduler.plane.token)
    return [
        sum(map(float, re.findall(rf"^{_ALGORITHM}_{part} (\S+)$", page, re.MULTILINE))) for part in ("count", "sum")
    ]


def _described(rate, pods, cpu, peak_mib):
    return f"{rate:6.0f} pods/s over {pods:.0f} pods, {1000 * cpu / pods:.2f} ms CPU a pod, {peak_mib:.0f} MiB"
