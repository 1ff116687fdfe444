"""The panels of the requests probe."""

from __future__ import annotations

from collections import Counter

from mitrace.analysis.causes.phrases import NEARLY_ALL
from mitrace.model.account import REQUEST_PARTS
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.probes.requests import service
from mitrace.probes.requests.tally import Listener, Requests
from mitrace.render.panels.account import bars
from mitrace.render.panels.common import latency_cell, where
from mitrace.render.panels.panel import Cell, Panel, Phrase, duration_cell, number_cell
from mitrace.render.panels.steps import Steps, of_target, per_second
from mitrace.units import SECOND, duration, utc

NAMED_LISTENERS, NAMED_SPANS = 2, 2


def symptom(report: Report) -> list[Panel]:
    """The line that an engineer holds against the page that woke them, and then the bars."""
    figures = report.total[Requests.name]
    if not figures["count"]:
        return []
    timed = of_target(report).map(lambda it: list(service.timed(it).values()))
    count = timed.sum(lambda listeners: sum(it.count for it in listeners))
    rate = per_second(count, of_target(report).sum(lambda it: it.duration_ns))
    line = Phrase(
        "{} on {} ({}/s)   p50 {}   p99 {}   max {}",
        number_cell(figures["count"], count),
        ports([it["local"] for it in figures["by_listener"] if it["count"]]),
        number_cell(figures["count"] * SECOND / max(1, report.duration_ns), rate),
        *(
            duration_cell(figures[f"{it}_ns"], timed.latency(it, service.latency))
            for it in ("p50", "p99", "max")
        ),
    )
    return [Panel("Requests", [["Requests", line]]), _mean_request(figures)]


def ports(listeners: list[str]) -> str:
    if len(listeners) > NAMED_LISTENERS:
        return f"{len(listeners)} sockets"
    return ", ".join(map(short_name, listeners))


def short_name(local: str) -> str:
    return local.rpartition("/")[2] if "/" in local else local[max(0, local.rfind(":")) :]


def _mean_request(figures: Json) -> Panel:
    every, slow = figures["all"], figures["slow"]
    title, shown = f"The mean request, {duration(every['mean_ns'])}", every
    if 0 < slow["count"] < NEARLY_ALL * every["count"]:
        rest_ns = every["mean_ns"] * every["count"] - slow["mean_ns"] * slow["count"]
        rest = duration(max(0, rest_ns) / (every["count"] - slow["count"]))
        title, shown = (
            f"The mean slow request, {duration(slow['mean_ns'])} (the rest, {rest})",
            slow,
        )
    return bars(title, {REQUEST_PARTS[part]: ns for part, ns in shown["parts_ns"].items()})


def panels(report: Report) -> list[Panel]:
    figures, steps = report.total[Requests.name], of_target(report).view(Requests)
    listeners = [
        _listener(it, steps.map(lambda kept: kept.listeners).row(it["local"]))
        for it in figures["by_listener"]
    ]
    return [
        Panel(
            "The slowest requests",
            list(map(_slowest, figures["slowest"])),
            ["Slowest, at", "Took", "Mostly in"],
            ranked=True,
        ),
        Panel(
            "Listeners",
            listeners if listeners[1:] or report.in_full else [],
            ["Listener", "Requests", "p50", "p99", "Longest"],
            ranked=True,
        ),
        where(report, Requests.name),
    ]


def _listener(figures: Json, steps: Steps[Listener]) -> list[Cell]:
    if figures["shared"]:
        return [figures["local"], number_cell(None), *[duration_cell(None)] * 3]
    return [
        figures["local"],
        number_cell(figures["count"], steps.sum(Listener.count.of)),
        *(latency_cell(it, figures, steps) for it in ("p50", "p99", "max")),
    ]


def _slowest(story: Json) -> list[Cell]:
    times_ns: Counter[str] = Counter()
    for span in story["spans"]:
        names = filter(None, [REQUEST_PARTS[span["part"]], span["object"], span["function"]])
        times_ns[" ".join(names)] += span["duration_ns"]
    spans = times_ns.most_common(NAMED_SPANS)
    return [
        utc(story["start_ns"])[11:19],
        duration_cell(story["duration_ns"]),
        "; ".join(f"{words} {duration(ns)}" for words, ns in spans if 10 * ns >= spans[0][1]),
    ]
