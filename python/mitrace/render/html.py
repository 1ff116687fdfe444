"""The whole report as one HTML page that needs no network."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from xml.etree.ElementTree import Element

from mitrace.analysis.account import account
from mitrace.model.account import Account
from mitrace.model.report import Report, Verdict
from mitrace.model.stacks import Stack
from mitrace.model.tally import Json
from mitrace.model.views import TallyView
from mitrace.registry import reporting
from mitrace.render.flame import stacks_by_step
from mitrace.render.names import printable_lines
from mitrace.render.panels import overview, ranked_probes
from mitrace.render.panels.account import threads
from mitrace.render.panels.common import footer, headline, notes
from mitrace.render.panels.latency import Choice, Latency
from mitrace.render.panels.panel import Cell, Panel, Phrase, joined
from mitrace.render.panels.provenance import provenance
from mitrace.render.panels.steps import Steps, of_target
from mitrace.render.web.account import account_block
from mitrace.render.web.charts import Charts, traced
from mitrace.render.web.flame_graph import flame_graph
from mitrace.render.web.heat_map import HeatMap
from mitrace.render.web.markup import element
from mitrace.render.web.page import (
    OF_ALL,
    OF_SLOW,
    OF_WHOLE,
    Header,
    card,
    list_block,
    page,
    panel_block,
    side_by_side,
    verdict_block,
)
from mitrace.render.web.slowest import slowest_block
from mitrace.render.web.speeds import speeds_block
from mitrace.render.web.tables import inline

HIDDEN = (
    "The account and the other probes measure threads, and cannot tell for which request those "
    "worked. They are hidden while only the slow requests are shown."
)


def render(report: Report) -> str:
    charts = Charts(report) if report.duration_ns else None
    accounts = of_target(report).map(lambda it: account(it) if report.account else None)
    working = [charts.working_time(list(filter(None, accounts.each)))] if charts else []
    narrows = bool(report.steps[1:])
    latencies = ((it, reporting(it).latency(report)) for it in report.header.probes)
    served, latency = next((it for it in latencies if it[1] and charts), ("", None))
    of_whole = {
        "Verdicts": _verdicts(report.verdicts),
        "Notes": [card("", list_block(notes(report)))] if notes(report) else [],
    }
    of_threads = {
        "Account": _account(report, accounts),
        "Timeline": [*working * bool(latency and narrows), charts.lanes()] if charts else [],
        **{it: _probe(report, it, charts) for it in ranked_probes(report) if it != served},
    }
    closing = {
        "Other tools": [_companion(companion) for companion in report.ending.companions],
        "Host": _tables(provenance(report)),
    }
    if charts and latency:
        slow_ns = latency.slow_ns if latency.whole.slow.requests else None
        opening = {
            "": [charts.overview(charts.time_in_requests(latency.speeds), slow_ns)],
            "Latency": _latency(charts, latency),
            "Verdict": of_whole["Verdicts"][:1],
            "Requests": _requests(report, served, latency),
            "Other verdicts": of_whole["Verdicts"][1:],
            "Notes": of_whole["Notes"],
        }
    else:
        opening = {**of_whole, "": [charts.overview(working[0])] if charts and narrows else []}
    classes = dict.fromkeys(["Verdict", "Other verdicts", *of_whole, *closing], OF_WHOLE)
    classes |= dict.fromkeys(of_threads, OF_ALL)
    return page(_header(report), opening | of_threads | closing, classes)


def _header(report: Report) -> Header:
    """Its caveats are what a reader must know to trust a figure. The notes have the rest."""
    host = report.header.host
    kernel = host.get("kernel") and f"Linux {host['kernel']}"
    origin = " · ".join(map(str, filter(None, [host.get("hostname"), report.started[:10], kernel])))
    shares = report.quality["traced_share"].items()
    sampled = [Phrase("{} {}", probe, traced(report, probe)) for probe, it in shares if it < 1]
    words = "Sampled to keep within the budget, so totals are estimates. Time traced: {}."
    caveats: list[Cell] = [Phrase(words, joined(sampled))] * bool(sampled)
    caveats += ["The capture is cut short."] * report.quality["cut_short"]
    return Header(headline(report), origin, footer(report), caveats)


def _choices(latency: Latency) -> dict[str, Choice]:
    """By the class that shows each."""
    slow = {OF_SLOW: latency.of_slow} if latency.whole.slow.requests else {}
    return {OF_ALL: latency.of_all, **slow}


def _latency(charts: Charts, latency: Latency) -> list[Element]:
    names = {OF_ALL: "Requests", OF_SLOW: "Slow requests"}
    lines = (
        element("p", element("b", names[style]), *inline(it.line), class_=f"symptom {style}")
        for style, it in _choices(latency).items()
    )
    heat_map = HeatMap(charts.axis, latency.lengths, "request", latency.slow_ns)
    return heat_map.cards("How long requests took", *lines)


def _requests(report: Report, probe: str, latency: Latency) -> list[Element]:
    blocks = [speeds_block(latency), *slowest_block(latency)]
    for style, choice in _choices(latency).items():
        is_slow = style == OF_SLOW
        graph = _graph(report, probe, choice.keeps, "slow" if is_slow else probe)
        hidden = [element("p", HIDDEN, class_="aside")] * is_slow
        blocks.append(element("div", *graph, *_tables(choice.panels), *hidden, class_=style))
    return blocks


def _account(report: Report, accounts: Steps[Account]) -> list[Element]:
    several = len(report.header.probes) > 1
    by_process = [overview.processes(report)] * several
    if report.account:
        return [account_block(report.account, accounts), *_tables(threads(report) + by_process)]
    return _tables([overview.wall_time(report)] * several + by_process)


def _verdicts(verdicts: list[Verdict]) -> list[Element]:
    """Of several verdicts, those that clear a probe share one card."""
    cleared = [it for it in verdicts if it.level == "ok" and verdicts[1:]]
    lines = [
        element(
            "details",
            element("summary", element("code", it.id), element("span", it.summary)),
            list_block(it.evidence),
        )
        for it in cleared
    ]
    label = element("div", element("span", "ruled out", class_="level"), class_="label")
    together = element("article", label, element("div", *lines), class_="card verdict ok")
    return [verdict_block(it) for it in verdicts if it not in cleared] + [together] * bool(lines)


def _probe(report: Report, probe: str, charts: Charts | None) -> list[Element]:
    """Its sums, its flame graph, and then the long lists."""
    panels = reporting(probe).panels(report)
    blocks = _tables([it for it in panels if not it.ranked])
    blocks += _graph(report, probe, bool, probe) + _tables([it for it in panels if it.ranked])
    if charts:
        lengths = [TallyView(it.tally(probe)).latency for it in report.timeline]
        blocks += HeatMap(charts.axis, lengths, "event").cards("How long single events took")
    return blocks


def _graph(report: Report, probe: str, keeps: Callable[[Stack], bool], name: str) -> list[Element]:
    def kept(stacks: Mapping[Stack, int]) -> dict[Stack, int]:
        return {stack: ns for stack, ns in stacks.items() if keeps(stack)}

    if not (stacks := kept(report.stacks[probe])):
        return []
    steps = list(map(kept, stacks_by_step(report, probe)))
    return [card("", flame_graph(stacks, reporting(probe).stacks_title, name=name, steps=steps))]


def _tables(panels: Sequence[Panel]) -> list[Element]:
    return side_by_side(panel_block(panel) for panel in panels if panel.rows)


def _companion(companion: Json) -> Element:
    ran = element("code", companion["command"])
    lines = (
        part for line in printable_lines(companion["output"]) for part in (line, element("br"))
    )
    status = element("p", ran, f" · {companion['status']}", class_="aside")
    return card(companion["name"], status, element("pre", *lines))
