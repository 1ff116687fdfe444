"""What a frequent probe cost in each interval, and making up for the time that it was paused."""

from __future__ import annotations

from mitrace.model.capture import Interval, ProcessKey, Usage
from mitrace.model.tally import Tally
from mitrace.model.views import TallyView
from mitrace.trace.budget import Gap, Governor
from mitrace.trace.tracer import FrequentTracer
from mitrace.units import MS

MIN_MODEL_NS = 2 * MS


class Meter:
    def __init__(self, name: str, tracer: FrequentTracer, governor: Governor | None) -> None:
        self.governor = governor
        self._name = name
        self._tracer = tracer
        self._gap = Gap(0, 0.0)
        self._models: dict[ProcessKey, Tally] = {}
        self._modelled_ns = MIN_MODEL_NS

    def end_interval(self) -> None:
        if self.governor:
            self._gap = self.governor.take_gap()

    def complete(self, interval: Interval) -> None:
        """Call this once the probe has collected."""
        seen = {
            key: process.tallies[self._name]
            for key, process in interval.processes.items()
            if self._name in process.tallies
        }
        counts = {key: TallyView(tally).count for key, tally in seen.items()}
        usage = _summed_usage(interval)
        if self.governor:
            self.governor.observe(interval.duration_ns, usage.cpu_ns, usage.waiting_ns)
            if self.governor.failed:
                interval.dropped[f"{self._name}_probe"] += 1
        if self._gap.paused_ns:
            paused_ns = interval.paused_ns[self._name] = min(
                self._gap.paused_ns, interval.duration_ns
            )
            # An empty window is a sign of calm, unless the kernel's own count can say better.
            calm = interval.duration_ns - paused_ns > MIN_MODEL_NS
            kernel_count = self._tracer.kernel_count(usage)
            if any(counts.values()) or (calm and kernel_count is None):
                self._models = {key: tally.scaled(1, {}) for key, tally in seen.items()}
                self._modelled_ns = max(MIN_MODEL_NS, interval.duration_ns - paused_ns)
            missed = self._gap.missed_events
            if kernel_count is not None:
                missed = max(0, kernel_count - sum(counts.values()))
            self._add_missed(interval, missed)
        for key, count in counts.items():
            TallyView(seen[key]).overhead_ns = round(count * self._tracer.cost.target_ns)

    def _add_missed(self, interval: Interval, missed: float) -> None:
        """Takes the missed events to be like those of the latest interval that had a window."""
        models = {key: it for key, it in self._models.items() if key in interval.processes}
        model_events = sum(TallyView(tally).count for tally in models.values())
        by_clock = interval.paused_ns[self._name] / self._modelled_ns
        exceptions = {counter.name: by_clock for counter in self._tracer.clock_counters}
        exceptions |= {counter.name: 0 for counter in self._tracer.unscaled}
        for key, model in models.items():
            estimate = model.scaled(missed / model_events if model_events else 0, exceptions)
            interval.tally(key, self._name).merge(estimate)


def _summed_usage(interval: Interval) -> Usage:
    total = Tally()
    for process in interval.processes.values():
        total.merge(process.tally(Usage.name))
    return Usage(total)
