"""What a frequent probe cost in each interval, and making up for the time that it was paused."""

from __future__ import annotations

from mitrace.model.capture import USAGE, Interval, ProcessKey
from mitrace.model.tally import Tally
from mitrace.trace.budget import Gap, Governor
from mitrace.trace.probes.base import FrequentProbe
from mitrace.units import MS

MIN_MODEL_NS = 2 * MS


class Meter:
    def __init__(self, name: str, probe: FrequentProbe, governor: Governor | None) -> None:
        self.governor = governor
        self._name = name
        self._probe = probe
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
        counts = {key: tally.counters["count"] for key, tally in seen.items()}
        if self.governor:
            self.governor.observe(
                interval.duration_ns, _used(interval, "cpu_ns"), _used(interval, "waiting_ns")
            )
            if self.governor.failed:
                interval.lost[f"{self._name}_probe"] += 1
        if self._gap.paused_ns:
            paused_ns = interval.paused_ns[self._name] = min(
                self._gap.paused_ns, interval.duration_ns
            )
            # An empty window is a sign of calm, unless the kernel's own count can say better.
            calm = interval.duration_ns - paused_ns > MIN_MODEL_NS
            if any(counts.values()) or (calm and not self._probe.kernel_counter):
                self._models = {key: tally.scaled(1, {}) for key, tally in seen.items()}
                self._modelled_ns = max(MIN_MODEL_NS, interval.duration_ns - paused_ns)
            self._add_missed(interval, sum(counts.values()))
        for key, count in counts.items():
            seen[key].counters["overhead_ns"] = round(count * self._probe.cost.target_ns)

    def _add_missed(self, interval: Interval, seen_events: int) -> None:
        """Takes the missed events to be like those of the latest interval that had a window."""
        models = {key: it for key, it in self._models.items() if key in interval.processes}
        model_events = sum(tally.counters["count"] for tally in models.values())
        missed = self._gap.missed_events
        if self._probe.kernel_counter:
            missed = max(0, _used(interval, self._probe.kernel_counter) - seen_events)

        by_clock = interval.paused_ns[self._name] / self._modelled_ns
        exceptions = dict.fromkeys(self._probe.clock_counters, by_clock)
        exceptions |= dict.fromkeys(self._probe.unscaled, 0)
        for key, model in models.items():
            estimate = model.scaled(missed / model_events if model_events else 0, exceptions)
            interval.tally(key, self._name).merge(estimate)


def _used(interval: Interval, counter: str) -> int:
    usages = (process.tallies.get(USAGE) for process in interval.processes.values())
    return sum(usage.counters[counter] for usage in usages if usage)
