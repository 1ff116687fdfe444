"""The one time axis of all charts. Its times are those that `--from` and `--to` take."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from xml.etree.ElementTree import Element

from mitrace.model.report import Moment
from mitrace.render.web.markup import across, element
from mitrace.units import MS, SECOND, utc

AXIS_PX = 20
TICKS = 6
DATED_FROM_NS = 23 * 3600 * SECOND  # beyond that, a time of day is ambiguous


class TimeAxis:
    """Each list has one entry an edge: the start of each moment, and the end of the last."""

    def __init__(self, moments: Sequence[Moment]) -> None:
        # By their lengths rather than by the wall clock, which can step.
        self.offsets_ns = [0, *accumulate(it.duration_ns for it in moments)]
        self.places = [ns / self.offsets_ns[-1] for ns in self.offsets_ns]
        edges_ns = [it.start_ns for it in moments]
        edges_ns.append(moments[-1].start_ns + moments[-1].duration_ns)
        dated = edges_ns[-1] - edges_ns[0] >= DATED_FROM_NS
        self.times = [
            utc(ns)[0 if dated else 11 : -1]
            + f".{ns % SECOND // MS:03}" * (ns // SECOND == before_ns // SECOND)
            for before_ns, ns in zip([-1, *edges_ns], edges_ns)
        ]

    def mark(self, step: int, tip: str, top_px: float, height_px: float, style: str) -> Element:
        return element(
            "rect",
            element("title", f"{self.times[step]} UTC: {tip}"),
            x=across(self.places[step]),
            y=f"{top_px:.1f}",
            width=across(self.places[step + 1] - self.places[step]),
            height=f"{height_px:.1f}",
            class_=style,
        )

    def drawn(self) -> Element:
        ticks = [0]
        for edge, place in enumerate(self.places):
            if place - self.places[ticks[-1]] >= 0.9 / TICKS and place < 1 - 1.2 / TICKS:
                ticks.append(edge)
        axis = element("svg", margin_label("UTC", 11), class_="axis", height=AXIS_PX)
        for edge in (*ticks, -1):
            x, style = across(self.places[edge]), {0: "first", -1: "last"}.get(edge, "between")
            time = element("text", self.times[edge], x=x, dx=-4 if edge < 0 else 4, y=15)
            axis.append(element("g", element("line", x1=x, x2=x, y2=AXIS_PX), time, class_=style))
        return axis


def margin_label(text: str, y_px: float) -> Element:
    return element("text", text, x=-6, y=y_px + 4, text_anchor="end")


def plot(height_px: int, *marks: Element) -> Element:
    backdrop = element("rect", width="100%", height="100%", class_="backdrop")
    return element("svg", backdrop, *marks, class_="plot", height=height_px)
