"""The account of time on the page: every part, each with a bar."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from mitrace.model.account import Account, Part
from mitrace.render.panels.panel import Figure, Phrase, duration_cell, percent_cell
from mitrace.render.panels.steps import Steps, share
from mitrace.render.web.bars import bars
from mitrace.render.web.markup import element
from mitrace.render.web.page import card
from mitrace.render.web.tables import inline
from mitrace.units import ratio


def account_block(whole: Account, steps: Steps[Account]) -> Element:
    working = steps.fitted(lambda it: it.working_ns)

    def figures(part: Part, ns: int) -> tuple[Figure, Figure]:
        spent = steps.fitted(lambda it: it.working_parts_ns.get(part))
        of_all = percent_cell(ratio(ns, whole.working_ns), share(spent, working))
        return duration_cell(ns, spent), of_all

    title = Phrase(
        "Working time, {} over all threads (unclear for {}, idle for {})",
        duration_cell(whole.working_ns, working),
        duration_cell(whole.unclear_ns, steps.fitted(lambda it: it.unclear_ns)),
        duration_cell(whole.idle_ns, steps.fitted(lambda it: it.idle_ns)),
    )
    parts = {part: figures(part, ns) for part, ns in whole.working_parts_ns.items() if ns}
    return card("", element("h3", *inline(title)), *bars(parts))
