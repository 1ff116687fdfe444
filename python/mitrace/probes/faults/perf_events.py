"""Putting programs on perf's three page-fault events, for the target's threads or for every CPU."""

from __future__ import annotations

import mmap
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from mitrace._native import PerfEvent
from mitrace.host import processes
from mitrace.host.files import online_cpus
from mitrace.trace.programs import raise_descriptor_limit

PAGE_FAULTS, MINOR, MAJOR, DUMMY = 2, 5, 6, 9

SPARE_DESCRIPTORS = 400
# Beyond this, opening and switching an event for each thread takes too long.
MAX_THREADS = 1000
RESCANS = 4
TIMED_PAGES, TIMED_ROUNDS = 128, 6


class Handlers(NamedTuple):
    """The descriptors of the programs."""

    begin: int
    end: int


class FaultEvents:
    """Events on threads cost other processes several times less than events on CPUs."""

    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        self._begins: list[PerfEvent] = []
        self._ends: list[PerfEvent] = []

    @property
    def are_open(self) -> bool:
        return bool(self._ends)

    def open_on_cpus(self) -> None:
        self.close()
        raise_descriptor_limit()
        for cpu in online_cpus():
            self._open(cpu=cpu)

    def open_on_own_thread(self) -> None:
        """A command that this thread starts will inherit the events."""
        self._open(tid=threading.get_native_id())

    def open_on_threads(self, traced_pids: Callable[[], list[int]]) -> None:
        """Later threads and children inherit the events. Those born meanwhile need a rescan."""
        room = min(MAX_THREADS, (raise_descriptor_limit() - SPARE_DESCRIPTORS) // 3)
        seen: set[int] = set()
        for _ in range(RESCANS):
            new = {tid for pid in traced_pids() for tid in processes.thread_ids(pid)} - seen
            seen |= new
            if len(seen) > room:
                self.open_on_cpus()
                return
            if not new:
                return
            for tid in sorted(new):
                with suppress(ProcessLookupError):
                    # If the thread forks before its programs are set, the kernel may swap its
                    # events for the child's blind copies. One that is not inherited prevents that.
                    guard = PerfEvent(DUMMY, tid=tid)
                    self._open(tid=tid)
                    del guard

    def enable_begins(self, enabled: bool) -> None:
        for event in self._begins:
            event.set_enabled(enabled)

    def close(self) -> None:
        self._begins.clear()
        self._ends.clear()

    def _open(self, **where: int) -> None:
        # Ends first, so that no fault begins that cannot end.
        self._ends.append(PerfEvent(MINOR, program_fd=self._handlers.end, **where))
        self._ends.append(PerfEvent(MAJOR, program_fd=self._handlers.end, **where))
        self._begins.append(PerfEvent(PAGE_FAULTS, program_fd=self._handlers.begin, **where))


def time_own_fault_ns() -> float:
    """How long a fault on new memory takes this thread. The best round is the least disturbed."""
    ones, rounds_ns = bytes([1]) * TIMED_PAGES, []
    with mmap.mmap(-1, TIMED_PAGES * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        for _ in range(TIMED_ROUNDS):
            start_ns = time.perf_counter_ns()
            memory[:: mmap.PAGESIZE] = ones
            rounds_ns.append(time.perf_counter_ns() - start_ns)
            memory.madvise(mmap.MADV_DONTNEED)
    return min(rounds_ns) / TIMED_PAGES
