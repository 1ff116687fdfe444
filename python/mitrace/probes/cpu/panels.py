"""The panels of the cpu probe."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.model.capture import Usage
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.probes.cpu.figures import by_function
from mitrace.probes.cpu.tally import Cpu
from mitrace.render.panels.common import process_name, where
from mitrace.render.panels.panel import (
    Cell,
    Panel,
    duration_cell,
    percent_cell,
)
from mitrace.render.panels.steps import (
    Steps,
    cpu_ns,
    of_processes,
    of_target,
    product,
    rest,
    share,
)
from mitrace.render.panels.wordings import Facts
from mitrace.units import ratio

MIN_SHARE = 0.01
MIN_QUEUED_SHARE = 0.1


def panels(report: Report) -> list[Panel]:
    target = of_target(report)
    return [
        _functions(report, target.view(Cpu)),
        _neighbours(report, target.view(Usage)),
        where(report, "cpu"),
        _worst(report),
    ]


def _functions(report: Report, cpu: Steps[Cpu]) -> Panel:
    total, times_ns, all_ns = report.total, cpu.map(by_function), cpu.sum(Cpu.sampled_ns.of)

    def cell(function: Json, key: str, which: int) -> Cell:
        sampled_ns = times_ns.sum(lambda it: it[which].get(function["function"]))
        return percent_cell(ratio(function[key], total["cpu_ns"]), share(sampled_ns, all_ns))

    rows: list[list[Cell]] = [
        [cell(it, "self_ns", 0), cell(it, "total_ns", 1), it["function"]]
        for it in total["cpu"]["top"]
        if report.in_full or it["self_ns"] > MIN_SHARE * total["cpu_ns"]
    ]
    return Panel("Running time by function", rows, ["Self", "With callees", "Running in"], True)


def _neighbours(report: Report, usage: Steps[Usage]) -> Panel:
    total, neighbours = report.total, usage.map(lambda it: it.neighbours)
    least_ns = 0 if report.in_full else MIN_QUEUED_SHARE * (total["cpu_ns"] + total["waiting_ns"])
    facts = Facts(report)

    def name(neighbour: Json) -> Cell:
        def in_step(subject: Subject) -> str | None:
            row = subject.usage.neighbours.get(neighbour["comm"])
            return process_name(neighbour | {"pid": row.pid}) if row and row.pid else None

        return facts.latest(process_name(neighbour), in_step, neighbour["comm"])

    rows: list[list[Cell]] = [
        [
            name(it),
            duration_cell(it["total_ns"], neighbours.row(it["comm"]).sum(Usage.cost_ns.of)),
        ]
        for it in total["cpu"]["neighbours"]
        if it["pid"] and it["total_ns"] > least_ns
    ]
    return Panel("Who had the CPU", rows, ["Queued behind", "Time"], ranked=True)


def _worst(report: Report) -> Panel:
    busiest = sorted(of_processes(report), key=lambda it: -it[0]["cpu_ns"])
    rows = [_row(*it) for it in busiest]
    columns = ["Process", "User", "Kernel", "Run queue", "Throttled"]
    return Panel("Processes", rows if len(rows) > 1 else [], columns, ranked=True)


def _row(process: Json, steps: Steps[Subject]) -> list[Cell]:
    usage = steps.view(Usage)
    in_kernel = share(
        usage.sum(Usage.kernel_ticks_ns.of),
        usage.sum(lambda it: it.user_ticks_ns + it.kernel_ticks_ns),
    )
    formulas = {
        "user_ns": product(cpu_ns(steps), rest(in_kernel)),
        "kernel_ns": product(cpu_ns(steps), in_kernel),
        "runqueue_ns": usage.sum(lambda it: it.waiting_ns - it.throttled_ns),
        "throttled_ns": usage.sum(Usage.throttled_ns.of),
    }
    cells = (duration_cell(process["cpu"][key], it) for key, it in formulas.items())
    return [process_name(process), *cells]
