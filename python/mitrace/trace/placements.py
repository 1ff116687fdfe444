"""The cgroups, network namespace and CPUs of each traced process, and its own mitigations."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mitrace.host import cgroups, counters, processes
from mitrace.host.containers import Containers
from mitrace.model.capture import Interval, ProcessKey, Usage
from mitrace.units import MS, SECOND

FRESH_NS = 10 * SECOND
MOST_PROCESSES = 256


class Placement(NamedTuple):
    cpu: Path | None  # the cgroup that has its quota
    counted: frozenset[Path]  # those that count its pressure and its memory
    network: int | None
    mitigations: tuple[str, ...]
    memory_high: counters.Limit | None
    memory_limit: counters.Limit | None
    container: str | None
    unit: str | None
    allowed_cpus: frozenset[int]

    def keeps_off(self, cpus: set[int]) -> bool:
        """Whether it is known to be barred from any of these."""
        return bool(self.allowed_cpus and cpus - self.allowed_cpus)

    def describe(self, usage: Usage) -> None:
        if self.container:
            usage.container = self.container
        if self.unit:
            usage.unit = self.unit
        if self.mitigations:
            usage.defences = list(self.mitigations)
        if self.memory_high:
            usage.memory_high_file, usage.memory_high = self.memory_high
        if self.memory_limit:
            usage.memory_limit_file, usage.memory_limit = self.memory_limit


class Placements:
    def __init__(self) -> None:
        self._by_pid: dict[int, Placement] = {}
        self._by_name: dict[str, Placement] = {}  # for a worker that has gone by the time we look
        self._limits = cache(_limits)
        self._containers = Containers()
        self._expires_ns = time.monotonic_ns() + FRESH_NS

    def of_pids(self, pids: Iterable[int]) -> dict[int, Placement]:
        found = {pid: self._of(pid) for pid in list(pids)[:MOST_PROCESSES]}
        return {pid: placement for pid, placement in found.items() if placement}

    def of_busiest(self, interval: Interval) -> dict[ProcessKey, Placement]:
        if time.monotonic_ns() > self._expires_ns:
            self._by_pid, self._by_name, self._containers = {}, {}, Containers()
            self._limits.cache_clear()
            self._expires_ns = time.monotonic_ns() + FRESH_NS

        def wanted_ns(key: ProcessKey) -> int:
            usage = interval.processes[key].view(Usage)
            return (usage.cpu_ns + usage.waiting_ns) // MS

        keys = sorted(interval.processes, key=wanted_ns, reverse=True)
        placements = {key: self._of(key.pid) for key in keys[:MOST_PROCESSES] if key.pid}
        names = {key: interval.processes[key].comm for key in keys}
        self._by_name.update(
            {names[key]: placement for key, placement in placements.items() if placement}
        )
        found = {key: placements.get(key) or self._by_name.get(names[key]) for key in keys}
        return {key: placement for key, placement in found.items() if placement}

    def _of(self, pid: int) -> Placement | None:
        if pid not in self._by_pid:
            groups, network = cgroups.of_process(pid), counters.namespace_of(pid)
            if not (groups or network):
                return None
            counted = frozenset(groups[it] for it in ("", "memory") if it in groups)
            limits = self._limits(groups.get("memory") or groups.get(""))
            cpu = groups.get("cpu") or groups.get("")
            mitigations, container = (
                tuple(processes.mitigations(pid)),
                self._containers.of_process(pid),
            )
            unit, allowed_cpus = cgroups.unit_of(pid), processes.allowed_cpus(pid)
            self._by_pid[pid] = Placement(
                cpu, counted, network, mitigations, *limits, container, unit, allowed_cpus
            )
        return self._by_pid[pid]


def _limits(cgroup: Path | None) -> tuple[counters.Limit | None, counters.Limit | None]:
    above = cgroups.with_ancestors(cgroup) if cgroup else []
    return counters.memory_high(above), counters.memory_limit(above)
