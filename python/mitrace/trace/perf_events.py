"""perf's software events that carry a program, opened and closed without harm to the kernel."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping

from mitrace._native import PerfEvent
from mitrace.host.limits import raise_descriptor_limit
from mitrace.trace.tasks import Tasks
from mitrace.units import SECOND


class PerfEvents:
    def __init__(self, tasks: Tasks, programs: Mapping[int, int], period: int = 1) -> None:
        """`programs` has the descriptor of a program by each kind of event, in opening order."""
        self._tasks, self._programs, self._period = tasks, programs, period
        self._on_threads: list[PerfEvent] = []
        self._on_cpus: dict[int, list[PerfEvent]] = {}
        self._retired: list[PerfEvent] = []
        self._changing = threading.RLock()  # the budget and the watchdog have threads of their own

    @property
    def are_on_cpus(self) -> bool:
        return bool(self._on_cpus)

    def open_on_thread(self, tid: int) -> None:
        """The threads and children that it starts will inherit them."""
        self._open(self._on_threads, tid=tid)

    def open_on_cpus(self) -> None:
        raise_descriptor_limit()
        with self._changing:
            self._cover(self._tasks.cpus())

    def follow_target(self) -> None:
        """If they are on CPUs: onto the isolated ones where it now runs, and off those it left."""
        with self._changing:
            if self._on_cpus:
                self._cover(self._tasks.cpus())

    def retire(self) -> None:
        """Disables them all. They are closed with the next ones, which saves a wait."""
        self._retire(self._on_threads)
        while self._on_cpus:
            self._retire(self._on_cpus.popitem()[1])

    def close(self) -> None:
        with self._changing:
            self.retire()
            self._close_retired()

    def _cover(self, cpus: list[int]) -> None:
        for cpu in cpus:
            if cpu not in self._on_cpus:
                self._open(self._on_cpus.setdefault(cpu, []), cpu=cpu)
        if left := self._on_cpus.keys() - cpus:
            for cpu in left:
                self._retire(self._on_cpus.pop(cpu))
            self._close_retired()

    def _open(self, events: list[PerfEvent], **where: int) -> None:
        for kind, program_fd in self._programs.items():
            events.append(PerfEvent(kind, program_fd=program_fd, period=self._period, **where))

    def _retire(self, events: list[PerfEvent]) -> None:
        while events:
            self._retired.append(events.pop())
            self._retired[-1].disable()

    def _close_retired(self) -> None:
        """Some kernels free an event that is closed while it still fires: see docs/install.md."""
        if self._retired:
            time.sleep(self._period / SECOND)  # a clock's timer may still fire once
            self._tasks.wait_for_programs()
            self._retired.clear()
