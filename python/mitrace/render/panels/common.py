"""The rows and lines that all probes show alike."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache

from mitrace.analysis.quality import is_mostly_idle
from mitrace.model.report import Report
from mitrace.model.stacks import Stack, hot_paths, innermost, without_line
from mitrace.model.tally import Json
from mitrace.model.views import View
from mitrace.registry import reporting
from mitrace.render.panels.account import accounted_share
from mitrace.render.panels.panel import Cell, Figure, Panel, Phrase, duration_cell, percent_cell
from mitrace.render.panels.steps import Steps, of_target, share
from mitrace.render.panels.wordings import largest
from mitrace.units import SECOND, about, duration, percent, plural, ratio

BARS = "▁▂▃▄▅▆▇█"
LEAST_REQUESTS_PER_S = 10
MIN_SPARK_WIDTH, SPARK_WIDTH = 4, 60


def headline(report: Report) -> str:
    name, count = report.header.target["name"], report.process_count
    if (container := report.total.get("container")) and not container.startswith(name):
        name += f" · {container}"
    processes = f" · {plural(count, 'process')}" if count > 1 else ""
    if count > 1 and (parent := _parent_of_workers(report)):
        name, processes = process_name(parent), f" and {plural(count - 1, 'worker')}"
    return f"{name}{processes} · {duration(report.duration_ns)} from {report.started[11:19]} UTC"


def _parent_of_workers(report: Report) -> Json | None:
    """The oldest, if all have its name and are the whole target."""
    target, listed = report.header.target, [it for it in report.processes if it["pid"]]
    if not (listed and report.total["comm"]):
        return None
    oldest: Json = min(listed, key=lambda it: (it["start_ns"], it["pid"]))
    names = (process_name(oldest), oldest["comm"] if target["kind"] == "unit" else None)
    return oldest if target["name"] in names else None


def footer(report: Report) -> str:
    quality = report.quality
    dropped = sum(quality["lost"].values())
    parts = [f"dropped {plural(dropped, 'event')}"]
    if report.account:
        parts.insert(0, f"accounted for {accounted_share(report.account):.1%} of the time")
    elif quality["seen_share"] is not None:
        seen = f"saw {percent(quality['seen_share'])} of the kernel's count"
        parts = [f"{seen}, dropped {dropped:,}"]
    if quality["whole_stack_share"] is not None and not report.account:
        parts.append(f"whole stacks {percent(quality['whole_stack_share'])}")
    if quality["overhead_share"] is not None:
        parts.append(f"cost {_cost(report)}")
    line = " · ".join(parts)
    return line[0].upper() + line[1:]


def _cost(report: Report) -> str:
    total, cost_ns = report.total, report.quality["overhead_ns"]
    if not is_mostly_idle(total["cpu_ns"], total["waiting_ns"] or 0, report.duration_ns):
        return about(report.quality["overhead_share"])
    requests = (total.get("requests") or {}).get("count") or 0
    # With fewer, most of the cost is not theirs.
    if requests * SECOND >= LEAST_REQUESTS_PER_S * report.duration_ns > 0:
        return f"{duration(cost_ns / requests)} a request"
    return f"{percent(ratio(cost_ns, report.duration_ns))} of a CPU"


def notes(report: Report) -> list[str]:
    command, found = report.ending.command, list(report.quality["notes"])
    if command and command["exit_code"] is None:
        found.insert(0, "The command is still running, and is no longer traced.")
    elif command and command["exit_code"]:
        took = duration(command["wall_ns"])
        found.insert(0, f"The command failed with exit code {command['exit_code']} after {took}.")
    return found


def process_name(process: Json) -> str:
    name = f"{process['comm']} ({process['pid']})" if process["pid"] else process["comm"]
    return f"{name} in {process['container']}" if "container" in process else name


def latency_cell(name: str, figures: Json, events: Steps[View]) -> Figure:
    """`name` is `max`, or a percentile such as `p99`."""
    return duration_cell(figures[f"{name}_ns"], events.latency(name, lambda it: it.latency))


def latency(figures: Json, events: Steps[View]) -> Phrase:
    cells = (latency_cell(name, figures, events) for name in ("p50", "p99", "max"))
    return Phrase("p50 {}   p99 {}   max {}", *cells)


def over_time(report: Report, probe: str) -> list[list[Cell]]:
    """A row with a sparkline of the time lost. A report in full has a timeline instead."""
    moments = [moment for moment in report.timeline if moment.duration_ns]
    lost_ns = reporting(probe).lost_ns
    step = -(-len(moments) // SPARK_WIDTH) or 1
    spans = [moments[at : at + step] for at in range(0, len(moments), step)]
    rates = [
        sum(lost_ns(it.tally(probe)) for it in span) / sum(it.duration_ns for it in span)
        for span in spans
    ]
    if report.in_full or len(rates) < MIN_SPARK_WIDTH or not max(rates):
        return []
    return [["Over time", "".join(BARS[round(rate / max(rates) * 7)] for rate in rates)]]


def where(report: Report, probe: str, keeps: Callable[[Stack], bool] = bool) -> Panel:
    stacks: Counter[Stack] = Counter()
    for stack, weight_ns in report.stacks[probe].items():
        if keeps(stack):
            stacks[stack[1:]] += weight_ns
    path_of, bare = cache(lambda stack: innermost(stack[:-1])), cache(without_line)

    def by_path(weights_ns: Counter[Stack]) -> dict[str, Counter[str]]:
        """Each path's time at each of its lines."""
        found: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for stack in filter(keeps, weights_ns):
            found[bare(path_of(stack))][path_of(stack)] += weights_ns[stack]
        return found

    paths_ns = of_target(report).map(lambda it: by_path(it.of_probe(probe).stacks))
    sampled_ns = paths_ns.sum(lambda it: sum(sum(lines.values()) for lines in it.values()))

    def row(path: str, part: float) -> list[Cell]:
        lines_ns = paths_ns.map(lambda it: it.get(bare(path)))
        of_all = share(lines_ns.sum(lambda it: sum(it.values())), sampled_ns)
        return [percent_cell(part, of_all), largest(path, lines_ns)]

    paths = hot_paths(stacks)
    if not report.in_full:
        paths = [it for it in paths[:3] if it[1] >= 0.01]
    rows = [row(*it) for it in paths]
    return Panel(f"Code behind the time in {probe}", rows, ["Share", "Where"], ranked=True)
