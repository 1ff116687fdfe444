"""Following what the target's network namespaces drop, from one interval to the next."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from mitrace.host.counters import namespace_of
from mitrace.model.capture import Interval
from mitrace.probes.tcp.namespace import Namespace, Snapshot
from mitrace.probes.tcp.tally import Network

MAX_NAMESPACES = 32
UNREAD = (
    "Local drops in another network namespace were not counted for some or all of the trace. "
    "That takes CAP_SYS_ADMIN, and starts once the target is found there."
)


@dataclass
class Watched:
    namespace: Namespace
    pid: int  # a process in it
    last: Snapshot


class LocalDrops:
    def __init__(self) -> None:
        self._watched: dict[int, Watched] = {}

    def watch(self, pids: Iterable[int]) -> None:
        """Starts counting in these processes' namespaces, as far as we are allowed into them."""
        members = {namespace_of(pid): pid for pid in pids}
        for inode, pid in members.items():
            if inode and inode not in self._watched and len(self._watched) < MAX_NAMESPACES:
                with suppress(OSError):
                    namespace = Namespace(pid)
                    self._watched[inode] = Watched(namespace, pid, namespace.snapshot())

    def collect(self, active: Mapping[int, int], interval: Interval) -> None:
        """`active` has a PID for each namespace in which the target used TCP in this interval."""
        if active.keys() - self._watched.keys():
            interval.notes.append(UNREAD)
        for inode, watched in list(self._watched.items()):
            try:
                before, watched.last = watched.last, watched.namespace.snapshot()
            except OSError:
                self._release(inode)
                continue
            if inode in active:
                network = Network(interval.system[Network.name])
                overflows = watched.last.listen_overflows - before.listen_overflows
                network.namespaces[str(inode)].listen_overflows += overflows
                _add_drops(network, inode, before, watched.last)
                watched.pid = active[inode] or watched.pid
            elif inode == namespace_of(os.getpid()):
                if active:  # a container's packets leave through the host's interfaces
                    _add_drops(Network(interval.system[Network.name]), inode, before, watched.last)
            elif namespace_of(watched.pid) != inode or self._is_crowded(active):
                self._release(inode)
        self.watch([os.getpid(), *active.values()])

    def close(self) -> None:
        for inode in list(self._watched):
            self._release(inode)

    def _is_crowded(self, active: Mapping[int, int]) -> bool:
        return len(self._watched) >= MAX_NAMESPACES and bool(active.keys() - self._watched.keys())

    def _release(self, inode: int) -> None:
        self._watched.pop(inode).namespace.close()


def _add_drops(network: Network, inode: int, before: Snapshot, after: Snapshot) -> None:
    for name, interface in after.drops_since(before).items():
        row = network.interfaces[f"{inode} {name}"]
        row.tally.counters.update(interface.drops)
        row.qdisc = interface.qdisc
