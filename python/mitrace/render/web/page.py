"""The offline HTML page, and the blocks that fill it."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from mitrace.model.report import Verdict
from mitrace.render.advice import MENTION, Step, steps
from mitrace.render.panels.panel import Cell, Panel
from mitrace.render.web.markup import assets, element, script
from mitrace.render.web.tables import inline, table

# The classes of what shows with all requests, and of what shows with only the slow ones.
OF_ALL, OF_SLOW = "of-all", "of-slow"
OF_WHOLE = "of-whole"  # it says that it does not follow what the reader has chosen

SCRIPTS = ("timeline.js", "slowest.js", "tables.js", "scrolling.js", "flame_tree.js", "flame.js")
STYLES = ("theme.css", "page.css", "charts.css", "latency.css", "flame.css")


class Header(NamedTuple):
    title: str
    origin: str  # the host and the date
    quality: str
    caveats: Sequence[Cell] = ()


def page(
    header: Header,
    sections: Mapping[str, Sequence[Element]],
    classes: Mapping[str, str] = MappingProxyType({}),
) -> str:
    """`sections` holds the blocks under each heading. One without blocks is left out.

    The blocks of the heading "" stand between the sections, and so can stay in view.
    """
    filled = {heading: blocks for heading, blocks in sections.items() if blocks}
    nav = element("nav", element("b", "mitrace"))
    body = element("body", nav, _header(header))
    for heading, blocks in filled.items():
        if not heading:
            body.extend(blocks)
            continue
        style, anchor = classes.get(heading, ""), _anchor(heading)
        nav.append(element("a", heading, href=f"#{anchor}", class_=style))
        body.append(element("section", element("h2", heading), *blocks, id=anchor, class_=style))
    code = script(body, *SCRIPTS)
    body.append(code)
    sheet = assets("style", *STYLES)
    # The browser itself then refuses the network, and any script or style but these two.
    policy = f"default-src 'none'; style-src {_digest(sheet)}; script-src {_digest(code)}"
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=policy),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", f"mitrace: {header.title}"),
        sheet,
    )
    html = tostring(element("html", head, body, lang="en"), "unicode", method="html")
    return f"<!DOCTYPE html>\n{html}\n"


def verdict_block(verdict: Verdict) -> Element:
    level = element("span", verdict.level, class_="level")
    body = element("div", element("h3", *_unbroken(verdict.summary)))
    if verdict.evidence:
        body.append(list_block(verdict.evidence))
    if verdict.remedies:
        body.append(element("dl", *chain(*map(_step, steps(verdict.remedies))), class_="try"))
    label = element("div", level, element("code", verdict.id), class_="label")
    return element("article", label, body, class_=f"card verdict {verdict.level}")


def panel_block(panel: Panel) -> Element:
    return card(panel.title, *table(panel))


def list_block(lines: Iterable[str]) -> Element:
    return element("ul", *(element("li", line) for line in lines))


def card(title: str, *content: Element) -> Element:
    heading = [element("h3", title)] if title else []
    return element("div", *heading, *content, class_="card")


def side_by_side(blocks: Iterable[Element]) -> list[Element]:
    """Blocks that share a row where they fit."""
    row = element("div", *blocks, class_="cards")
    return [row] if len(row) else []


def _header(header: Header) -> Element:
    return element(
        "header",
        element("h1", *_unbroken(header.title)),
        element("p", header.origin, class_="origin"),
        element("p", header.quality, class_=OF_WHOLE),
        *(element("p", *inline(it), class_="caveat") for it in header.caveats),
    )


def _step(step: Step) -> tuple[Element, Element]:
    words = [element("p", *_with_code(step.text))] if step.text else []
    command = [element("code", step.command)] if step.command else []
    return element("dt", step.label), element("dd", *words, *command)


def _with_code(text: str) -> list[Element | str]:
    """Advice puts the names of settings and functions in backticks."""
    parts = enumerate(re.split(f"({MENTION})", text))
    return [element("code", part[1:-1]) if at % 2 else part for at, part in parts]


def _unbroken(text: str) -> list[Element | str]:
    """A time stays on one line with its unit."""
    parts = enumerate(re.split(r"(\d [mµn]?s)\b", text))
    return [element("span", part, class_="unbroken") if at % 2 else part for at, part in parts]


def _anchor(heading: str) -> str:
    return heading.lower().replace(" ", "-")


def _digest(embedded: Element) -> str:
    digest = hashlib.sha256((embedded.text or "").encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
