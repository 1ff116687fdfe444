"""The panels of the faults probe."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.model.views import View
from mitrace.probes.faults import figures
from mitrace.probes.faults.tally import CAUSES, Cause, Faults
from mitrace.render.panels.common import latency, latency_cell, over_time, process_name, where
from mitrace.render.panels.panel import (
    Cell,
    Panel,
    Phrase,
    Wording,
    duration_cell,
    number_cell,
    percent_cell,
)
from mitrace.render.panels.steps import (
    Formula,
    Steps,
    cpu_ns,
    lifetime_ns,
    of_processes,
    of_target,
    share,
)
from mitrace.render.panels.wordings import leading
from mitrace.units import percent, ratio, size

COLUMNS = ["Faults", "Time", "Of wall", "p99", "Max"]
MIN_SHARE = 0.005
REGIONS_SHOWN, MIN_REGION_SHARE = 3, 0.05


def panels(report: Report) -> list[Panel]:
    faults, target = report.total["faults"], of_target(report)
    return [
        _summary(report, faults, target),
        _causes(report, faults, target.view(Faults)),
        where(report, "faults"),
        _worst(report, target),
    ]


def _summary(report: Report, faults: Json, target: Steps[Subject]) -> Panel:
    steps = target.view(Faults)
    counts = Phrase(
        "{} ({} major{})",
        number_cell(faults["count"], steps.sum(Faults.count.of)),
        number_cell(faults["major"], steps.sum(Faults.major.of)),
        Phrase(", {} unfinished", number_cell(faults["unfinished"]))
        if faults["unfinished"]
        else "",
    )
    rows: list[list[Cell]] = [["Faults", counts]]
    if faults["total_ns"]:
        time = Phrase(
            "{}: {} of CPU time, {} of the worst thread's wall time",
            duration_cell(faults["total_ns"], steps.sum(Faults.total_ns.of)),
            percent_cell(faults["cpu_share"], share(target.fitted(figures.cpu_ns), cpu_ns(target))),
            percent_cell(faults["wall_share"]),
        )
        rows = [["Faults", Phrase("{}   {}", counts, latency(faults, steps))], ["Time", time]]
    largest = (faults["memory"] or [])[:REGIONS_SHOWN]
    if regions := [it for it in largest if it["share"] >= MIN_REGION_SHARE]:
        rows.append(["Memory", _regions(regions, steps)])
    if memory := report.total["memory"]:
        rows.append(["Resident", Wording(_resident(memory))])
    return Panel("Page faults", rows + over_time(report, "faults"))


def _resident(memory: Json) -> str:
    words, rate = size(memory["resident_bytes"]), memory["growth_bytes_per_s"]
    if rate:
        words += f", {'up' if rate > 0 else 'down'} by {size(abs(rate))} a second"
    return words + (f" (limit {size(memory['limit_bytes'])})" if memory["limit_bytes"] else "")


def _regions(regions: list[Json], steps: Steps[Faults]) -> Wording:
    memory = steps.map(lambda it: it.memory)
    sampled_ns = memory.sum(lambda rows: sum(it.cost_ns for _, it in rows.items()))
    names = sorted({name for rows in memory.each if rows for name, _ in rows.items()})
    shares = {it: share(memory.row(it).sum(Faults.cost_ns.of), sampled_ns) for it in names}
    words = ", ".join(f"{it['name']} {percent(it['share'])}" for it in regions)
    return leading(words, shares, percent, most=REGIONS_SHOWN, least=MIN_REGION_SHARE)


def _causes(report: Report, faults: Json, steps: Steps[Faults]) -> Panel:
    def row(ns: int, cause: Cause) -> list[Cell]:
        spent = steps.sum(lambda it: it.cause_ns[cause])
        of_all = share(spent, steps.sum(Faults.total_ns.of))
        part = percent_cell(ratio(ns, faults["total_ns"]), of_all)
        return [CAUSES[cause], duration_cell(ns, spent), part]

    times = [(ns, cause) for cause, ns in faults["causes_ns"].items() if ns]
    least_ns = 0 if report.in_full else MIN_SHARE * faults["total_ns"]
    rows = [row(ns, cause) for ns, cause in sorted(times, reverse=True) if ns >= least_ns]
    return Panel("Causes", rows, ["Cause", "Time", "Share"])


def _worst(report: Report, target: Steps[Subject]) -> Panel:
    """The worst processes or, where just one faults, its worst threads."""
    faulting = [it for it in of_processes(report) if it[0]["faults"]["total_ns"]]
    if len(faulting) > 1:
        faulting.sort(key=lambda it: -it[0]["faults"]["total_ns"])
        rows = [_row(process_name(it), it["faults"], steps.view(Faults)) for it, steps in faulting]
        return Panel("Processes", rows, ["Process", *COLUMNS], ranked=True)
    threads, lifetime = target.view(Faults).map(lambda it: it.threads), lifetime_ns(target)
    rows = [
        _row(f"{it['comm'] or ''} {it['tid']}".strip(), it, threads.row(str(it["tid"])), lifetime)
        for it in report.total["faults"]["threads"] or []
        if it["tid"]
    ]
    return Panel("Threads", rows if len(rows) > 1 else [], ["Thread", *COLUMNS], ranked=True)


def _row(name: str, faults: Json, steps: Steps[View], wall_ns: Formula | None = None) -> list[Cell]:
    total_ns = steps.sum(Faults.total_ns.of)
    return [
        name,
        number_cell(faults["count"], steps.sum(Faults.count.of)),
        duration_cell(faults["total_ns"], total_ns),
        percent_cell(faults["wall_share"], share(total_ns, wall_ns) if wall_ns else None),
        latency_cell("p99", faults, steps),
        latency_cell("max", faults, steps),
    ]
