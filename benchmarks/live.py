"""Binding on a real API server, beside kube-scheduler.

Each has a fresh server and no client rate limit. The time runs from the first write to a pending pod to the last
binding. The ratios are bayplan's figures over kube-scheduler's.
"""

import http.client
import json
import ssl
import time
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from bayplan.live.client import METADATA_ONLY
from benchmarks.gpu_trace import WHERE_TO_GET_IT, read_trace
from benchmarks.racing import cpu_seconds, load, memory_mib
from benchmarks.workloads import WORKLOADS, preemption
from tests.support.scheduler_process import SchedulerProcess

# Preemptors, and pods that do not fit, need their writes to get on, so they are raced only here.
RACED = (*WORKLOADS, "preemption", "trace")
_START_SECONDS = 120
# So long without a binding ends a run in which not every pod fits.
_QUIET_SECONDS = 12


class Result(NamedTuple):
    bound: int
    rate: float
    cpu_per_pod: float
    peak_mib: float

    def __str__(self):
        costs = f"{1000 * self.cpu_per_pod:.2f} ms CPU a pod, {self.peak_mib:.0f} MiB"
        return f"{self.rate:4.0f} pods/s, {self.bound} bound, {costs}"


def measure(settings):
    for name in settings.chosen_from(RACED):
        if name == "trace" and not settings.trace:
            yield f"{name:14} skipped: {WHERE_TO_GET_IT}"
            continue
        race = partial(_race, settings, _objects(name, settings))
        theirs, ours = race(original=True), race(original=False)
        ratios = (
            f"{ours.rate / theirs.rate:5.2f}× the rate, {ours.cpu_per_pod / theirs.cpu_per_pod:.2f}× the CPU, "
            f"{ours.peak_mib / theirs.peak_mib:.2f}× the memory"
        )
        yield f"{name:14} {ratios} | kube-scheduler {theirs} | bayplan {ours}"


def _objects(name, settings):
    if name == "trace":
        return read_trace(settings.trace, settings.scale)
    return (preemption if name == "preemption" else WORKLOADS[name])(settings.node_count)


def _race(settings, objects, *, original):
    with settings.new_plane() as plane:
        pending = load(plane, objects)
        with closing(_connect(plane)) as connection:
            events = _watch_pending_pods(plane, connection)
            scheduler = SchedulerProcess(plane, original=original)
            pid, started, cpu_before, bindings = scheduler.process.pid, None, 0, []
            with suppress(TimeoutError):
                for event in events:
                    now = time.monotonic()
                    if started is None:
                        started, cpu_before = now, cpu_seconds(pid)
                        connection.sock.settimeout(_QUIET_SECONDS)
                    if event.startswith(b'{"type":"DELETED"'):
                        bindings.append(now)
                    if len(bindings) == pending or (bindings and now - bindings[-1] > _QUIET_SECONDS):
                        break
        if not bindings or bindings[-1] == started:
            raise SystemExit(f"too few pods were bound to tell a rate: {scheduler.log[-1000:]}")
        cpu = max(cpu_seconds(pid) - cpu_before, 0.01)  # it is counted in ticks of 10 ms
        return Result(len(bindings), len(bindings) / (bindings[-1] - started), cpu / len(bindings), memory_mib(pid))


def _connect(plane):
    context = ssl.create_default_context(cafile=plane.ca_file)
    return http.client.HTTPSConnection("127.0.0.1", plane.port, context=context, timeout=_START_SECONDS)


def _watch_pending_pods(plane, connection):
    """A line for each event from now on. To this watch, a pod that is bound is deleted."""
    version = plane.call("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"]
    headers = {"Authorization": f"Bearer {plane.token}", "Accept": METADATA_ONLY}

    def watch(since):
        path = f"/api/v1/pods?watch=1&fieldSelector=spec.nodeName=&resourceVersion={since}"
        connection.request("GET", path, headers=headers)
        return connection.getresponse()

    def lines(response):
        # The server ends a watch that falls behind, as it may when the cores are busy.
        while True:
            last = None
            for last in response:
                yield last
            if last is None or (event := json.loads(last))["type"] == "ERROR":
                raise SystemExit(f"the watch on pods ended early: {last}")
            response = watch(event["object"]["metadata"]["resourceVersion"])

    return lines(watch(version))
