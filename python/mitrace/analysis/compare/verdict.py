"""The result in a sentence, with its evidence and what to do next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mitrace.analysis.compare import decide
from mitrace.analysis.compare.decide import Finding
from mitrace.analysis.compare.sides import Sides
from mitrace.model.comparison import CHANGED, HostChange, Result, amount, change, setting
from mitrace.model.report import Level, Verdict
from mitrace.probes import reporting
from mitrace.units import percent, plural

SMALL_IMPACT, LARGE_IMPACT = 0.05, 0.10
NAMED_CHANGES = 3

TAKE_TURNS = "with `--repeat N --output-dir DIR`, taking turns: before, after, before, after"


@dataclass
class Case:
    """All that a verdict is made from."""

    sides: Sides
    findings: Sequence[Finding]
    result: Result
    lead: Finding | None  # the finding that best shows the change, if there is one
    host_changes: Sequence[HostChange]

    def beside_lead(self, name: str) -> Finding | None:
        comm = self.lead.of.comm if self.lead else None
        return next(
            (it for it in self.findings if (it.of.comm, it.of.metric.name) == (comm, name)), None
        )

    @property
    def more_runs(self) -> int | None:
        unsettled = self.result == "inconclusive" and not self.sides.identical
        return decide.more_runs(self.findings) if unsettled else None

    @property
    def extra_cpu_share(self) -> float | None:
        """How much more CPU time the same work needs. None where that cannot be told."""
        if not self.lead:
            return None
        if self.sides.per == "run":
            cpu = self.beside_lead("command.cpu_ns") or self.beside_lead("cpu_ns")
            if not (cpu and self.sides.traced_alike):
                return None
            low, high = cpu.interval
            return None if low <= 1 <= high else cpu.growth
        # How much work a second held is known only from its events.
        events = self.lead.of.metric.events
        mean: Finding | None = self.lead
        if events and self.lead.of.metric.role != "cost":
            mean = self.beside_lead(events.mean_name)
        if not (events and mean and mean.result == self.result):
            return None
        before, after = mean.of.before.subjects, mean.of.after.subjects
        was_each_ns = sum(map(events.cpu_ns, before)) / sum(map(events.count, before))
        extra_ns = sum(events.cpu_ns(it) - was_each_ns * events.count(it) for it in after)
        would_be_ns = sum(it.cpu_ns for it in after) - extra_ns
        return extra_ns / would_be_ns if extra_ns and would_be_ns > 0 else None


def verdict(case: Case) -> Verdict:
    lead = case.lead
    level: Level = "info" if case.result == "inconclusive" else "ok"
    lost_ns = 0
    if lead and case.result == "regressed":
        level = "critical" if lead.impact_share >= LARGE_IMPACT else "warning"
        lost_ns = round(lead.growth * lead.of.stake_ns)
    if lead:
        summary = f"{case.result.capitalize()}: {_movement(lead)}."
        evidence = [*_cost_or_load(case, lead), _impact(case, lead)]
        action = _after_regression(case) if case.result == "regressed" else ""
    else:
        (summary, action), evidence = _no_finding(case), []
    evidence += _on_hosts(case)
    return Verdict(
        f"compare.{case.result}", level, "compare", [], lost_ns, summary, evidence, action
    )


def _figure(finding: Finding) -> str:
    metric, per = finding.of.metric, finding.of.before.per
    what = metric.words
    if metric.events and not what:
        events, statistic = metric.events, metric.name.partition(".")[2].removesuffix("_ns")
        totals = {events.lost_name: "time in", events.count_name: "number of"}
        what = f"{totals.get(metric.name, f'{statistic} time of')} {events.noun}"
    rate = " a second" if per == "second" and not metric.per_event else ""
    return f"{finding.of.comm or 'the target'}'s {what}{rate}"


def _range(finding: Finding) -> str:
    return "95% interval {} to {}".format(*map(change, finding.interval))


def _movement(finding: Finding) -> str:
    of = finding.of
    before, after = (amount(of.metric.name, side.mean) for side in (of.before, of.after))
    moved = f"{_figure(finding)} went from {before} to {after}"
    if not (of.before.mean and of.after.mean):
        return moved
    return f"{moved}, {change(1 + finding.growth)} ({_range(finding)})"


def _cost_or_load(case: Case, lead: Finding) -> list[str]:
    """Tells dearer events from more of them, for the probe whose time moved most."""
    alike = [
        it
        for it in case.findings
        if it.of.comm == lead.of.comm and it.of.metric.events and it.result == lead.result
    ]
    moved = (
        lead
        if lead.of.metric.events
        else max(alike, key=lambda it: abs(it.impact_share), default=None)
    )
    events = moved.of.metric.events if moved else None
    if not events:
        return []
    count, mean = map(case.beside_lead, (events.count_name, events.mean_name))
    if not (count and mean):
        return []
    if lead.of.metric.role == "tail":
        median = case.beside_lead(f"{events.probe}.p50_ns") or mean
        return [f"It shows at the tail: {_figure(median)} moved by {change(1 + median.growth)}."]
    worse = lead.result == "regressed"
    load, cost = (
        (f"more {events.driver}", "dearer") if worse else (f"less {events.driver}", "cheaper")
    )
    cause = {
        (True, False): f"It is {load}, not {cost} events",
        (False, True): f"Each event got {cost}",
        (True, True): f"It is both {load} and {cost} events",
        (False, False): "It could be their number or their cost",
    }[count.result == lead.result, mean.result == lead.result]
    return [
        f"{cause}: the number of {events.noun} moved by {change(1 + count.growth)}, and the mean "
        f"time of one by {change(1 + mean.growth)}."
    ]


def _impact(case: Case, lead: Finding) -> str:
    size = abs(lead.impact_share)
    band = (
        "under 5%" if size < SMALL_IMPACT else "under 10%" if size < LARGE_IMPACT else "10% or more"
    )
    whole = "the slowest events' time" if lead.is_felt_stall else "the process's time"
    line = f"The impact is {band}: {percent(size)} of {whole}."
    extra = case.extra_cpu_share
    if extra is None:
        return line
    same = "The same work" if case.sides.per == "second" else "If the work is the same, it"
    return (
        f"{line} {same} needs {percent(abs(extra))} {'more' if extra > 0 else 'less'} CPU capacity."
    )


def _no_finding(case: Case) -> tuple[str, str]:
    if case.sides.identical:
        return (
            "Inconclusive: both sides are the same recording, which says nothing about a change.",
            "Record the other side, and compare with that.",
        )
    deciding = decide.decisive(case.findings)
    if not deciding:
        return (
            "Inconclusive: no primary figure was measured on both sides.",
            "See with `mitrace report FILE` what each capture holds.",
        )
    if case.result == "no-change":
        return "No change: what decides moved by less than 5%, or by too little to matter.", ""
    unsettled = [it for it in deciding if it.result == "inconclusive"]
    nearest = max(unsettled, key=lambda it: (bool(it.note), abs(it.impact_share)))
    why = nearest.note or "the noise is too large to tell"
    summary = f"Inconclusive: {_movement(nearest)}, but {why}."
    more = plural(case.more_runs or 1, "more run")
    return summary, f"About {more} a side would settle it. Record them {TAKE_TURNS}."


def _causes(case: Case) -> list[HostChange]:
    changed = {it.of.metric.name for it in case.findings if it.result == case.result in CHANGED}
    return [it for it in case.host_changes if not it.confounder and changed & set(it.explains)]


def _on_hosts(case: Case) -> list[str]:
    causes = _causes(case)
    confounders = [it for it in case.host_changes if it.confounder]
    rest = [it for it in case.host_changes if it not in causes + confounders]
    return [
        f"{opening}: {_listed(changes)}."
        for opening, changes in (
            ("It could come from", causes),
            ("The hosts also differ in" if causes else "The hosts differ in", rest),
            ("Confounders, which spoil a like-for-like comparison", confounders),
        )
        if changes
    ]


def _listed(changes: Sequence[HostChange]) -> str:
    named = [f"{it.name} ({setting(it.before)} → {setting(it.after)})" for it in changes]
    more = f" and {len(named) - NAMED_CHANGES} more" if named[NAMED_CHANGES:] else ""
    return ", ".join(named[:NAMED_CHANGES]) + more


def _after_regression(case: Case) -> str:
    causes = _causes(case)
    if not causes:
        steps = ["No host setting explains it. Start from the stacks that grew: `--format html`."]
    elif any(it.name in ("pti", "microcode") or "mitigations" in it.name for it in causes):
        steps = [
            "Add capacity, or enter the kernel less often. Turning a mitigation off would "
            "expose the host to the attack that it stops."
        ]
    else:
        steps = [f"Put {causes[0].name} back on one host, record it, and compare again to confirm."]
    beside = (it for it in case.findings if case.lead and it.of.comm == case.lead.of.comm)
    regressed = {it.of.metric.name for it in beside if it.result == "regressed"}
    hosts = [run.header.host for run in case.sides.after]
    for probe in case.sides.probes:
        steps += reporting(probe).events.advice(regressed, hosts)
    return " ".join(steps)
