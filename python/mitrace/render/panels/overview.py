"""The panels that lead a report of several probes."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.render.panels.common import TOP_ROWS, Panel, process_name
from mitrace.units import duration, percent, ratio

PARTS = {
    "faults": "page faults",
    "thp": "huge pages, outside faults",
    "syscalls": "syscalls, on a CPU",
    "other_cpu": "its own code, on a CPU",
    "waiting": "waiting for a CPU",
    "unexplained": "asleep, unexplained",
}


def panels(report: Report) -> list[Panel]:
    return [_ruled_out(report), _wall_time(report), _worst(report)]


def _ruled_out(report: Report) -> Panel:
    cleared = [
        f"{verdict.probe} ({duration(verdict.lost_ns)})" if verdict.lost_ns else verdict.probe
        for verdict in report.verdicts
        if verdict.level == "ok"
    ]
    return Panel("Ruled out", [["Ruled out", ", ".join(cleared)]] if cleared else [])


def _wall_time(report: Report) -> Panel:
    wall_ns = report.total["wall_ns"]
    rows = [
        [PARTS[part], duration(ns), percent(ratio(ns, wall_ns))]
        for part, ns in (report.total["time_ns"] or {}).items()
        if wall_ns and ns is not None and (ns or part == "unexplained")
    ]
    return Panel("Wall time", rows, ["Wall time, over all threads", "Time", "Share"])


def _worst(report: Report) -> Panel:
    probes = report.header.probes

    def row(process: Json) -> list[str]:
        lost = [duration(process["lost_ns"][probe]) for probe in probes]
        return [process_name(process), duration(process["cpu_ns"]), *lost]

    rows = [row(process) for process in report.processes[:TOP_ROWS]]
    return Panel("Processes", rows if len(rows) > 1 else [], ["Process", "CPU", *probes])
