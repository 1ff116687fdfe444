"""What a frequent probe cost in each interval, and making up for the time that it was paused."""

from __future__ import annotations

from mitrace.model.capture import Interval, ProcessKey, Usage
from mitrace.model.tally import Tally
from mitrace.model.views import TallyView
from mitrace.trace.budget import Gap, Governor
from mitrace.trace.readings import Readings
from mitrace.trace.tracer import FrequentTracer
from mitrace.units import MS

MIN_MODEL_NS = 2 * MS


class Meter:
    def __init__(self, name: str, tracer: FrequentTracer, governor: Governor | None) -> None:
        self.name = name
        self.governor = governor
        self._tracer = tracer
        self._gap = Gap(0, 0.0)
        # What each process did in its latest window. The events of a pause are taken to be alike.
        self._models: dict[ProcessKey, Tally] = {}
        self._modelled_ns = MIN_MODEL_NS

    def end_interval(self) -> None:
        if self.governor:
            self._gap = self.governor.take_gap()

    def complete(self, readings: Readings, interval: Interval) -> None:
        """Call this once the probe has collected."""
        seen = {
            key: process.tallies[self.name]
            for key, process in interval.processes.items()
            if self.name in process.tallies
        }
        if self.governor:
            usages = [process.view(Usage) for process in interval.processes.values()]
            cpu_ns, waiting_ns = (
                sum(it.cpu_ns for it in usages),
                sum(it.waiting_ns for it in usages),
            )
            self.governor.observe(interval.duration_ns, cpu_ns, waiting_ns)
            if self.governor.failed:
                interval.dropped[f"{self.name}_probe"] += 1
        if self._gap.paused_ns:
            interval.paused_ns[self.name] = min(self._gap.paused_ns, interval.duration_ns)
            self._learn(seen, interval)
        overheads_ns = {
            key: round(TallyView(tally).count * self._tracer.cost.target_ns)
            for key, tally in seen.items()
        }

        long_events = Interval(interval.start_ns, interval.duration_ns)
        self._tracer.collect_long(readings, long_events)
        for key, process in long_events.processes.items():
            interval.tally(key, self.name).merge(process.tally(self.name))
        if self._gap.paused_ns:
            self._add_missed(interval)
        for key, overhead_ns in overheads_ns.items():
            TallyView(seen[key]).overhead_ns = overhead_ns

    def _learn(self, seen: dict[ProcessKey, Tally], interval: Interval) -> None:
        window_ns = interval.duration_ns - interval.paused_ns[self.name]
        models = {key: it.scaled(1, {}) for key, it in seen.items() if self._tracer.measure(it)}
        if any(self._tracer.missed(it) is not None for it in interval.processes.values()):
            living = {key: it for key, it in self._models.items() if key in interval.processes}
            self._models = living | models
        elif models or window_ns > MIN_MODEL_NS:  # with no count to go by, an empty window is calm
            self._models = {key: it.scaled(1, {}) for key, it in seen.items()}
            self._modelled_ns = max(MIN_MODEL_NS, window_ns)

    def _add_missed(self, interval: Interval) -> None:
        tracer = self._tracer
        models = {key: it for key, it in self._models.items() if key in interval.processes}
        modelled = sum(map(tracer.measure, models.values()))
        by_clock = interval.paused_ns[self.name] / self._modelled_ns
        exceptions = {counter.name: by_clock for counter in tracer.clock_counters}
        by_name = {interval.processes[key].comm: model for key, model in models.items()}
        for key, process in interval.processes.items():
            missed = tracer.missed(process)
            if missed is None and key in models:
                factor = self._gap.missed_events / modelled if modelled else 0
                process.tallies[self.name].merge(models[key].scaled(factor, exceptions))
            elif missed and missed > 0 and key in models:
                factor = missed / tracer.measure(models[key])
                process.tallies[self.name].merge(models[key].scaled(factor, exceptions))
            elif missed and missed > 0 and (like := by_name.get(process.comm)):
                # It lived within a pause, and is taken to be like the others of its name.
                estimate = like.scaled(missed / tracer.measure(like), exceptions)
                estimate.tables.clear()
                process.tallies[self.name].merge(estimate)
