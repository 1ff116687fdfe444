"""How long single events took, over time: a row for each doubling of their length."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from mitrace.model.histogram import Histogram, bucket_middle
from mitrace.render.panels.panel import number_cell
from mitrace.render.panels.steps import Steps
from mitrace.render.web.markup import across, element
from mitrace.render.web.page import card
from mitrace.render.web.tables import showing
from mitrace.render.web.time_axis import TimeAxis, margin_label, plot
from mitrace.units import SECOND, duration, number, plural

ROW_PX = 13
MIN_ROWS = 6
SHADES = 6  # as in charts.css
DIGIT_SHARE = 1 / 110  # of the width of a plot that shows counts in its cells: see charts.css


class HeatMap:
    """With `slow_ns`, the rows are laid so that one starts there."""

    def __init__(
        self, axis: TimeAxis, lengths: Sequence[Histogram], noun: str, slow_ns: int | None = None
    ) -> None:
        self._axis, self._noun, self._slow_ns = axis, noun, slow_ns
        self._unit_ns = slow_ns or 1  # where row 0 starts
        self._counts = list(map(self._by_row, lengths))
        self._rows = sorted({row for counts in self._counts for row in counts})
        self._top = max([*self._rows, 0]) + 1
        self._bottom = min([*self._rows, self._top - MIN_ROWS, *[-1] * bool(slow_ns)])

    def cards(self, title: str, *above: Element) -> list[Element]:
        """Shades are by rate, as cells differ in length, and logarithmic, so one stall shows."""
        if not self._rows:
            return []
        edges_ns = self._axis.offsets_ns
        rates = {
            (step, row): count * SECOND / max(1, edges_ns[step + 1] - edges_ns[step])
            for step, counts in enumerate(self._counts)
            for row, count in counts.items()
        }
        least = min(rates.values())
        most = max(2 * least, *rates.values())
        rows = {row: element("g", self._total(row), class_=self._style(row)) for row in self._rows}
        for (step, row), rate in rates.items():
            shade = round((SHADES - 1) * math.log(rate / least) / math.log(most / least))
            rows[row].extend(self._cell(step, row, shade))
        drawn = plot((self._top - self._bottom) * ROW_PX, *rows.values(), *self._scale())
        shades = element("span", *(element("i", class_=f"heat{it}") for it in range(SHADES)))
        key = element("span", f"{_rate(least)} ", shades, f" {_rate(most)} {self._noun}s a second")
        head = element("div", element("h3", title), element("p", key, class_="legend heat"))
        head.set("class", "head")
        return [card("", head, *above, drawn, self._axis.drawn())]

    def _by_row(self, lengths: Histogram) -> Counter[int]:
        counts: Counter[int] = Counter()
        for bucket, count in lengths.buckets.items():
            counts[math.frexp(max(1, bucket_middle(bucket)) / self._unit_ns)[1] - 1] += count
        return +counts

    def _style(self, row: int) -> str:
        return "row quick" if self._slow_ns and row < 0 else "row"

    def _top_px(self, row: int) -> int:
        return (self._top - row - 1) * ROW_PX

    def _cell(self, step: int, row: int, shade: int) -> Iterator[Element]:
        count, least_ns = self._counts[step][row], self._unit_ns * 2.0**row
        tip = f"{plural(count, self._noun)} of {duration(least_ns)} to {duration(2 * least_ns)}"
        yield self._axis.mark(step, tip, self._top_px(row), ROW_PX, f"heat{shade}")
        left, right = self._axis.places[step : step + 2]
        if right - left >= DIGIT_SHARE * (1 + len(number(count))):
            place = {"x": across((left + right) / 2), "y": self._top_px(row) + ROW_PX - 3}
            yield element("text", number(count), class_=f"count on{shade}", **place)

    def _total(self, row: int) -> Element:
        """It follows the stretch, so any cell's count can be had without a mouse."""
        counts = [it[row] for it in self._counts]
        total = number_cell(sum(counts), Steps(counts).sum(int))
        place = {"x": "100%", "dx": 5, "y": self._top_px(row) + ROW_PX - 3}
        return showing(total, element("text", str(total), class_="value total", **place))

    def _scale(self) -> Iterator[Element]:
        ends = (math.log10(self._unit_ns * 2.0**row) for row in (self._bottom, self._top))
        decades = range(max(0, math.ceil(next(ends))), math.floor(next(ends)) + 1)
        lines = {10**it: "decade" for it in decades}
        if slow_ns := self._slow_ns:
            lines = {ns: it for ns, it in lines.items() if not slow_ns / 2 < ns < 2 * slow_ns}
            lines[slow_ns] = "slow"
        for ns, style in lines.items():
            y_px = round((self._top - math.log2(ns / self._unit_ns)) * ROW_PX)
            words = duration(ns).replace(".00 ", " ").replace(".0 ", " ")
            label = margin_label(words, min(y_px, (self._top - self._bottom) * ROW_PX - 3))
            yield element("g", element("line", x2="100%", y1=y_px, y2=y_px), label, class_=style)


def _rate(each_second: float) -> str:
    return number(each_second) if each_second >= 0.95 else f"{each_second:.1g}"
