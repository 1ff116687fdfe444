"""The threads that are asleep as an interval ends, some of which may never wake."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mitrace import _native
from mitrace.model.capture import ProcessKey
from mitrace.trace.declarations import declarations
from mitrace.trace.programs import Programs
from mitrace.trace.sleepers import STACKS_PER_SURVEY, Read, Sleepers
from mitrace.trace.tasks import U32, U64, Tasks, process_key

C = declarations("waits")
OPEN_WAIT = C.layout(
    "open_wait",
    "sleeper.record.process.pid sleeper.record.process.birth sleeper.record.label sleeper.tid "
    "kind object length_ns stack_id peek_key futex",
)
SETTINGS = C.layout("settings", "paused stacks_of_listed stacks_of_others")
# Going through many open files takes long, so it gets one part in this many of the time.
FILE_SURVEY_PARTS = 200


class OpenWait(NamedTuple):
    process: ProcessKey
    tid: int
    kind: int
    object: int
    length_ns: int
    stack_id: int
    futex: int  # its address, or 0


class _Rationed:
    """Work that can take long, and so is passed over until it has earned that time again."""

    def __init__(self) -> None:
        self._due_ns = 0

    def run_if_due(self, work: Callable[[], object]) -> None:
        start_ns, start_cpu_ns = time.monotonic_ns(), time.thread_time_ns()
        if start_ns >= self._due_ns:
            work()
            self._due_ns = start_ns + FILE_SURVEY_PARTS * (time.thread_time_ns() - start_cpu_ns)


class Survey:
    def __init__(self, tasks: Tasks, programs: Programs) -> None:
        self._programs = programs
        self.sleepers = Sleepers(tasks, C)
        self._peeks = programs.bpf.map("peeks")
        self._settings = programs.bpf.map("settings")
        self._paused = False
        self._connections, self._holders = _Rationed(), _Rationed()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._allow_stacks(STACKS_PER_SURVEY)

    def take(self) -> list[OpenWait]:
        """Counts their time so far, and has the stacks of some come back with the next samples."""
        self._allow_stacks(STACKS_PER_SURVEY)
        raw = self._programs.iterate("survey_sleepers")
        found, peeks, unstacked = [], [], []
        for at in range(0, len(raw), OPEN_WAIT.size):
            pid, birth, label, tid, *wait, peek_key, futex = OPEN_WAIT.unpack_from(raw, at)
            found.append(OpenWait._make((process_key(pid, birth), tid, *wait, futex)))
            if found[-1].kind == C["WAIT_NEEDS_PEEK"]:
                peeks.append(Read(pid, tid, partial(self._peek, peek_key, found.pop().object)))
            if label:
                unstacked.append(raw[at : at + OPEN_WAIT.size])
        self.sleepers.read(peeks)
        self.sleepers.copy_stacks(unstacked)
        return found

    def look_at_connections(self) -> None:
        """Finds the requests that have no answer yet."""
        self._connections.run_if_due(lambda: self._programs.iterate("survey_connections"))

    def find_holders(self) -> None:
        """Finds who is at the far end of pipes and of connections within this host."""
        self._holders.run_if_due(lambda: self._programs.iterate_host("find_holders"))

    def _allow_stacks(self, stacks: int) -> None:
        self._settings.set(U32.pack(0), SETTINGS.pack(self._paused, stacks, stacks))

    def _peek(self, key: int, address: int, memory: _native.Memory) -> None:
        self._peeks.set(U64.pack(key), memory.read(address, C["PEEK_BYTES"]))
