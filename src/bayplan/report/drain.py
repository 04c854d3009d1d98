"""`drain` as a document: the answer, what kubectl would do, what is lost, what blocks, and where the pods go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bayplan.questions.availability import Interruption
from bayplan.questions.blocked import Blocked, by_cause
from bayplan.questions.drain import DrainResult
from bayplan.questions.drain.each import DrainEachResult, Target
from bayplan.report.blocked import heading_of, write_blocked
from bayplan.report.document import Document, Section
from bayplan.report.simulate import write_removed
from bayplan.report.what_if import down_for, write_effects, write_starting_point, write_time
from bayplan.report.words import counted, cut, listed, more

_TARGETS_SHOWN = 20
_TARGETS_IN_FULL = 5
_CAUSES_FOR_EACH = 3
_ROWS_SHOWN = 25
_SPREAD = "PodTopologySpread"


def drain_document(result: DrainResult) -> Document:
    document = Document(verdict_on(result), result.ok)
    _write_kubectl(document, result)
    write_time(document, result)
    write_losses(document, result)
    write_causes(document, result)
    write_effects(document, result)
    return document


def write_losses(document: Document, result: DrainResult) -> None:
    for label, names in _losses(result).items():
        if names:
            document.lead.say(f"{label}: {listed(names)}", "caution")


def write_causes(document: Document, result: DrainResult) -> None:
    write_blocked(document, [_without_drained_nodes(pod, result.drained) for pod in result.blocked])
    if result.require == "replaced":
        write_blocked(
            document, [_until_then(_without_drained_nodes(pod, result.drained)) for pod in result.waiting_for_help]
        )
    if any(map(_is_held_by_spread, result.blocked)):
        state = "lost" if result.is_outage else "cordoned"
        document.section().say(
            f"A {state} node still counts for topology spread, unless the constraint has nodeTaintsPolicy: Honor."
        )


def verdict_on(result: DrainResult) -> str:
    nodes = (
        result.drained[0] if len(result.drained) == 1 else f"{len(result.drained):,} nodes ({listed(result.drained)})"
    )
    if not result.ok:
        verdict = f"The cluster cannot afford to lose {nodes}" if result.is_outage else f"Not safe to drain {nodes}"
        return f"{verdict}: {failure_of(result)}."
    verdict = f"The cluster can afford to lose {nodes}" if result.is_outage else f"Safe to drain {nodes}"
    if _hangs(result):
        verdict += ", but kubectl would not finish"
    if result.require == "available":
        away = f", though {_not_back(result, 'would stay away')}" if result.blocked else ""
        return f"{verdict}: {what_is_kept([result])}{away}."
    if result.manual:
        until = "the nodes are deleted or marked out of service"
        return (
            f"{verdict}, but only if somebody steps in: {counted(len(result.manual), 'pod')} would wait until {until}."
        )
    preempting = f", preempting {len(result.preempted):,}" if result.preempted else ""
    left = f"; {counted(result.left, 'DaemonSet or static pod')} would not move" if result.left else ""
    return f"{verdict}: {fate_of_pods(result)}{preempting}{left}."


def fate_of_pods(result: DrainResult) -> str:
    """What becomes of the drained pods, where the answer is yes."""
    moved = [f"{counted(result.moved, 'pod')} would run again elsewhere"] if result.moved else []
    ignored = [f"{counted(len(result.ignored), 'ignored pod')} would not run again"] if result.ignored else []
    return ", and ".join(moved + ignored) or "no pod has to run elsewhere"


def _hangs(result: DrainResult) -> bool:
    return result.kubectl is not None and not result.kubectl.finishes


def what_is_kept(results: Sequence[DrainResult]) -> str:
    others = " that is not ignored" if any(result.ignored or result.ignored_down for result in results) else ""
    return f"every workload{others} keeps a Ready pod, and what its budget asks"


def failure_of(result: DrainResult) -> str:
    if result.require == "available":
        help_needed = f"; {_need_help(result)}" if result.manual else ""
        if down := [entry.workload for entry in result.down if entry.workload not in result.ignored_down]:
            return f"{listed(down)} would be left with no Ready pod{help_needed}"
        if budgets := [budget.budget for budget in result.broken_budgets]:
            return f"the disruption budget of {listed(budgets)} would not be kept{help_needed}"
    return _not_back(result, "would not run again elsewhere")


def _not_back(result: DrainResult, fate: str) -> str:
    lost = len(result.blocked) - (0 if result.require == "replaced" else len(result.manual))
    parts = [f"{counted(lost, 'pod')} {fate}"] if lost else []
    return "; ".join([*parts, _need_help(result)] if result.manual else parts)


def _need_help(result: DrainResult) -> str:
    pods = counted(len(result.manual), "pod")
    return f"{pods} would run again only once somebody steps in, to delete the nodes or mark them out of service"


def _write_kubectl(document: Document, result: DrainResult) -> None:
    if (kubectl := result.kubectl) is None:
        return
    command = " ".join(["kubectl drain", *kubectl.flags])
    if kubectl.finishes:
        document.lead.say(f"`{command}` would finish{'' if result.ok else ' all the same'}.")
        return
    document.lead.say(f"`{command}` would not finish: it cannot get rid of {listed(kubectl.stuck)}.", "caution")
    if result.unreachable:
        document.lead.say(f"Pods stay Terminating on a node that is unreachable: {listed(result.unreachable)}.")


def _losses(result: DrainResult) -> dict[str, list[str]]:
    return {
        "Left with no replica": [down.workload for down in result.down if not down.recovers],
        "No replica until a replacement starts": [down_for(down) for down in result.down if down.recovers],
        "Below its disruption budget": [
            f"{budget.budget} ({budget.worst:,} of {budget.wanted:,} pods)" for budget in result.broken_budgets
        ],
        "Lost, and ignored": result.ignored,
        "Gone for good, having no controller": result.bare,
        "Loses emptyDir data": result.local_data,
    }


def _without_drained_nodes(pod: Blocked, drained: list[str]) -> Blocked:
    """Leaves out the reasons that only the drained nodes have, unless there is no other."""
    if pod.verdict is None:
        return pod
    others = [
        blocker
        for blocker in pod.verdict.blockers
        if blocker.count > len(drained) or not set(blocker.examples) <= set(drained)
    ]
    return replace(pod, verdict=replace(pod.verdict, blockers=others)) if others else pod


def _until_then(pod: Blocked) -> Blocked:
    return replace(pod, cause=f"{pod.cause} (until somebody steps in)")


def _is_held_by_spread(pod: Blocked) -> bool:
    return pod.verdict is not None and any(blocker.plugin == _SPREAD for blocker in pod.verdict.blockers)


def drain_each_document(result: DrainEachResult) -> Document:
    failing = sorted((target for target in result.targets if not target.ok), key=lambda target: -len(target.blocked))
    document = Document(_each_answer(result, [target.name for target in failing]), result.ok)
    if failing:
        _write_overview(document.lead, result, failing)
    _write_single_points(document, result)
    write_removed(document, result)
    hanging = [target.name for target in result.targets if target.ok and _hangs(target)]
    if hanging:
        document.section(f"kubectl drain would not finish, since pods stay Terminating: {listed(hanging)}")
    for target in cut(failing, _TARGETS_IN_FULL)[0]:
        _write_target(document, target)
    write_starting_point(document, result.targets[0])
    return document


def _write_overview(section: Section, result: DrainEachResult, failing: list[Target]) -> None:
    def row(target: Target) -> list[str]:
        kubectl = ["finishes" if target.kubectl.finishes else "sticks"] if target.kubectl else []
        return [target.name, f"{len(target.blocked):,}", *kubectl, listed(_at_fault(target))]

    last = "DOWN, OR BELOW BUDGET" if result.require == "available" else "THEIR WORKLOADS"
    header = [result.unit.upper(), "PODS NOT BACK", *([] if result.is_outage else ["KUBECTL DRAIN"]), last]
    shown, rest = cut(failing, _TARGETS_SHOWN)
    section.table(header, map(row, shown), more(len(rest), _noun(result)))


def _at_fault(target: Target) -> list[str]:
    blocked = list(dict.fromkeys(pod.workload for pod in target.blocked))
    if target.require != "available":
        return blocked
    down = [entry.workload for entry in target.down if entry.workload not in target.ignored_down]
    return down + [f"PodDisruptionBudget {entry.budget}" for entry in target.broken_budgets] or blocked


def _noun(result: DrainEachResult) -> str:
    return result.unit if result.unit in ("node", "zone", "pool") else f"{result.unit} group"


def _each_answer(result: DrainEachResult, failing: list[str]) -> str:
    total, verb = counted(len(result.targets), _noun(result)), "lost" if result.is_outage else "drained"
    manual = [target.name for target in result.targets if target.manual]
    but = f" For {listed(manual)}, some pods run again only once somebody steps in." if manual else ""
    only = f"The only {_noun(result)} tried, {result.targets[0].name}," if len(result.targets) == 1 else None
    if failing and only:
        return f"{only} cannot be {verb} safely.{but}"
    if failing:
        return f"{len(failing):,} of {total} cannot be {verb} safely: {listed(failing)}.{but}"
    if hanging := [target.name for target in result.targets if _hangs(target)]:
        but = f" For {listed(hanging)}, kubectl would not finish."
    others = " that is not ignored" if any(target.ignored for target in result.targets) else ""
    outcome = (
        what_is_kept(result.targets)
        if result.require == "available"
        else f"every pod{others} would run again elsewhere"
    )
    return f"{only or f'Any one of {total}'} can be {verb}: {outcome}.{but}"


def _write_target(document: Document, target: Target) -> None:
    section = document.section(f"{target.name}: {failure_of(target)}")
    shown, rest = cut(by_cause(target.blocked), _CAUSES_FOR_EACH)
    for pods in shown:
        section.say(heading_of(pods))
        if verdict := pods[0].verdict:
            section.say(verdict.summary, "aside", nested=True)
    section.say(more(sum(map(len, rest)), "blocked pod"), "aside")


def _comes_back(interruption: Interruption, target: Target) -> str:
    if interruption.seconds is not None:
        return "yes"
    is_helped = interruption.recovers or any(pod.workload == interruption.workload for pod in target.waiting_for_help)
    return "once somebody steps in" if is_helped else "no"


def _write_single_points(document: Document, result: DrainEachResult) -> None:
    places: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for target in result.targets:
        for down in target.down:
            places[_comes_back(down, target), down.workload].append(target.name)
        for pod in target.bare:
            places["no, it has no controller", f"Pod {pod}"].append(target.name)
    if places:
        rows = [(workload, listed(names), recovers) for (recovers, workload), names in sorted(places.items())]
        section = document.section(f"Left with no replica by one {_noun(result)}")
        shown, rest = cut(rows, _ROWS_SHOWN)
        section.table(("WORKLOAD", result.unit.upper(), "COMES BACK"), shown, more(len(rest), "workload"))
