"""The target's figures since the trace began, in a fixed amount of memory."""

from __future__ import annotations

from collections import Counter

from mitrace.analysis.analyse import process_figures, whole_target
from mitrace.analysis.subject import Subject
from mitrace.metrics.catalogue import COUNTERS, HISTOGRAMS, LOST, WITHOUT_PREEMPTION
from mitrace.model.capture import Header, Interval
from mitrace.model.histogram import Histogram
from mitrace.model.tally import Json

FIGURES = {*LOST.values(), *(metric.figure for metric in COUNTERS + HISTOGRAMS)}


class Totals:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._sums: Counter[str] = Counter()
        # By path in a process's JSON. What cannot be measured here has no entry.
        self.figures: dict[str, int] = {}
        self.histograms = {metric.name: Histogram() for metric in HISTOGRAMS}
        self.overhead_ns: Counter[str] = Counter()
        self.traced_ns: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()
        self.duration_ns = 0
        self.processes = 0  # in the last interval
        self.add(Interval(header.started_ns))

    def add(self, interval: Interval) -> None:
        target = whole_target(self._header, interval)
        figures = process_figures(target)
        for path in FIGURES:
            amount = _look_up(target, figures, path)
            if amount is not None:
                # A fault in flight is charged to one cause, and may turn out to have had another.
                # Prometheus would take the correction for a restart, so the counter waits instead.
                self._sums[path] += amount
                self.figures[path] = max(self.figures.get(path, 0), self._sums[path])
        for metric in HISTOGRAMS:
            histograms = target.tally(metric.figure.partition(".")[0]).histograms
            self.histograms[metric.name].merge(histograms.get(metric.histogram) or Histogram())
        for probe in self._header.probes:
            tally = target.tally(probe)
            self.traced_ns[probe] += max(0, interval.duration_ns - interval.paused_ns[probe])
            if "overhead_ns" in tally.counters:
                self.overhead_ns[probe] += tally.counters["overhead_ns"]
        self.dropped.update(interval.lost)
        self.duration_ns += interval.duration_ns
        self.processes = len(target.pids)


def _look_up(target: Subject, figures: Json, path: str) -> int | None:
    *parents, name = path.split(".")
    for parent in parents:
        figures = figures.get(parent) or {}
    if path in WITHOUT_PREEMPTION and figures.get(name) is not None:
        return target.tally(parents[0]).counters[WITHOUT_PREEMPTION[path]]
    return figures.get(name)
