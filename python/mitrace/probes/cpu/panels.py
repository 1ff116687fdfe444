"""The panels of the cpu probe."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.render.panels.common import process_name, where
from mitrace.render.panels.panel import Cell, Panel, duration_cell, percent_cell
from mitrace.units import ratio

MIN_SHARE = 0.01
MIN_QUEUED_SHARE = 0.1


def panels(report: Report) -> list[Panel]:
    total = report.total
    return [_functions(total), _neighbours(total), where(report, "cpu"), _worst(report)]


def _functions(total: Json) -> Panel:
    rows: list[list[Cell]] = [
        [
            *(percent_cell(ratio(it[key], total["cpu_ns"])) for key in ("self_ns", "total_ns")),
            it["function"],
        ]
        for it in total["cpu"]["top"]
        if it["self_ns"] > MIN_SHARE * total["cpu_ns"]
    ]
    return Panel("Running time by function", rows, ["Self", "With callees", "Running in"], True)


def _neighbours(total: Json) -> Panel:
    rows: list[list[Cell]] = [
        [process_name(it), duration_cell(it["total_ns"])]
        for it in total["cpu"]["neighbours"]
        if it["pid"] and it["total_ns"] > MIN_QUEUED_SHARE * (total["cpu_ns"] + total["waiting_ns"])
    ]
    return Panel("Who had the CPU", rows, ["Queued behind", "Time"], ranked=True)


def _worst(report: Report) -> Panel:
    keys = ("user_ns", "kernel_ns", "runqueue_ns", "throttled_ns")
    busiest = sorted(report.processes, key=lambda process: -process["cpu_ns"])
    rows: list[list[Cell]] = [
        [process_name(it), *(duration_cell(it["cpu"][key]) for key in keys)] for it in busiest
    ]
    columns = ["Process", "User", "Kernel", "Run queue", "Throttled"]
    return Panel("Processes", rows if len(rows) > 1 else [], columns, ranked=True)
