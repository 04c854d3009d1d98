"""What the page shows of pods: why the Pending ones are, and how the nodes score for the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from bayplan.planning.explain import NodeVerdict
from bayplan.planning.overview import Group, Overview
from bayplan.report.html.sections import Section
from bayplan.report.page import Page, counted, listed
from bayplan.report.verdict_text import write_why_not


class PendingEntry(NamedTuple):
    title: str
    pods: list[str]
    summary: str
    why: Section


class ScoreChart(NamedTuple):
    title: str
    pods: list[str]
    note: str
    # Those that gave any points.
    plugins: list[str]
    nodes: Sequence[NodeVerdict]


def pending_entries(overview: Overview) -> list[PendingEntry]:
    return list(map(_pending_entry, overview.pending))


def score_charts(overview: Overview) -> list[ScoreChart]:
    charts = [_chart(group, "Pending") for group in overview.pending]
    charts += [_chart(group, "if one were scheduled again now") for group in overview.placed]
    return [chart for chart in charts if chart]


def _title(group: Group) -> str:
    return f"Pod {listed(group.pods, 1)}" if group.workload == f"Pod {group.pods[0]}" else group.workload


def _pending_entry(group: Group) -> PendingEntry:
    page, verdict = Page(), group.verdict
    if verdict is None:
        summary = "not judged here"
        page.line(f"Only the largest groups are judged; ask `bayplan explain` about {group.pods[0]}.", 2)
    elif verdict.best:
        summary = f"fits on {counted(verdict.feasible_count, 'node')}"
        page.line(f"Judged alone, it would go to {listed(verdict.best)}.", 2)
    else:
        summary = (verdict.message or "").partition(" preemption: ")[0]
        write_why_not(page, verdict)
    return PendingEntry(_title(group), group.pods, summary, Section(lines=page.lines))


def _chart(group: Group, when: str) -> ScoreChart | None:
    """With only one node to choose, scores decide nothing."""
    verdict = group.verdict
    if verdict is None or len(verdict.contenders) < 2:
        return None
    nodes = verdict.contenders
    plugins = [plugin for plugin in nodes[0].scores if any(node.scores[plugin] for node in nodes)]
    note = f"{when}: the best {len(nodes)} of {verdict.feasible_count:,} nodes that fit"
    return ScoreChart(_title(group), group.pods, note, plugins, nodes)
