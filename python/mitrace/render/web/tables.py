"""Panels as tables. tables.js sorts and filters them, and works their figures out for a stretch."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from mitrace.model.account import PARTS
from mitrace.render.names import printable
from mitrace.render.panels.panel import Breakdown, Cell, Figure, Panel, Phrase, Wording
from mitrace.render.web.markup import carrying, element
from mitrace.units import plural

MAX_ROWS = 2000
LONGEST_WHOLE_WORD = 36  # a longer one, such as a C++ name, may break


def table(panel: Panel) -> list[Element]:
    if not panel.columns:
        pairs = (element("tr", _cell("th", name), _cell("td", it)) for name, it in panel.rows)
        facts = element("table", element("tbody", *pairs), class_="facts")
        return [element("div", facts, class_="scrolls")]
    kinds = ["figure" if figures else "" for figures in panel.figure_columns()]

    def row(cells: Sequence[Cell], tag: str) -> Element:
        return element("tr", *(_cell(tag, it, kind) for it, kind in zip(cells, kinds)))

    made = element(
        "table",
        element("thead", row(panel.columns, "th")),
        element("tbody", *(row(cells, "td") for cells in panel.rows[:MAX_ROWS])),
        class_="rows ranked" if panel.ranked else "rows",
    )
    blocks = [element("div", made, class_="scrolls")]
    if left_out := len(panel.rows[MAX_ROWS:]):
        blocks.append(element("p", f"Left out: {plural(left_out, 'lighter row')}.", class_="aside"))
    return blocks


def inline(cell: Cell) -> list[Element | str]:
    if isinstance(cell, Phrase):
        return [part for piece in cell.pieces for part in inline(piece)]
    if isinstance(cell, Figure):
        return [showing(cell, element("span", str(cell), class_="value"))]
    if isinstance(cell, Wording):
        formula = _printable(cell.formula()) if cell.formula else None
        if formula == ["text", printable(cell.text)]:
            return [cell.text]
        return [carrying({"formula": formula}, element("span", cell.text, class_="wording"))]
    if isinstance(cell, Breakdown):
        parts = [{"part": it, "words": PARTS[it], **_data(ns)} for it, ns in cell.parts.items()]
        return [carrying(parts, element("span", str(cell), class_="breakdown"))]
    return [cell]


def showing(figure: Figure, node: Element) -> Element:
    return carrying(_data(figure), node)


def _data(figure: Figure) -> dict[str, object]:
    if figure.formula and figure.value is not None:
        return {"value": figure.value, "unit": figure.unit.__name__, "formula": figure.formula()}
    return {"value": figure.value}


def _printable(term: object) -> object:
    if isinstance(term, list):
        return list(map(_printable, term))
    return printable(term) if isinstance(term, str) else term


def _cell(tag: str, cell: Cell, kind: str = "") -> Element:
    if max(map(len, str(cell).split()), default=0) > LONGEST_WHOLE_WORD:
        kind = "long"
    return element(tag, *inline(cell), **{"class": kind} if kind else {})
