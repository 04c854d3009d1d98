"""The lines that the reports of `drain`, `rollout` and `upgrade` share."""

from __future__ import annotations

from bayplan.api.duration import format_duration
from bayplan.questions.availability import Interruption
from bayplan.questions.what_if import WhatIfResult
from bayplan.report.document import Document
from bayplan.report.simulate import write_placed, write_preempted, write_removed
from bayplan.report.words import counted, cut, more

_WORKLOADS_SHOWN = 15


def write_time(document: Document, result: WhatIfResult) -> None:
    if result.seconds:
        guess = ", if new pods are Ready as soon as their probes allow; see --startup"
        document.lead.say(f"It takes about {format_duration(result.seconds)}{guess * result.is_startup_guessed}.")


def down_for(interruption: Interruption) -> str:
    """A workload that recovers, with how long it is down."""
    seconds = interruption.seconds
    return f"{interruption.workload} ({'until somebody steps in' if seconds is None else format_duration(seconds)})"


def write_effects(document: Document, result: WhatIfResult) -> None:
    """What the change did to the pods, with which the report ends."""
    write_ready_pods(document, result)
    write_preempted(document, result)
    write_removed(document, result)
    write_placed(document, result)
    write_starting_point(document, result)


def write_ready_pods(document: Document, result: WhatIfResult) -> None:
    """Of the workloads that lose any, those that lose the largest share first."""
    dipping = sorted(
        (ready for ready in result.workloads if ready.worst < ready.before),
        key=lambda ready: ready.worst / ready.before,
    )
    if dipping:
        shown, rest = cut(dipping, _WORKLOADS_SHOWN)
        rows = ((ready.workload, f"{ready.before:,}", f"{ready.worst:,}", f"{ready.after:,}") for ready in shown)
        header = "WORKLOAD", "BEFORE", "AT WORST", "AFTER"
        document.section("Ready pods").table(header, rows, more(len(rest), "workload"))


def write_starting_point(document: Document, result: WhatIfResult) -> None:
    section = document.section()
    if placed := result.placed_before:
        section.say(f"First placed {counted(placed, 'pod')} that the input had pending or missing.", "aside")
    if pending := result.pending_before:
        section.say(f"Pending before this, and not counted against it: {counted(pending, 'pod')}.", "aside")
