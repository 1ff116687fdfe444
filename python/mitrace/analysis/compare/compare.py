"""From two sets of runs to their comparison."""

from __future__ import annotations

from collections.abc import Sequence

from mitrace.analysis.compare import decide
from mitrace.analysis.compare.decide import Finding
from mitrace.analysis.compare.hosts import host_changes
from mitrace.analysis.compare.measure import ASSUMED_SPREAD, measure
from mitrace.analysis.compare.metrics import metrics
from mitrace.analysis.compare.run import Run
from mitrace.analysis.compare.sides import Sides, admit, host_count
from mitrace.analysis.compare.stacks import grown_most, mean_stacks
from mitrace.analysis.compare.verdict import Case, verdict
from mitrace.model.comparison import Comparison, Row, SideSummary
from mitrace.units import percent

DIGITS = 6  # of a figure; the last digits of a float differ between C libraries


def compare(before: Sequence[Run], after: Sequence[Run]) -> Comparison:
    """Raises `UsageError` with the reason if they cannot be compared."""
    sides = admit(before, after)
    wanted = [(metric, comm) for comm in sides.scopes for metric in metrics(sides, comm)]
    measured = [it for metric, comm in wanted if (it := measure(sides, metric, comm))]
    findings = decide.judge(sides, measured)
    result, lead = decide.overall(sides, findings)
    changes = host_changes(sides, list(dict.fromkeys(it.metric.name for it in measured)))
    case = Case(sides, findings, result, lead, changes)
    stacks_before, stacks_after = (mean_stacks(sides, it) for it in (sides.before, sides.after))
    extra_cpu_share = case.extra_cpu_share
    return Comparison(
        result=result,
        per=sides.per,
        before=_summary(sides.before),
        after=_summary(sides.after),
        impact_share=_rounded(lead.impact_share) if lead else None,
        extra_cpu_share=None if extra_cpu_share is None else _rounded(extra_cpu_share),
        more_runs=case.more_runs,
        metrics=[_row(finding) for finding in findings],
        host_changes=changes,
        grown_stacks=grown_most(stacks_before, stacks_after),
        verdicts=[verdict(case)],
        notes=_on_noise(sides) + sides.notes,
        stacks_before=stacks_before,
        stacks_after=stacks_after,
    )


def _summary(runs: Sequence[Run]) -> SideSummary:
    return SideSummary(len(runs), host_count(runs), sum(run.total.duration_ns for run in runs))


def _on_noise(sides: Sides) -> list[str]:
    if min(len(sides.before), len(sides.after)) > 1:
        return []
    return [
        "With one capture on a side, its run-to-run spread is unseen. It is taken to be at least "
        f"{percent(ASSUMED_SPREAD)}, and only large changes are claimed."
    ]


def _row(finding: Finding) -> Row:
    of = finding.of
    before, after = of.before.mean, of.after.mean
    low, high = map(_rounded, finding.interval)
    figure = round if of.metric.name.endswith("_ns") else _rounded
    return Row(
        name=of.metric.name,
        comm=of.comm,
        per="event" if of.metric.per_event else of.before.per,
        primary=of.metric.primary,
        before=figure(before),
        after=figure(after),
        ratio=_rounded(after / before) if before else None,
        low=None if not of.ratio else low if after else 0,
        high=high if before else None,
        n_before=len(of.before.runs),
        n_after=len(of.after.runs),
        events_before=of.before.events,
        events_after=of.after.events,
        result=finding.result,
        note=finding.note,
    )


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
