"""What each CPU's time went to, by /proc/stat."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mitrace.host.files import read_text
from mitrace.units import ratio


class CpuTimes(NamedTuple):
    """In clock ticks."""

    running: int  # tasks, and the interrupts below
    interrupts: int  # hard and soft
    stolen: int  # by a hypervisor, while this CPU had something to do
    idle: int

    def since(self, before: CpuTimes) -> CpuTimes:
        return CpuTimes._make(max(0, now - then) for now, then in zip(self, before))

    @property
    def interrupted_share(self) -> float:
        return ratio(self.interrupts, self.running + self.stolen + self.idle)

    @property
    def idle_share(self) -> float:
        """An interval can be too short for a tick."""
        return 1 - ratio(self.running + self.stolen, self.running + self.stolen + self.idle)


def summed(times: Iterable[CpuTimes]) -> CpuTimes:
    return CpuTimes._make(map(sum, zip(CpuTimes(0, 0, 0, 0), *times)))


def read() -> dict[int, CpuTimes]:
    return parse(read_text("/proc/stat") or "")


def parse(stat: str) -> dict[int, CpuTimes]:
    found = {}
    for line in stat.partition("\nintr")[0].splitlines()[1:]:
        name, *ticks = line.split()
        user, nice, system, idle, iowait, hard, soft, stolen = map(int, ticks[:8])
        running = user + nice + system + hard + soft
        found[int(name.removeprefix("cpu"))] = CpuTimes(running, hard + soft, stolen, idle + iowait)
    return found
