"""What a frequent probe cost in each interval, and making up for the time that it was paused."""

from __future__ import annotations

from mitrace.model.capture import USAGE, Interval, ProcessKey
from mitrace.model.tally import Tally
from mitrace.trace.budget import Gap, Governor
from mitrace.trace.probes.base import FrequentProbe


class Meter:
    def __init__(self, name: str, probe: FrequentProbe, governor: Governor | None) -> None:
        self.governor = governor
        self._name = name
        self._probe = probe
        self._gap = Gap(0, 0.0)
        self._last_seen: dict[ProcessKey, Tally] = {}

    def end_interval(self) -> None:
        if self.governor:
            self._gap = self.governor.take_gap()

    def complete(self, interval: Interval) -> None:
        """Call this once the probe has collected."""
        seen = {
            key: process.tallies[self._name]
            for key, process in interval.processes.items()
            if self._name in process.tallies and process.tallies[self._name].counters["count"]
        }
        if self.governor:
            self.governor.observe(
                interval.duration_ns, _used(interval, "cpu_ns"), _used(interval, "waiting_ns")
            )
        overheads_ns = {
            key: round(tally.counters["count"] * self._probe.cost.target_ns)
            for key, tally in seen.items()
        }
        if self._gap.paused_ns:
            interval.paused_ns[self._name] = min(self._gap.paused_ns, interval.duration_ns)
            self._add_missed(interval, seen)
        for key, overhead_ns in overheads_ns.items():
            seen[key].counters["overhead_ns"] = overhead_ns

    def _add_missed(self, interval: Interval, seen: dict[ProcessKey, Tally]) -> None:
        """Takes the missed events to be like those seen, in this interval or else in the last."""
        if seen:
            self._last_seen = {key: tally.scaled(1) for key, tally in seen.items()}
        models = {key: it for key, it in self._last_seen.items() if key in interval.processes}
        model_events = sum(tally.counters["count"] for tally in models.values())

        missed = self._gap.missed_events
        if self._probe.kernel_counter:
            seen_events = sum(tally.counters["count"] for tally in seen.values())
            missed = max(0, _used(interval, self._probe.kernel_counter) - seen_events)
        for key, model in models.items():
            estimate = model.scaled(missed / model_events)
            for name in self._probe.unscaled:
                del estimate.counters[name]
            interval.tally(key, self._name).merge(estimate)


def _used(interval: Interval, counter: str) -> int:
    usages = (process.tallies.get(USAGE) for process in interval.processes.values())
    return sum(usage.counters[counter] for usage in usages if usage)
