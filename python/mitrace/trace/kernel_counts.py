"""Follows the kernel's own counters of trouble, against which an all-clear is held."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from mitrace.host import cgroups, counters, processes
from mitrace.model.capture import Interval, ProcessKey
from mitrace.model.kernel_counts import KernelCounts, Scope
from mitrace.model.tally import Tally
from mitrace.trace.placements import Placement

Place = TypeVar("Place", bound=Hashable)

MOST_PLACES = 32
LISTED_PIDS = 8
# Traffic alone is no trouble, and so no reason to find out who else is in the namespace.
HARMLESS = {"sent", "received"}


@dataclass
class _Follower(Generic[Place]):
    read: Callable[[Place, int], Counter[str]]  # is also given a process in the place
    last: dict[Place, Counter[str]] = field(default_factory=dict)

    def rises(self, pids: Mapping[Place, list[int]]) -> Iterator[tuple[Place, Counter[str]]]:
        before, self.last = self.last, {}
        for place in list(pids)[:MOST_PLACES]:
            readings = (self.read(place, pid) for pid in pids[place][:LISTED_PIDS])
            if now := next(filter(None, readings), None):
                self.last[place] = now
                if place in before and (risen := now - before[place]):
                    yield place, risen


class KernelCountsReader:
    def __init__(self, placements: Mapping[int, Placement]) -> None:
        self._cgroups = _Follower[Path](lambda path, _: counters.of_cgroup(path))
        self._networks = _Follower[int](lambda _, pid: counters.of_network(pid))
        self._conntrack = _Follower[int](lambda _, pid: counters.of_conntrack(pid))
        self._own_network = counters.namespace_of(os.getpid()) or 0
        self._collapses = counters.collapses()
        self._add(placements, set(), KernelCounts(Tally()))

    def add(
        self, placements: Mapping[ProcessKey, Placement], traced: Collection[int], to: Interval
    ) -> None:
        counts = KernelCounts(to.system[KernelCounts.name])
        before, self._collapses = self._collapses, counters.collapses()
        if self._collapses > before:
            counts.collapses = self._collapses - before
        ours = {*traced, *(key.pid for key in to.processes), os.getpid()}
        self._add({key.pid: placement for key, placement in placements.items()}, ours, counts)

    def _add(
        self, placements: Mapping[int, Placement], ours: set[int], counts: KernelCounts
    ) -> None:
        in_cgroup, in_network = defaultdict(list), defaultdict(list)
        for pid, placement in placements.items():
            for path in placement.counted:
                in_cgroup[path].append(pid)
            if placement.network:
                in_network[placement.network].append(pid)
        for path, risen in self._cgroups.rises(in_cgroup):
            _record(counts.cgroups[str(path)], risen, in_cgroup[path], cgroups.members(path), ours)
        for inode, risen in self._networks.rises(in_network):
            row = counts.namespaces[str(inode)]
            _record(row, risen, in_network[inode], _in_namespace(inode), ours)
        self._add_conntrack(in_network, counts)

    def _add_conntrack(self, in_network: Mapping[int, list[int]], counts: KernelCounts) -> None:
        own = self._own_network
        full = dict(self._conntrack.rises({**in_network, own: [os.getpid()]}))
        if own not in self._conntrack.last and counters.is_our_conntrack_full():
            full[own] = Counter()
        for inode, risen in full.items():
            table = counts.conntrack[str(inode)]
            table.tally.counters.update(risen)
            table.limit = counters.conntrack_limit()
            table.pids = None if inode == own else in_network[inode][:LISTED_PIDS]


def _record(
    row: Scope, risen: Counter[str], pids: list[int], members: Iterable[int], ours: set[int]
) -> None:
    row.tally.counters.update(risen)
    if risen.keys() - HARMLESS:
        row.pids = pids[:LISTED_PIDS]
        row.shared = any(pid not in ours and _is_program(pid) for pid in members)


def _is_program(pid: int) -> bool:
    process = processes.stat(pid)
    return process is not None and not process.kernel_thread and not process.exited


def _in_namespace(inode: int) -> Iterator[int]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return (pid for pid in pids if counters.namespace_of(pid) == inode)
