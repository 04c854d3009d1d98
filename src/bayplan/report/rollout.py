"""`rollout` as a document: the answer, the changes that would help, what blocks, and the spread that is left."""

from __future__ import annotations

from bayplan.questions.rollout import RolloutResult
from bayplan.questions.rollout.spread import Spread
from bayplan.report.blocked import write_blocked
from bayplan.report.document import Document
from bayplan.report.what_if import down_for, write_effects, write_time
from bayplan.report.words import counted, is_whole

_DOMAINS_SHOWN = 8


def rollout_document(result: RolloutResult) -> Document:
    document = Document(_answer(result), result.ok)
    if not result.hold:
        document.lead.say(f"{result.pace}.")
    write_time(document, result)
    for interruption in result.down:
        label = f"No replica for a time: {down_for(interruption)}" if interruption.recovers else "Left with no replica"
        document.lead.say(label if interruption.recovers else f"{label}: {interruption.workload}", "caution")
    if result.ok and result.fixes:
        document.lead.say("Old pods counted towards the spread while the new ones were placed.")
    for fix in result.fixes:
        outcome = "stays within maxSkew" if result.ok else "finishes in time" if result.finishes else "finishes"
        document.lead.say(f"Fix: {fix.change}. Re-run with that, it {outcome}.", "caution")
    if not (result.ok or result.fixes):
        document.lead.say("No single change to the strategy, the requests or the number of nodes was found to end it.")
    if not result.hold:
        write_blocked(document, result.blocked)
    if result.updated:
        for spread in result.spread:
            _write_spread(document, spread)
    write_effects(document, result)
    return document


def _answer(result: RolloutResult) -> str:
    subject = f"The {'restart' if result.restart else 'rollout'} of {result.workload}"
    if result.hold:
        return f"{subject} does not start: {result.hold}."
    if result.finishes and result.missed_deadline:
        return f"{subject} finishes too late: {result.missed_deadline}."
    if not result.ok:
        old = f"; {counted(result.old, 'old pod')} still available" if result.old else "; no old pod is available"
        return f"{subject} sticks with {result.updated:,} of {counted(result.wanted, 'pod')} updated{old}."
    if not result.updated:
        removed = sum(pod.workload == result.workload for pod in result.removed)
        taken = f", and removes {counted(removed, 'running pod')}" if removed else ""
        return f"{subject} finishes, but updates no pod{taken}."
    skewed = next((spread for spread in result.spread if spread.excess), None)
    but = f", but leaves them skewed over {skewed.topology_key}" if skewed else ""
    preempting = f", preempting {len(result.preempted):,}" if result.preempted else ""
    return f"{subject} finishes: it updates {counted(result.updated, 'pod')}{preempting}{but}."


def _write_spread(document: Document, spread: Spread) -> None:
    verdict = f": skew {spread.skew}, {'above' if spread.excess else 'within'} maxSkew {spread.max_skew}"
    section = document.section(f"Spread over {spread.topology_key}{'' if spread.skew is None else verdict}")
    domains = sorted(spread.before | spread.after)
    if len(domains) > _DOMAINS_SHOWN:
        section.table(None, (("before", _summary(spread.before)), ("after", _summary(spread.after))))
        if is_whole():
            counts = ((name, *(f"{pods.get(name, 0):,}" for pods in (spread.before, spread.after))) for name in domains)
            section.table(("DOMAIN", "BEFORE", "AFTER"), counts)
        return
    rows = (("before", spread.before), ("after", spread.after))
    section.table(["", *domains], ([when, *(f"{pods.get(domain, 0):,}" for domain in domains)] for when, pods in rows))


def _summary(pods: dict[str, int]) -> str:
    return f"in {counted(len(pods), 'domain')}, with at most {counted(max(pods.values(), default=0), 'pod')} in one"
