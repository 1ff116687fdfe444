"""The panels of the THP probe."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.render.panels.common import latency, over_time, process_name, where
from mitrace.render.panels.memory import memory_rows
from mitrace.render.panels.panel import Cell, Panel, duration_cell, number_cell
from mitrace.units import duration, number, plural

# Each stall's name, and the keys of its count and its time.
STALLS = (
    ("compaction", "compaction_stalls", "compaction_ns"),
    ("direct reclaim", "reclaim_stalls", "reclaim_ns"),
    ("wait for khugepaged", "khugepaged_waits", "khugepaged_wait_ns"),
)


def panels(report: Report) -> list[Panel]:
    thp = report.total["thp"]
    return [_summary(report, thp), _stalls(thp), where(report, "thp"), _worst(report)]


def _summary(report: Report, thp: Json) -> Panel:
    host = report.system["thp"]
    rows = [["Stalls", latency(thp)]] if thp["max_ns"] else []
    rows += [
        ["Faults", f"{number(thp['huge_faults'])} huge, {number(thp['fallbacks'])} fell back"],
        [
            "Merging",
            f"{number(thp['collapses'])} collapses in {number(thp['scans'])} scans, "
            f"{duration(thp['khugepaged_ns'])} of khugepaged's time",
        ],
        [
            "Host CPU",
            f"khugepaged {duration(host['khugepaged_ns'])}, "
            f"kcompactd {duration(host['kcompactd_ns'])}",
        ],
    ]
    return Panel("Huge pages", rows + memory_rows(host) + over_time(report, "thp"))


def _stalls(thp: Json) -> Panel:
    orders = ", ".join(
        f"{number(it['successes'])} of {plural(it['stalls'], 'stall')} at order {it['order']}"
        for it in (thp["orders"] or [])[:2]
    )
    rows: list[list[Cell]] = [
        [
            name,
            number_cell(thp[count]),
            duration_cell(thp[time]),
            orders if name == "compaction" else "",
        ]
        for name, count, time in STALLS
        if thp[count]
    ]
    return Panel("Stalls", rows, ["Stall", "Count", "Time", "Got the page" if orders else ""])


def _worst(report: Report) -> Panel:
    def times_ns(process: Json) -> list[int | None]:
        return [process["thp"][key] for key in (*(time for *_, time in STALLS), "khugepaged_ns")]

    touched = [process for process in report.processes if any(times_ns(process))]
    touched.sort(key=lambda process: -sum(ns or 0 for ns in times_ns(process)))
    rows: list[list[Cell]] = [
        [process_name(it), *map(duration_cell, times_ns(it))] for it in touched
    ]
    columns = ["Process", "Compaction", "Reclaim", "Waited", "khugepaged"]
    return Panel("Processes", rows if len(report.processes) > 1 else [], columns, ranked=True)
