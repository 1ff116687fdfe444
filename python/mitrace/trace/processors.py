"""What is taken from the CPUs that a process may run on: by a hypervisor, and by interrupts."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache, partial

from mitrace.host import cpu_times
from mitrace.host.cpu import isolated_cpus
from mitrace.host.cpu_times import CpuTimes
from mitrace.model.capture import Interval, ProcessKey, Usage
from mitrace.trace.placements import Placement
from mitrace.units import ratio

# A CPU that spends this much in interrupts is worth leaving, for one that spends a third as much.
INTERRUPTED_SHARE, CALMER_BY = 0.1, 3


class Processors:
    def __init__(self, cpu_time_has_steal: bool) -> None:
        """Without PARAVIRT_TIME_ACCOUNTING, the kernel counts stolen time as a thread's own."""
        self._cpu_time_has_steal = cpu_time_has_steal
        self._times = cpu_times.read()
        self._risen: dict[int, CpuTimes] = {}

    def end_interval(self) -> None:
        before, self._times = self._times, cpu_times.read()
        self._risen = {cpu: it.since(before.get(cpu, it)) for cpu, it in self._times.items()}

    @property
    def spare_cpus(self) -> float:
        """How many of those that mitrace may use were idle, on average over the interval."""
        own = os.sched_getaffinity(0)
        return sum(it.idle_share for cpu, it in self._risen.items() if cpu in own)

    def explain(self, placements: Mapping[ProcessKey, Placement], interval: Interval) -> None:
        times, calm = cache(self._times_of), cache(partial(_calmer_cpus, self._risen))
        for key, placement in placements.items():
            usage, cpus = interval.view(key, Usage), placement.allowed_cpus
            if usage.cpu_ns and times(cpus).stolen:
                self._add_steal(usage, times(cpus))
            if usage.cpu_ns and calm(cpus):
                usage.allowed_cpus, usage.calm_cpus = sorted(cpus), calm(cpus)

    def _times_of(self, cpus: frozenset[int]) -> CpuTimes:
        return cpu_times.summed(it for cpu, it in self._risen.items() if cpu in cpus or not cpus)

    def _add_steal(self, usage: Usage, times: CpuTimes) -> None:
        """No counter says which thread it was taken from, so each has it by its CPU time."""
        share = ratio(times.stolen, times.stolen + times.running)
        for _, it in [("", usage), *usage.by_pool.items(), *usage.by_thread.items()]:
            if self._cpu_time_has_steal:
                it.stolen_cpu_ns = round(it.cpu_ns * share)
            elif times.running:
                it.stolen_ns = it.cpu_ns * times.stolen // times.running


def _calmer_cpus(times: Mapping[int, CpuTimes], allowed: frozenset[int]) -> list[int]:
    worst = max((times[cpu].interrupted_share for cpu in allowed & times.keys()), default=0)
    if worst < INTERRUPTED_SHARE:
        return []
    calm = {cpu for cpu, it in times.items() if CALMER_BY * it.interrupted_share <= worst}
    return sorted(calm & allowed or calm - isolated_cpus())
