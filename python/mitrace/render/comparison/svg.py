"""The differential flame graph, as one SVG file."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from mitrace.model.comparison import Comparison
from mitrace.render.comparison.panels import headline
from mitrace.render.web.flame_graph import flame_graph, svg_file


def render(comparison: Comparison) -> str:
    return svg_file(graph(comparison), headline(comparison))


def graph(comparison: Comparison) -> Element:
    title = f"Time lost per {comparison.per}, before and after"
    return flame_graph(comparison.stacks_after, title, before=comparison.stacks_before)
