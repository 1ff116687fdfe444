"""A flame graph with its root at the top. It needs flame.js only to zoom and to search."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, tostring

from mitrace.model.stacks import NamedStack
from mitrace.render.web.markup import across, assets, element
from mitrace.units import duration, percent

SVG = "http://www.w3.org/2000/svg"
XHTML = "http://www.w3.org/1999/xhtml"
HEAD_PX = 66
ROW_PX = 20
MIN_SHARE = 1 / 5000  # a quarter of a pixel; narrower frames would only make the file large


@dataclass
class Node:
    name: str
    width_ns: int = 0
    weight_ns: int = 0
    before_ns: int = 0
    callees: dict[str, Node] = field(default_factory=dict)


def flame_graph(
    stacks: Mapping[NamedStack, int], title: str, before: Mapping[NamedStack, int] | None = None
) -> Element:
    """Weights are nanoseconds. With `before`, red is what grew since and blue what shrank.

    A stack is then as wide as the greater of its two weights, so that one that is gone still shows.
    """
    root = _tree(stacks, before or {})
    placed = list(_layout(root)) if root.width_ns else []
    frames = [_frame(*it, root=root, compared=before is not None) for it in placed]
    rows = 1 + max((depth for _, depth, _ in placed), default=0)
    hint = "Callers are above callees, and width is time."
    if before is not None:
        hint = "Red grew and blue shrank. Width is the greater of before and after."
    return element(
        "svg",
        element("text", title, y=20, class_="flame-title"),
        element("text", hint if frames else "No stacks were sampled.", y=54, class_="flame-detail"),
        element("svg", *frames, y=HEAD_PX),
        _toolbar(),
        class_="flame",
        width="100%",
        height=HEAD_PX + rows * ROW_PX,
    )


def svg_file(graph: Element, title: str) -> str:
    """A flame graph as a file of its own."""
    margin_px = 16
    document = element(
        "svg",
        element("title", title),
        assets("style", "theme.css", "flame.css"),
        element("svg", graph, x="1%", y=margin_px, width="98%"),
        assets("script", "flame.js"),
        xmlns=SVG,
        width="100%",
        height=int(graph.attrib["height"]) + 2 * margin_px,
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(document, "unicode")}\n'


def _tree(stacks: Mapping[NamedStack, int], before: Mapping[NamedStack, int]) -> Node:
    root = Node("all")
    for stack in {*stacks, *before}:
        weight_ns, before_ns = stacks.get(stack, 0), before.get(stack, 0)
        path = [root]
        for name in stack:
            callees = path[-1].callees
            path.append(callees.get(name) or callees.setdefault(name, Node(name)))
        for frame in path:
            frame.width_ns += max(weight_ns, before_ns)
            frame.weight_ns += weight_ns
            frame.before_ns += before_ns
    return root


def _layout(root: Node) -> Iterator[tuple[Node, int, int]]:
    """Each frame with its depth and left edge. A frame's callees follow it: flame.js needs that."""
    pending = [(root, 0, 0)]
    while pending:
        frame, depth, left_ns = pending.pop()
        yield frame, depth, left_ns
        callees = []
        for callee in sorted(frame.callees.values(), key=lambda it: (-it.width_ns, it.name)):
            if callee.width_ns >= MIN_SHARE * root.width_ns:
                callees.append((callee, depth + 1, left_ns))
            left_ns += callee.width_ns
        pending += reversed(callees)


def _frame(frame: Node, depth: int, left_ns: int, *, root: Node, compared: bool) -> Element:
    if compared:
        figures = f"{duration(frame.before_ns)} → {duration(frame.weight_ns)}"
    else:
        figures = f"{duration(frame.weight_ns)}, {percent(frame.width_ns / root.width_ns)}"
    fill = _colour_by_change(frame) if compared else _colour_by_name(frame.name, depth)
    # An inner <svg> clips its label, at any zoom and in any font.
    return element(
        "svg",
        element("title", f"{frame.name} ({figures})"),
        element("rect", width="100%", height="100%", rx=2, fill=fill),
        element("text", frame.name, x=5, y=14),
        class_="frame",
        x=across(left_ns / root.width_ns),
        y=depth * ROW_PX,
        width=across(frame.width_ns / root.width_ns),
        height=ROW_PX,
        data_place=f"{depth} {left_ns} {frame.width_ns}",
    )


def _colour_by_name(name: str, depth: int) -> str:
    """Processes are grey, our own words in brackets blue, and code warm."""
    if depth < 2:
        return "#d3d8df"
    shade = zlib.crc32(name.encode(errors="replace"))
    if name.startswith("["):
        return f"hsl({190 + shade % 35},65%,78%)"
    return f"hsl({14 + shade % 34},90%,{68 + (shade >> 8) % 10}%)"


def _colour_by_change(frame: Node) -> str:
    change = (frame.weight_ns - frame.before_ns) / max(frame.weight_ns, frame.before_ns)
    strength = abs(change)
    return f"hsl({4 if change > 0 else 212},{min(0.9, 3 * strength):.0%},{0.9 - strength / 4:.0%})"


def _toolbar() -> Element:
    toolbar = element(
        "div",
        element("output"),
        element("input", type="search", placeholder="Search: text or /regex/", aria_label="Search"),
        element("button", "Reset zoom", type="button"),
        xmlns=XHTML,
        class_="flame-toolbar",
    )
    return element("foreignObject", toolbar, width="100%", height=34)
