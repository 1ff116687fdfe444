"""The panels that lead a report of several probes."""

from __future__ import annotations

from mitrace.analysis.account import wall_time as divide_wall_time
from mitrace.analysis.subject import Subject
from mitrace.model.capture import Process
from mitrace.model.report import Report
from mitrace.registry import reporting
from mitrace.render.panels.common import process_name
from mitrace.render.panels.panel import Cell, Panel, duration_cell, percent_cell
from mitrace.render.panels.steps import Steps, cpu_ns, of_processes, of_target, share
from mitrace.units import duration, ratio

PARTS = {
    "other_cpu": "its own code, on a CPU",
    "waiting": "waiting for a CPU",
    "unexplained": "asleep, unexplained",
}


def panels(report: Report) -> list[Panel]:
    return [_ruled_out(report), wall_time(report), processes(report)]


def _ruled_out(report: Report) -> Panel:
    cleared = [
        f"{verdict.probe} ({duration(verdict.lost_ns)})" if verdict.lost_ns else verdict.probe
        for verdict in report.verdicts
        if verdict.level == "ok"
    ]
    return Panel("Ruled out", [["Ruled out", ", ".join(cleared)]] if cleared else [])


def wall_time(report: Report) -> Panel:
    wall_ns, times_ns = report.total["wall_ns"], of_target(report).map(divide_wall_time)
    of_probes = {probe: reporting(probe).thread_time for probe in report.header.probes}
    words = PARTS | {probe: it.words for probe, it in of_probes.items() if it}

    def row(part: str, ns: int) -> list[Cell]:
        spent = times_ns.fitted(lambda it: it[part])
        of_all = share(spent, times_ns.sum(lambda it: sum(it.values())))
        return [words[part], duration_cell(ns, spent), percent_cell(ratio(ns, wall_ns), of_all)]

    rows = [
        row(part, ns)
        for part, ns in (report.total["time_ns"] or {}).items()
        if wall_ns and ns is not None and (ns or part == "unexplained")
    ]
    return Panel("Wall time", rows, ["Wall time, over all threads", "Time", "Share"])


def processes(report: Report) -> Panel:
    probes = report.header.probes

    def lost(probe: str, process: Process, steps: Steps[Subject]) -> Cell:
        lost_ns = reporting(probe).lost_ns
        in_steps = steps.sum(lambda it: lost_ns(it.process.tally(probe)))
        return duration_cell(lost_ns(process.tally(probe)), in_steps)

    rows: list[list[Cell]] = [
        [
            process_name(it),
            duration_cell(it["cpu_ns"], cpu_ns(steps)),
            *(lost(probe, report.trace.processes[key], steps) for probe in probes),
        ]
        for key, (it, steps) in zip(report.process_keys, of_processes(report))
    ]
    title = "CPU time of each process, and what each probe saw it lose"
    return Panel(
        title, rows if len(rows) > 1 else [], ["Process", "CPU used", *probes], ranked=True
    )
