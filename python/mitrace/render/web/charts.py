"""The timeline and the latency heat maps, all on one time axis."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from mitrace.model.capture import Usage
from mitrace.model.histogram import bucket_start
from mitrace.model.report import Moment
from mitrace.model.views import Count, TallyView
from mitrace.render.web.markup import across, element
from mitrace.render.web.page import card
from mitrace.units import SECOND, duration, number, plural, utc

LANE_PX = 52
OCTAVE_PX = 9
AXIS_PX = 22
MIN_OCTAVES = 8
SHADES = 6  # as in page.css
TICKS = 6


@dataclass
class Column:
    moment: Moment
    left: float  # as shares of the trace
    width: float

    @property
    def clock(self) -> str:
        return utc(self.moment.start_ns)[11:19]

    def mark(self, tip: str, top_px: float, height_px: float, style: str) -> Element:
        return element(
            "rect",
            element("title", f"{self.clock} UTC: {tip}"),
            x=across(self.left),
            y=f"{top_px:.1f}",
            width=across(self.width),
            height=f"{height_px:.1f}",
            class_=style,
        )


def timeline(moments: Sequence[Moment], probes: Sequence[str]) -> list[Element]:
    """The time that each probe saw lost, all on one scale, above the CPU time used."""
    columns = _columns(moments)
    if not columns:
        return []
    lost = {probe: _per_second(columns, probe, TallyView.cost_ns) for probe in probes}
    worst_ns = max((max(rates) for rates in lost.values()), default=0)
    cpu = _per_second(columns, Usage.name, Usage.cpu_ns)
    lanes = [_lane(f"Lost to {it}", columns, lost[it], worst_ns, "lost") for it in probes]
    lanes.append(_lane("CPU time", columns, cpu, max(cpu), "used"))
    return [card("Time each second, summed over threads", *lanes, _time_axis(columns))]


def heat_map(moments: Sequence[Moment], probe: str) -> list[Element]:
    """A row for each doubling of the latency. Shades are logarithmic, so that one stall shows."""
    columns = _columns(moments)
    counts = [_by_octave(column.moment, probe) for column in columns]
    octaves = {octave for count in counts for octave in count}
    if not octaves:
        return []
    top = max(octaves) + 1
    bottom = min(min(octaves), max(0, top - MIN_OCTAVES))
    most = max(max(count.values(), default=0) for count in counts)
    cells = [
        column.mark(
            f"{plural(events, 'event')} of {duration(2**octave)} to {duration(2 ** (octave + 1))}",
            (top - octave - 1) * OCTAVE_PX,
            OCTAVE_PX,
            f"heat{round((SHADES - 1) * math.log(events) / math.log(max(2, most)))}",
        )
        for column, count in zip(columns, counts)
        for octave, events in count.items()
    ]
    plot = _plot((top - bottom) * OCTAVE_PX, *cells, *_latency_axis(bottom, top))
    swatches = (element("i", class_=f"heat{shade}") for shade in range(SHADES))
    legend = element("p", "1", *swatches, f"{number(most)} events a cell", class_="legend")
    return [card(f"Latency of {probe}", legend, plot, _time_axis(columns))]


def _columns(moments: Sequence[Moment]) -> list[Column]:
    """Placed by their lengths rather than by the wall clock, which can step."""
    total_ns = sum(moment.duration_ns for moment in moments)
    columns, past_ns = [], 0
    for moment in moments:
        if moment.duration_ns:
            columns.append(Column(moment, past_ns / total_ns, moment.duration_ns / total_ns))
            past_ns += moment.duration_ns
    return columns


def _per_second(columns: list[Column], tally: str, counter: Count) -> list[float]:
    return [
        counter.of(TallyView(it.tally(tally))) * SECOND / it.duration_ns
        for it in (column.moment for column in columns)
    ]


def _by_octave(moment: Moment, probe: str) -> Counter[int]:
    counts: Counter[int] = Counter()
    for bucket, count in TallyView(moment.tally(probe)).latency.buckets.items():
        counts[max(0, bucket_start(bucket).bit_length() - 1)] += count
    return +counts


def _lane(
    name: str, columns: list[Column], rates_ns: list[float], scale_ns: float, style: str
) -> Element:
    if not any(rates_ns):
        return element("p", element("b", name), " none", class_="lane")
    bars = []
    for column, rate_ns in zip(columns, rates_ns):
        if rate_ns > 0:
            height_px = max(1, LANE_PX * rate_ns / scale_ns)
            tip = f"{duration(rate_ns)} a second"
            bars.append(column.mark(tip, LANE_PX - height_px, height_px, style))
    caption = element("p", element("b", name), f" at most {duration(max(rates_ns))}", class_="lane")
    scale = _label(duration(scale_ns), 5), _label("0", LANE_PX - 4)
    return element("div", caption, _plot(LANE_PX, *bars, *scale))


def _latency_axis(bottom: int, top: int) -> Iterator[Element]:
    for decade in range(math.ceil(bottom * math.log10(2)), math.floor(top * math.log10(2)) + 1):
        y_px = round((top - decade * math.log2(10)) * OCTAVE_PX)
        yield element("line", x2="100%", y1=y_px, y2=y_px)
        yield _label(duration(10**decade).replace(".00", "").replace(".0", ""), y_px)


def _time_axis(columns: list[Column]) -> Element:
    axis = element("svg", class_="plot axis", height=AXIS_PX)
    ticks: list[Column] = []
    for column in columns:
        if not ticks or (column.left - ticks[-1].left > 1 / TICKS and column.left < 0.93):
            ticks.append(column)
            x = across(column.left)
            axis.append(element("line", x1=x, x2=x, y2=AXIS_PX - 4))
            axis.append(element("text", column.clock, x=x, dx=4, y=16))
    axis.append(_label("UTC", 12))
    return axis


def _plot(height_px: int, *marks: Element) -> Element:
    backdrop = element("rect", width="100%", height="100%", class_="backdrop")
    return element("svg", backdrop, *marks, class_="plot", height=height_px)


def _label(text: str, y_px: float) -> Element:
    return element("text", text, x=-8, y=y_px + 4, text_anchor="end")
