"""The slowest requests on a timeline for the Perfetto UI, with their rate and latency over time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from mitrace.analysis.fold import whole_target
from mitrace.analysis.service import WholeRequest
from mitrace.model.account import REQUEST_PARTS
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.registry import reporting
from mitrace.render.panels.common import footer, headline, notes
from mitrace.render.track_events import Slice, Trace
from mitrace.units import MS, SECOND, duration

MOST_REQUESTS = 1000
LATENCIES = ("p50", "p99", "max")

NOT_TRACED = "No requests are in this capture. `mitrace requests` and `mitrace triage` time them."
NONE_TIMED = "No request was timed."
ON_REQUESTS = (
    "The slowest few requests of each interval, and slow ones that had no answer at the end. "
    "Like steps of a request are summed in one span, in the place of the first."
)
ON_LATENCY = "Of the requests answered in each step. A step with none keeps the value before it."


def render(report: Report) -> bytes:
    target = whole_target(report.header, report.trace)
    remark, requests, timing = NOT_TRACED, [], []
    for probe in report.header.probes:
        if whole_requests := reporting(probe).whole_requests:
            requests += whole_requests(target, MOST_REQUESTS)
            remark = "" if requests or report.total[probe]["count"] else NONE_TIMED
            timing.append(probe)

    trace = Trace("mitrace", report.start_ns)
    trace.add_slices("Verdicts", "On the whole trace.", [_verdicts(report, remark)])
    for probe in timing:
        _add_rate_and_latency(trace, report, probe)
    by_service = defaultdict(list)
    for it in requests:
        name = report.trace.processes[it.process].comm
        by_service[f"Requests to {name} on {it.figures['local']}"].append(_request(it))
    for name, slices in by_service.items():
        trace.add_slices(name, ON_REQUESTS, slices)
    _add_time(trace, report)
    return trace.encode()


def _verdicts(report: Report, remark: str) -> Slice:
    """One below the other, so that they are read without a click."""
    whole = report.start_ns, report.duration_ns
    below = [Slice(remark, "note", *whole)] if remark else []
    shown = [it for it in report.verdicts if it.level != "ok"] or report.verdicts[:1]
    for it in reversed(shown):
        details = {"id": it.id, "evidence": " ".join(it.evidence), "action": it.action}
        below = [Slice(f"{it.level.upper()} {it.summary}", "verdict", *whole, details, below)]
    about = {f"note_{at}": it for at, it in enumerate(notes(report), 1)}
    return Slice(headline(report), "trace", *whole, {"quality": footer(report), **about}, below)


def _request(request: WholeRequest) -> Slice:
    figures = request.figures
    start_ns, length_ns = figures["start_ns"], figures["duration_ns"]
    name = "Request," if request.is_answered else "Unanswered after"
    details = {
        "local": figures["local"],
        "pid": request.process.pid or None,
        "tid": figures["tid"] or None,
    }
    spans = list(_spans(figures["spans"], start_ns, start_ns + length_ns))
    return Slice(f"{name} {duration(length_ns)}", "request", start_ns, length_ns, details, spans)


def _spans(spans: list[Json], at_ns: int, end_ns: int) -> Iterator[Slice]:
    for span in spans:
        # One that outlasted its request would end some other slice of that track.
        length_ns = min(span["duration_ns"], end_ns - at_ns)
        if length_ns <= 0:
            continue
        details = {key: span[key] for key in ("part", "object", "function")}
        details["stack"] = span["where"]
        code = span["function"] and Slice(span["function"], "function", at_ns, length_ns, details)
        name = " ".join(filter(None, [REQUEST_PARTS[span["part"]], span["object"]]))
        yield Slice(name, "span", at_ns, length_ns, details, [code] if code else [])
        at_ns += length_ns


def _add_rate_and_latency(trace: Trace, report: Report, probe: str) -> None:
    steps = [(report.start_ns + it["offset_ns"], it) for it in report.moments if it["duration_ns"]]
    # Where requests cannot be told apart there are no times, and what is counted is no request.
    if not any(it[probe]["max_ns"] for _, it in steps):
        return
    rates = [(at_ns, it[probe]["count"] * SECOND / it["duration_ns"]) for at_ns, it in steps]
    trace.add_counter("Requests a second", "All that were answered.", "/s", rates)
    for name in LATENCIES:
        times_ns = ((at_ns, it[probe][f"{name}_ns"]) for at_ns, it in steps)
        times_ms = [(at_ns, ns / MS) for at_ns, ns in times_ns if ns is not None]
        trace.add_counter(f"Latency, {name}", ON_LATENCY, "ms", times_ms)


def _add_time(trace: Trace, report: Report) -> None:
    """What to hold a slow stretch against, and all that a target without requests has."""
    steps = [it for it in zip(report.timeline, report.moments) if it[0].duration_ns]
    used = [(it.start_ns, figures["cpu_ns"] / it.duration_ns) for it, figures in steps]
    trace.add_counter("CPU used", "By all traced processes.", "CPUs", used)
    for probe in report.header.probes:
        lost_ns, words = reporting(probe).lost_ns, reporting(probe).lost_words
        lost = [(it.start_ns, lost_ns(it.tally(probe)) / it.duration_ns) for it, _ in steps]
        if any(rate for _, rate in lost):
            trace.add_counter(f"Time lost: {probe}", f"The sum of the time {words}.", "s/s", lost)
