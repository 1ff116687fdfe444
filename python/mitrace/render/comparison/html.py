"""The comparison as one HTML page that needs no network."""

from __future__ import annotations

from mitrace.model.comparison import Comparison
from mitrace.render.comparison import panels, svg
from mitrace.render.web.page import card, list_block, page, panel_block, verdict_block


def render(comparison: Comparison) -> str:
    named = panels.by_name(comparison.metrics)
    grown = map(panel_block, panels.grown_stacks(comparison))
    sections = {
        "Verdict": [verdict_block(verdict) for verdict in comparison.verdicts],
        "Notes": [card("", list_block(comparison.notes))] if comparison.notes else [],
        "Hosts": [panel_block(panel) for panel in panels.host_changes(comparison)],
        "Metrics": [panel_block(panels.full_metrics(*it)) for it in named.items()],
        "Stacks": [*grown, card("", svg.graph(comparison))],
    }
    return page(panels.headline(comparison), sections, panels.footer(comparison))
