"""The whole report as one HTML page that needs no network."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.render.flame import flame_stacks_by_probe
from mitrace.render.names import printable_lines
from mitrace.render.panels import panels
from mitrace.render.panels.common import footer, headline, notes
from mitrace.render.panels.provenance import provenance
from mitrace.render.web import charts
from mitrace.render.web.flame_graph import flame_graph
from mitrace.render.web.markup import element
from mitrace.render.web.page import card, list_block, page, panel_block, side_by_side, verdict_block


def render(report: Report) -> str:
    probes = report.header.probes
    heat_maps = [it for probe in probes for it in charts.heat_map(report.timeline, probe)]
    sections = {
        "Verdicts": [verdict_block(verdict) for verdict in report.verdicts],
        "Notes": [card("", list_block(notes(report)))] if notes(report) else [],
        "Timeline": charts.timeline(report.timeline, probes) + heat_maps,
        "Figures": side_by_side(map(panel_block, panels(report))),
        "Flame graphs": [
            card("", flame_graph(stacks, f"Time in {probe}"))
            for probe, stacks in flame_stacks_by_probe(report).items()
        ],
        "Other tools": [_companion(companion) for companion in report.ending.companions],
        "Host": side_by_side(map(panel_block, provenance(report))),
    }
    return page(headline(report), sections, footer(report))


def _companion(companion: Json) -> Element:
    ran = element("code", companion["command"])
    lines = (
        part for line in printable_lines(companion["output"]) for part in (line, element("br"))
    )
    status = element("p", ran, f" · {companion['status']}", class_="aside")
    return card(companion["name"], status, element("pre", *lines))
