"""How far a report can be trusted: what was dropped, what could not be seen, and what it cost."""

from __future__ import annotations

from collections import Counter

from mitrace.analysis.figures import whole_share
from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts import unexplained
from mitrace.model.capture import COMPANION_OK, Ending
from mitrace.model.report import BudgetNotes
from mitrace.model.stacks import Stack
from mitrace.model.tally import Json
from mitrace.model.views import TallyView
from mitrace.registry import about, probe_names, reporting
from mitrace.units import SECOND, number, percent, ratio

DROPS = {
    "events": "{n} events did not fit the kernel's tables, so totals are low. Try a shorter -i.",
    "stacks": "{n} stack samples did not fit the buffer. Totals are not affected.",
    "threads": "{n} threads or processes did not fit the kernel's tables, and were not traced.",
    "connections": "{n} connections did not fit the kernel's tables.",
    "skipped_runs": "The kernel hid up to {n} events, of any process, from a probe that was busy "
    "with another on that CPU. Counts may be low.",
    "bpftrace": "bpftrace dropped events or filled a map {n} times, so totals are low.",
    "merged_stacks": "{n} of the lightest stacks are summed under [other stacks].",
}

# The budget is kept on average, and a burst may draw on it in advance.
OVER_BUDGET_FROM = 1.25
BURST_NS = SECOND // 2


def quality(target: Subject, ending: Ending) -> Json:
    probes = target.header.probes
    stacks: Counter[Stack] = Counter()
    for probe in probes:
        if about(probe).stacks_are_code:
            stacks.update(target.of_probe(probe).stacks)
    cost_ns = _cost_ns(target)
    coverages = [reporting(probe).coverage(target) for probe in probes]
    seen = [it.seen_share for it in coverages if it.seen_share is not None]
    return {
        "lost": {kind: n for kind, n in sorted(target.trace.dropped.items()) if n},
        "traced_share": {probe: target.traced_share(probe) for probe in probes},
        "seen_share": min(seen, default=None),
        "whole_stack_share": whole_share(stacks),
        "overhead_share": ratio(cost_ns, target.cpu_ns) if cost_ns is not None else None,
        "overhead_ns": cost_ns,
        "cut_short": ending.reason is None,
        "notes": _notes(target, ending)
        + _over_budget(target)
        + [it.note for it in coverages if it.note]
        + unexplained.notes(target),
    }


def budget_notes(target: Subject) -> BudgetNotes:
    return BudgetNotes(_sampling(target), _over_budget(target))


def is_mostly_idle(cpu_ns: int, waiting_ns: int, duration_ns: int) -> bool:
    """Then a share of its CPU time would frighten without cause, and a report gives none."""
    return 2 * (cpu_ns + waiting_ns) < duration_ns


def _cost_ns(target: Subject) -> int | None:
    """What the probes add to its CPU time, and what mitrace's own process takes away from it."""
    tallies, usage = map(target.of_probe, target.header.probes), target.usage
    known = [it.overhead_ns for it in tallies if TallyView.overhead_ns.is_in(it)]
    cost_ns = sum(known) + usage.standing_overhead_ns + usage.stacks_overhead_ns
    cost_ns += usage.cpu_taken_by_tracer_ns
    return cost_ns if known or cost_ns else None


def _sampling(target: Subject) -> list[str]:
    return [
        f"To keep within the budget, {probe} were traced {percent(target.traced_share(probe))} of "
        "the time: totals are scaled estimates, and only long stalls are exact."
        for probe in target.header.probes
        if target.traced_share(probe) < 1
    ]


def _over_budget(target: Subject) -> list[str]:
    budget, usage = target.header.options.get("budget"), target.usage
    cost_ns = _cost_ns(target) or 0
    # A target with time to spare is not hurt by losing a large share of the little that it uses.
    allowed_of_ns = BURST_NS + max(usage.cpu_ns, target.duration_ns)
    if is_mostly_idle(usage.cpu_ns, usage.waiting_ns, target.duration_ns):
        return []
    if not isinstance(budget, float) or cost_ns <= OVER_BUDGET_FROM * budget * allowed_of_ns:
        return []
    cause = (
        "mitrace itself had to compete with it for a CPU"
        if 2 * usage.cpu_taken_by_tracer_ns > cost_ns
        else "the probes could not be paused soon or fully enough"
    )
    cost = percent(ratio(cost_ns, usage.cpu_ns))
    return [
        f"Tracing went over its budget of {100 * budget:g}%, and cost the target about {cost} of "
        f"its CPU time: {cause}."
    ]


def _notes(target: Subject, ending: Ending) -> list[str]:
    header = target.header
    notes = ["The capture is cut short: the trace did not end cleanly."] * (ending.reason is None)
    notes += [*header.notes, *target.trace.notes, *sorted(set(header.unavailable.values()))]
    stopped = {f"{it}_probe": f"The {it} probe stopped early." for it in probe_names()}
    notes += [
        (DROPS | stopped).get(kind, f"{{n}} lost: {kind}.").replace("{n}", number(n))
        for kind, n in sorted(target.trace.dropped.items())
        if n
    ]
    notes += _sampling(target)
    notes += [
        f"{it['name']} {it['status']}." for it in ending.companions if it["status"] != COMPANION_OK
    ]
    return notes
