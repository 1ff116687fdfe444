"""The comparison as one HTML page that needs no network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from mitrace.model.account import PARTS
from mitrace.model.comparison import CHANGED, Change, Comparison, Row, SideSummary
from mitrace.render.comparison import panels, svg
from mitrace.render.panels.panel import Panel
from mitrace.render.web.flame_graph import flame_graph
from mitrace.render.web.page import Header, card, list_block, page, panel_block, verdict_block
from mitrace.units import duration, plural


def render(comparison: Comparison) -> str:
    named, account = panels.by_name(comparison.metrics), comparison.account
    stacks = list(_graphs(comparison))
    if not (account and account.is_whole and stacks):
        stacks += [*map(panel_block, panels.grown_stacks(comparison))]
        stacks.append(card("", svg.graph(comparison)))
    sections = {
        "Verdict": [verdict_block(verdict) for verdict in comparison.verdicts],
        "Notes": [card("", list_block(comparison.notes))] if comparison.notes else [],
        "Captures": [
            panel_block(it)
            for it in (panels.captures(comparison), *panels.host_changes(comparison))
        ],
        "Requests": list(map(_in_full, panels.request_time(comparison.requests))),
        "Account": [_marked(*table) for table in panels.full_account(comparison)],
        "Stacks": stacks,
        "Metrics": [_marked(panels.full_metrics(name, rows), rows) for name, rows in named.items()],
    }
    origin = " → ".join(dict.fromkeys(map(_origin, (comparison.before, comparison.after))))
    return page(Header(panels.headline(comparison), origin, panels.footer(comparison)), sections)


def _origin(side: SideSummary) -> str:
    hosts = side.sources[0].host if side.hosts == 1 else plural(side.hosts, "host")
    first, last = (side.sources[at].started[:10] for at in (0, -1))
    return f"{hosts} · {first}" + f" to {last}" * (last != first)


def _in_full(panel: Panel) -> Element:
    """For a table in which any row may be the one that the verdict quotes."""
    block = panel_block(panel)
    for line in block.iterfind(".//tbody/tr"):
        line.set("class", "stays")
    return block


def _marked(panel: Panel, rows: Sequence[Row | Change]) -> Element:
    block = panel_block(panel)
    for line, row in zip(block.iterfind(".//tbody/tr"), rows):
        if row.result in CHANGED:
            line.set("class", f"{row.result} stays")
    return block


def _graphs(comparison: Comparison) -> Iterator[Element]:
    """One for each part that has stacks, the one that grew most first."""
    account = comparison.account
    if not account:
        return
    for part, (before, after) in account.stacks.items():
        times = " → ".join(duration(sum(it.values())) for it in (before, after))
        title = f"{PARTS[part]}: {times} a {account.per}"
        yield card("", flame_graph(after, title, before, name=part))
