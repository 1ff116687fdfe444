"""The slowest requests. slowest.js draws them as timelines, in place of the table that is here."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from mitrace.model.stacks import LANGUAGES, Frame
from mitrace.render.flame import Numbering, name_of, source_of
from mitrace.render.names import printable
from mitrace.render.panels.latency import LISTED_SLOWEST, Latency, Request, Span
from mitrace.render.panels.panel import Cell, Panel, duration_cell
from mitrace.render.web.markup import carrying, element
from mitrace.render.web.page import card
from mitrace.render.web.tables import table
from mitrace.units import MS, SECOND, utc

TITLE = "The slowest requests"


def slowest_block(latency: Latency) -> list[Element]:
    every = sorted((it for step in latency.slowest for it in step), key=lambda it: -it.duration_ns)
    if not every:
        return []
    frames, stacks = Numbering[Frame](), Numbering[tuple[int, ...]]()

    def span_data(span: Span) -> dict[str, object]:
        return {
            "part": span.part,
            "words": _words(span),
            "own": printable(span.function),
            "ns": span.duration_ns,
            "stack": stacks[tuple(frames[it] for it in span.stack)],
            "where": "" if span.stack else printable(span.where),
        }

    def request_data(request: Request) -> dict[str, object]:
        return {
            "at": _time_of_day(request),
            "ns": request.duration_ns,
            "local": printable(request.local),
            "tid": request.tid,
            "spans": list(map(span_data, request.spans)),
        }

    steps = [list(map(request_data, step)) for step in latency.slowest]
    data = {
        "steps": steps,
        "stacks": list(stacks),
        "frames": [[name_of(it), it.kind, source_of(it), it.kind in LANGUAGES] for it in frames],
        "most": LISTED_SLOWEST,
        "slowNs": latency.slow_ns,
    }
    rows = list(map(_row, every[:LISTED_SLOWEST]))
    still = table(Panel(TITLE, rows, ["At", "Took", "Mostly in"]))
    return [card(TITLE, carrying(data, element("div", *still, class_="slowest")))]


def _row(request: Request) -> list[Cell]:
    longest = max(request.spans, key=lambda it: it.duration_ns, default=None)
    mostly = _words(longest) if longest else ""
    return [_time_of_day(request), duration_cell(request.duration_ns), mostly]


def _words(span: Span) -> str:
    words = " ".join(filter(None, [span.words, span.object]))
    return printable(f"{words}, in {span.function}" if span.function else words)


def _time_of_day(request: Request) -> str:
    return f"{utc(request.start_ns)[11:19]}.{request.start_ns % SECOND // MS:03}"
