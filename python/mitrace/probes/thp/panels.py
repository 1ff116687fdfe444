"""The panels of the THP probe."""

from __future__ import annotations

from mitrace.analysis.fold import whole_target
from mitrace.analysis.subject import Subject
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.probes.thp.tally import Daemons, Stall, Thp
from mitrace.render.panels.common import latency, over_time, process_name, where
from mitrace.render.panels.memory import memory_rows
from mitrace.render.panels.panel import (
    Cell,
    Figure,
    Panel,
    Phrase,
    duration_cell,
    joined,
    number_cell,
)
from mitrace.render.panels.steps import (
    Steps,
    of_processes,
    of_target,
)
from mitrace.render.panels.wordings import noun

# Each stall's name, and the keys of its count and its time.
STALLS: dict[Stall, tuple[str, str, str]] = {
    "compaction": ("compaction", "compaction_stalls", "compaction_ns"),
    "reclaim": ("direct reclaim", "reclaim_stalls", "reclaim_ns"),
    "khugepaged": ("wait for khugepaged", "khugepaged_waits", "khugepaged_wait_ns"),
}


def panels(report: Report) -> list[Panel]:
    thp, target = report.total["thp"], of_target(report)
    whole = whole_target(report.header, report.trace).view(Thp)
    return [
        _summary(report, thp, target),
        _stalls(thp, whole, target.view(Thp)),
        where(report, "thp"),
        _worst(report),
    ]


def _summary(report: Report, thp: Json, target: Steps[Subject]) -> Panel:
    host, steps = report.system["thp"], target.view(Thp)
    daemons = target.map(lambda it: it.system(Daemons))
    huge, fallbacks, collapses, scans = (
        number_cell(thp[it.name], steps.sum(it.of))
        for it in (Thp.huge_faults, Thp.fallbacks, Thp.collapses, Thp.scans)
    )
    merging = Phrase(
        "{} collapses in {} scans, {} of khugepaged's time",
        collapses,
        scans,
        duration_cell(thp["khugepaged_ns"], steps.sum(Thp.khugepaged_cpu_ns.of)),
    )
    host_cpu = Phrase(
        "khugepaged {}, kcompactd {}",
        duration_cell(host["khugepaged_ns"], daemons.sum(Daemons.khugepaged_cpu_ns.of)),
        duration_cell(host["kcompactd_ns"], daemons.sum(Daemons.kcompactd_cpu_ns.of)),
    )
    rows: list[list[Cell]] = [["Stalls", latency(thp, steps)]] if thp["max_ns"] else []
    if report.in_full and thp["in_fault_ns"] and "faults" in report.header.probes:
        inside = duration_cell(thp["in_fault_ns"], steps.sum(Thp.in_fault_ns.of))
        rows.append(["Overlap", Phrase("{} of the stalls is also time in page faults", inside)])
    rows += [
        ["Faults", Phrase("{} huge, {} fell back", huge, fallbacks)],
        ["Merging", merging],
        ["Host CPU", host_cpu],
    ]
    return Panel("Huge pages", rows + memory_rows(host) + over_time(report, "thp"))


def _stalls(thp: Json, whole: Thp, steps: Steps[Thp]) -> Panel:
    orders = [_order(it, steps) for it in (thp["orders"] or [])[:2]]

    def row(stall: Stall) -> list[Cell]:
        name, count, _ = STALLS[stall]
        return [
            name,
            number_cell(thp[count], steps.sum(lambda it: it.stalls[stall])),
            _lost(stall, thp, whole, steps),
            joined(orders) if orders and stall == "compaction" else "",
        ]

    rows = [row(stall) for stall, (_, count, _) in STALLS.items() if thp[count]]
    return Panel("Stalls", rows, ["Stall", "Count", "Time", "Got the page" if orders else ""])


def _order(order: Json, steps: Steps[Thp]) -> Phrase:
    row = steps.map(lambda it: it.orders).row(str(order["order"]))
    return Phrase(
        "{} of {} {} at order {}",
        number_cell(order["successes"], row.sum(lambda it: it.got_page)),
        number_cell(order["stalls"], row.sum(Thp.count.of)),
        noun("stall", order["stalls"], row.sum(Thp.count.of)),
        str(order["order"]),
    )


def _lost(stall: Stall, thp: Json, whole: Thp, steps: Steps[Thp]) -> Figure:
    """As the verdicts count it. The JSON's figure includes the time spent preempted."""
    lost_ns = None if thp[STALLS[stall][2]] is None else whole.stall_ns[stall]
    return duration_cell(lost_ns, steps.sum(lambda it: it.stall_ns[stall]))


def _worst(report: Report) -> Panel:
    ranked: list[tuple[float, list[Cell]]] = []
    for key, (process, subject) in zip(report.process_keys, of_processes(report)):
        thp, whole, steps = process["thp"], report.trace.processes[key].view(Thp), subject.view(Thp)
        times = [_lost(stall, thp, whole, steps) for stall in STALLS]
        times.append(duration_cell(thp["khugepaged_ns"], steps.sum(Thp.khugepaged_cpu_ns.of)))
        ranked.append((sum(it.value or 0 for it in times), [process_name(process), *times]))
    rows = [row for total_ns, row in sorted(ranked, key=lambda it: -it[0]) if total_ns]
    columns = ["Process", "Compaction", "Reclaim", "Waited", "khugepaged"]
    return Panel("Processes", rows if len(report.processes) > 1 else [], columns, ranked=True)
