"""The charts over time. timeline.js lets the reader drag over any of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar
from xml.etree.ElementTree import Element

from mitrace.model.account import PARTS, REQUEST_PARTS, Account
from mitrace.model.capture import Usage
from mitrace.model.report import Moment, Report
from mitrace.model.views import TallyView
from mitrace.registry import reporting
from mitrace.render.panels.latency import Speeds
from mitrace.render.panels.panel import Figure, Phrase, duration_cell, percent_cell
from mitrace.render.panels.steps import Steps, of_target, rest, share
from mitrace.render.web.markup import carrying, element
from mitrace.render.web.page import OF_ALL, OF_SLOW, card
from mitrace.render.web.tables import inline
from mitrace.render.web.time_axis import TimeAxis, margin_label, plot
from mitrace.units import MS, SECOND, duration

Layer = TypeVar("Layer", bound=str)

LANE_PX, MIN_LANE_PX = 44, 10
MIN_LAYER_SHARE = 0.02  # of the chart's height, which is about a pixel
LEAST_LOST_SCALE_NS = 100 * MS  # a second, so that next to nothing does not fill a chart


class Charts:
    """For a report that has at least one moment."""

    def __init__(self, report: Report) -> None:
        self._report, self._moments = report, report.timeline
        self.axis = TimeAxis(report.timeline)

    def working_time(self, accounts: Sequence[Account]) -> Element:
        """Or, without an account, the time lost."""
        if accounts:
            return self._stacked(
                "Working time each second", [it.working_parts_ns for it in accounts], PARTS
            )
        probes = self._report.header.probes
        # Unlike the lanes' times these do not overlap, and so can be stacked.
        costs_ns = [
            {it: TallyView(step.tally(it)).cost_ns for it in probes} for step in self._moments
        ]
        words = dict(zip(probes, probes))
        return self._stacked("Time lost each second", costs_ns, words, LEAST_LOST_SCALE_NS)

    def time_in_requests(self, speeds: Sequence[Speeds]) -> Element:
        slow = [it.slow.parts_ns for it in speeds]
        every = [Counter(it.quick.parts_ns) + Counter(it.slow.parts_ns) for it in speeds]
        return self._stacked("Time in requests each second", every, REQUEST_PARTS, of_slow=slow)

    def overview(self, chart: Element, slow_ns: int | None = None) -> Element:
        """Makes it the chart that stays in view, and that holds the controls of what is shown."""
        chart.set("class", "card overview")
        edges = {"times": self.axis.times, "offsets": self.axis.offsets_ns}
        return carrying({**edges, "slowNs": slow_ns}, chart)

    def lanes(self) -> Element:
        """The time that each probe saw lost, all on one scale, above the CPU time used."""
        report = self._report
        lost = {it: [_lost_ns(step, it) for step in self._moments] for it in report.header.probes}
        worst_ns = max(LEAST_LOST_SCALE_NS, *(max(self._per_second(it)) for it in lost.values()))
        lanes = []
        for probe, lost_ns in lost.items():
            words = Phrase(" {}", reporting(probe).lost_words)
            if report.quality["traced_share"][probe] < 1:
                words = Phrase("{}, estimated from {} of the time", words, traced(report, probe))
            if f"lost_ns.{probe}" in report.header.unavailable:
                lanes.append(element("p", element("b", probe), "not measured", class_="lane"))
            else:
                lanes += self._lane(probe, words, lost_ns, worst_ns, "lost")
        cpu_ns = [Usage(step.tally(Usage.name)).cpu_ns for step in self._moments]
        most_ns = max(self._per_second(cpu_ns))
        lanes += self._lane("CPU time", Phrase(" used"), cpu_ns, most_ns, "used")
        return card("Time each second, summed over threads", *lanes, self.axis.drawn())

    def _per_second(self, times_ns: Sequence[int]) -> list[float]:
        return [ns * SECOND / it.duration_ns for ns, it in zip(times_ns, self._moments)]

    def _stacked(
        self,
        title: str,
        steps: Sequence[Mapping[Layer, int]],
        words: Mapping[Layer, str],
        least_ns: float = 0,
        of_slow: Sequence[Mapping[Layer, int]] = (),
    ) -> Element:
        """`of_slow` takes the place of `steps`, on their scale, while only slow requests show."""
        scale_ns = max(least_ns, *self._per_second([sum(it.values()) for it in steps]))
        layers = {
            layer: name
            for layer, name in words.items()
            if max(self._per_second([it.get(layer, 0) for it in steps]))
            > MIN_LAYER_SHARE * scale_ns
        }
        marks = list(self._layered(steps, layers, scale_ns))
        if of_slow:
            slow = element("g", *self._layered(of_slow, layers, scale_ns), class_=OF_SLOW)
            marks = [element("g", *marks, class_=OF_ALL), slow]
        keys = (element("span", element("i", class_=it), name) for it, name in layers.items())
        legend = element("p", *keys, class_="legend")
        head = element("div", element("h3", title), legend, class_="head")
        return card("", head, plot(LANE_PX, *marks, _peak(scale_ns)), self.axis.drawn())

    def _layered(
        self, steps: Sequence[Mapping[Layer, int]], layers: Mapping[Layer, str], scale_ns: float
    ) -> Iterator[Element]:
        tops_ns = [0.0] * len(steps)
        for layer, name in layers.items():
            for step, rate_ns in enumerate(self._per_second([it.get(layer, 0) for it in steps])):
                if rate_ns:
                    tops_ns[step] += rate_ns
                    top_px, tip = LANE_PX * (1 - tops_ns[step] / scale_ns), _rate(rate_ns)
                    height_px = LANE_PX * rate_ns / scale_ns
                    yield self.axis.mark(step, f"{name}, {tip}", top_px, height_px, layer)

    def _lane(
        self, name: str, words: Phrase, times_ns: list[int], scale_ns: float, style: str
    ) -> list[Element]:
        total = duration_cell(sum(times_ns), Steps(times_ns).sum(int))
        caption = element("p", element("b", name), *inline(total), *inline(words), class_="lane")
        rates_ns = self._per_second(times_ns)
        if max(rates_ns) <= 0:
            return [caption]
        # A quiet lane takes less room, and keeps the scale.
        lane_px = max(MIN_LANE_PX, round(LANE_PX * max(rates_ns) / scale_ns))
        bars = []
        for step, rate_ns in enumerate(rates_ns):
            if rate_ns > 0:
                bar_px = max(1, LANE_PX * rate_ns / scale_ns)
                bars.append(self.axis.mark(step, _rate(rate_ns), lane_px - bar_px, bar_px, style))
        return [caption, plot(lane_px, *bars, _peak(max(rates_ns)))]


def traced(report: Report, probe: str) -> Figure:
    """The share of the time in which the budget left this probe on."""
    steps = of_target(report).map(lambda it: it.trace)
    paused = share(steps.sum(lambda it: it.paused_ns[probe]), steps.sum(lambda it: it.duration_ns))
    return percent_cell(report.quality["traced_share"][probe], rest(paused))


def _lost_ns(moment: Moment, probe: str) -> int:
    return reporting(probe).lost_ns(moment.tally(probe))


def _rate(rate_ns: float) -> str:
    return f"{duration(rate_ns)} a second"


def _peak(rate_ns: float) -> Element:
    label = margin_label(duration(rate_ns), 5)
    label.append(element("title", f"At most {_rate(rate_ns)}"))
    return label
