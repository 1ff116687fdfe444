"""The mean quick request and the mean slow one, side by side."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from mitrace.model.account import Part
from mitrace.render.panels.latency import Group, Latency
from mitrace.render.panels.panel import Figure, Phrase, duration_cell, number_cell, percent_cell
from mitrace.render.panels.steps import Steps, quotient, share
from mitrace.render.web.bars import bars
from mitrace.render.web.markup import element
from mitrace.render.web.page import OF_ALL
from mitrace.render.web.tables import inline
from mitrace.units import duration, ratio

MIN_SHARE = 1e-6  # a smaller one is left over from rounding


def speeds_block(latency: Latency) -> Element:
    steps, slow = Steps(latency.speeds), duration(latency.slow_ns)
    quick = _mean(
        "quick", f"took under {slow}", latency.whole.quick, steps.map(lambda it: it.quick)
    )
    rest = _mean("slow", f"took {slow} or more", latency.whole.slow, steps.map(lambda it: it.slow))
    return element(
        "div",
        element("div", *quick, class_=f"card {OF_ALL}"),
        element("div", *rest, class_="card"),
        class_="cards speeds",
    )


def _mean(speed: str, lengths: str, whole: Group, steps: Steps[Group]) -> list[Element]:
    if not whole.requests:
        return [
            element("h3", f"No {speed} request"),
            element("p", f"None {lengths}", class_="aside"),
        ]
    count, all_ns = steps.sum(lambda it: it.requests), sum(whole.parts_ns.values())
    spent = steps.fitted(lambda it: sum(it.parts_ns.values()))

    def figures(part: Part, ns: int) -> tuple[Figure, Figure]:
        in_part = steps.fitted(lambda it: it.parts_ns.get(part))
        each = duration_cell(ns / whole.requests, quotient(in_part, count))
        return each, percent_cell(ratio(ns, all_ns), share(in_part, spent))

    mean = duration_cell(all_ns / whole.requests, quotient(spent, count))
    counted = Phrase("{} {}", number_cell(whole.requests, count), lengths)
    title = element("h3", *inline(Phrase("The mean {} request, {}", speed, mean)))
    head = element("div", title, element("p", *inline(counted), class_="aside"), class_="head")
    parts = {it: figures(it, ns) for it, ns in whole.parts_ns.items() if ns > MIN_SHARE * all_ns}
    return [head, *bars(parts)]
