"""The panels of the syscalls probe."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.model.views import Rows
from mitrace.probes.syscalls import figures
from mitrace.probes.syscalls.tally import Call, Syscalls
from mitrace.render.panels.common import latency_cell, over_time, process_name, where
from mitrace.render.panels.panel import (
    Cell,
    Figure,
    Panel,
    Phrase,
    duration_cell,
    number_cell,
    percent_cell,
)
from mitrace.render.panels.steps import (
    Formula,
    Steps,
    lifetime_ns,
    of_processes,
    of_target,
    own_cpu_ns,
    per_second,
    share,
    to_tenths,
)
from mitrace.render.panels.wordings import largest, leading
from mitrace.units import UNAVAILABLE, duration, percent_range

WAITS_SHOWN = 3
MIN_WAIT_SHARE = 0.01


def panels(report: Report) -> list[Panel]:
    syscalls, target = report.total["syscalls"], of_target(report)
    calls = target.view(Syscalls).map(lambda it: it.calls)
    rows = _summary(report, syscalls, target) + _waiting(syscalls, calls)
    return [
        Panel("Syscalls", rows + over_time(report, "syscalls")),
        _calls(syscalls, calls, report.in_full),
        where(report, "syscalls"),
        _worst(report),
    ]


def _summary(report: Report, syscalls: Json, target: Steps[Subject]) -> list[list[Cell]]:
    steps, (rate, entry, work) = target.view(Syscalls), _load(syscalls, target)
    calls = Phrase(
        "{} ({} failed), {}/s; their work is {} of CPU time",
        number_cell(syscalls["count"], steps.sum(Syscalls.count.of)),
        number_cell(syscalls["errors"], steps.sum(Syscalls.errors.of)),
        rate,
        work,
    )
    rows: list[list[Cell]] = [["Syscalls", calls]]
    if syscalls["count"] and entry.value is not None:
        low, high = syscalls["entry_exit_share_low"], syscalls["entry_exit_share_high"]
        spread = Figure(low, lambda it: percent_range(it, high))
        estimate = Phrase(
            "estimated {} of CPU time{} at {} a call, not counting seccomp or the TLB and "
            "cache misses that follow",
            entry,
            Phrase(" ({})", spread) if " to " in str(spread) else "",
            duration(report.system["syscalls"]["null_ns"]),
        )
        rows.append(["Entry", estimate])
    flushes, switches = steps.sum(Syscalls.tlb_flushes.of), target.sum(lambda it: it.usage.switches)
    beside = Phrase(
        "seccomp {}, {} TLB flushes/s, {} context switches/s",
        syscalls["seccomp"] or UNAVAILABLE,
        number_cell(syscalls["tlb_flushes_per_s"], _rate(flushes, target)),
        number_cell(syscalls["switches_per_s"], _rate(switches, target)),
    )
    return [*rows, ["Target", beside], ["Host", _host(report.header.host)]]


def _load(syscalls: Json, subject: Steps[Subject]) -> tuple[Figure, Figure, Figure]:
    """Calls a second, and the shares of CPU time of entering them and of their work."""
    steps, untraced_ns = subject.view(Syscalls), own_cpu_ns(subject)
    count, work_ns = steps.sum(Syscalls.count.of), subject.fitted(figures.work_ns)
    entry_ns = subject.fitted(lambda it: figures.entry_exit_ns(it, it.view(Syscalls).count))
    return (
        number_cell(syscalls["per_s"], _rate(count, subject)),
        percent_cell(syscalls["entry_exit_share"], share(entry_ns, untraced_ns)),
        percent_cell(syscalls["cpu_share"], share(work_ns, untraced_ns)),
    )


def _rate(count: Formula, subject: Steps[Subject]) -> Formula:
    return to_tenths(per_second(count, lifetime_ns(subject)))


def _host(host: Json) -> str:
    words = {True: "on", False: "off", None: UNAVAILABLE}
    features = ["pti", "pcid", "invpcid"] if host.get("pti") else ["pti"]
    parts = [f"{key.replace('pti', 'kpti').upper()} {words[host.get(key)]}" for key in features]
    parts += [f"{key} {host.get(key) or UNAVAILABLE}" for key in ("hypervisor", "clocksource")]
    return ", ".join(parts)


def _waiting(syscalls: Json, calls: Steps[Rows[Call]]) -> list[list[Cell]]:
    by_name = (syscalls["by_name"] or {}).items()
    waits = sorted(((call["asleep_ns"] or 0, name) for name, call in by_name), reverse=True)
    shown = ", ".join(
        f"{name} {duration(ns)}"
        for ns, name in waits[:WAITS_SHOWN]
        if ns and ns >= MIN_WAIT_SHARE * waits[0][0]
    )
    asleep = {name: calls.row(name).sum(Call.asleep_ns.of) for ns, name in waits if ns}
    words = leading(shown, asleep, duration, most=WAITS_SHOWN, least_of_first=MIN_WAIT_SHARE)
    return [["Waiting", Phrase("{} (summed over threads)", words)]] if shown else []


def _calls(syscalls: Json, calls: Steps[Rows[Call]], in_full: bool) -> Panel:
    """The dearest first. Sleep is shown, and is no cost."""
    each_ns = (syscalls["entry_exit_ns"] or 0) / max(1, syscalls["count"] or 0)

    def row(name: str, call: Json) -> list[Cell]:
        steps = calls.row(name)
        return [
            name,
            number_cell(call["count"], steps.sum(Call.count.of)),
            duration_cell(call["entry_exit_ns"], steps.fitted(lambda it: it.count * each_ns)),
            duration_cell(call["cpu_ns"], steps.sum(Call.cpu_ns.of)),
            duration_cell(call["asleep_ns"], steps.sum(Call.asleep_ns.of)),
            latency_cell("p99", call, steps),
            _errors(call, steps) if call["errnos"] or in_full else "",
        ]

    by_name = (syscalls["by_name"] or {}).items()
    rows = [row(name, it) for name, it in by_name if it["count"] or (in_full and it["asleep_ns"])]
    columns = ["Syscall", "Calls", "Entry", "Running", "Asleep", "p99", "Errors"]
    return Panel("Calls", rows, columns, ranked=True)


def _errors(call: Json, steps: Steps[Call]) -> Cell:
    errnos = list(call["errnos"] or {})
    count = number_cell(call["errors"], steps.sum(Call.errors.of))
    counts = steps.map(lambda it: it.errnos.present())
    return Phrase(
        "{} {}", count, largest("".join(errnos[:1]) + "…" * (len(errnos) > 1), counts, "…")
    )


def _worst(report: Report) -> Panel:
    calling = [it for it in of_processes(report) if it[0]["syscalls"]["count"]]
    calling.sort(key=lambda it: -it[0]["syscalls"]["count"])
    rows: list[list[Cell]] = [
        [process_name(it), *_load(it["syscalls"], steps)] for it, steps in calling
    ]
    columns = ["Process", "Calls/s", "Entry", "Running"]
    return Panel("Processes", rows if len(rows) > 1 else [], columns, ranked=True)
