"""The panels of the faults probe."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.probes.faults.tally import CAUSES
from mitrace.render.panels.common import latency, over_time, process_name, where
from mitrace.render.panels.panel import Cell, Panel, duration_cell, number_cell, percent_cell
from mitrace.units import duration, number, percent, ratio

COLUMNS = ["Faults", "Time", "Of wall", "p99", "Max"]
MIN_SHARE = 0.005


def panels(report: Report) -> list[Panel]:
    faults = report.total["faults"]
    return [_summary(report, faults), _causes(faults), where(report, "faults"), _worst(report)]


def _summary(report: Report, faults: Json) -> Panel:
    unfinished = f", {number(faults['unfinished'])} unfinished" if faults["unfinished"] else ""
    rows = [["Faults", f"{number(faults['count'])} ({number(faults['major'])} major{unfinished})"]]
    if faults["total_ns"]:
        rows[0][1] += f"   {latency(faults)}"
        rows.append(
            [
                "Time",
                f"{duration(faults['total_ns'])}: {percent(faults['cpu_share'])} of CPU time, "
                f"{percent(faults['wall_share'])} of the worst thread's wall time",
            ]
        )
    regions = [it for it in (faults["memory"] or [])[:3] if it["share"] >= 0.05]
    if regions:
        rows.append(["Memory", ", ".join(f"{it['name']} {percent(it['share'])}" for it in regions)])
    return Panel("Page faults", rows + over_time(report, "faults"))


def _causes(faults: Json) -> Panel:
    times = [(ns, cause) for cause, ns in faults["causes_ns"].items() if ns]
    rows: list[list[Cell]] = [
        [CAUSES[cause], duration_cell(ns), percent_cell(ratio(ns, faults["total_ns"]))]
        for ns, cause in sorted(times, reverse=True)
        if ns >= MIN_SHARE * faults["total_ns"]
    ]
    return Panel("Causes", rows, ["Cause", "Time", "Share"])


def _worst(report: Report) -> Panel:
    """The worst processes or, where just one faults, its worst threads."""
    faulting = [process for process in report.processes if process["faults"]["total_ns"]]
    if len(faulting) > 1:
        faulting.sort(key=lambda process: -process["faults"]["total_ns"])
        rows = [_row(process_name(it), it["faults"]) for it in faulting]
        return Panel("Processes", rows, ["Process", *COLUMNS], ranked=True)
    threads = [it for it in report.total["faults"]["threads"] or [] if it["tid"]]
    rows = [_row(f"{it['comm'] or ''} {it['tid']}".strip(), it) for it in threads]
    return Panel("Threads", rows if len(rows) > 1 else [], ["Thread", *COLUMNS], ranked=True)


def _row(name: str, faults: Json) -> list[Cell]:
    return [
        name,
        number_cell(faults["count"]),
        duration_cell(faults["total_ns"]),
        percent_cell(faults["wall_share"]),
        duration_cell(faults["p99_ns"]),
        duration_cell(faults["max_ns"]),
    ]
