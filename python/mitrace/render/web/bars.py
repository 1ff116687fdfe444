"""Some time by its parts, each with a bar."""

from __future__ import annotations

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from mitrace.model.account import REQUEST_PARTS, Part
from mitrace.render.panels.panel import Figure
from mitrace.render.web.markup import element
from mitrace.render.web.tables import inline, showing


def bars(parts: Mapping[Part, tuple[Figure, Figure]]) -> list[Element]:
    """Each part has its time and its share."""

    def row(part: Part, time: Figure, of_all: Figure) -> Element:
        bar = element("progress", value=of_all.value, class_=f"value {part}", aria_hidden="true")
        return element(
            "tr",
            element("td", REQUEST_PARTS[part]),
            element("td", showing(of_all, bar), class_="bar"),
            *(element("td", *inline(it), class_="figure") for it in (time, of_all)),
        )

    ranked = sorted(parts, key=lambda it: -(parts[it][0].value or 0))
    head = element(
        "tr",
        element("th", "Part"),
        element("td"),
        *(element("th", name, class_="figure") for name in ("Time", "Share")),
    )
    body = element("tbody", *(row(it, *parts[it]) for it in ranked))
    table = element("table", element("thead", head), body, class_="rows ranked")
    return [element("div", table, class_="scrolls account")] * bool(parts)
