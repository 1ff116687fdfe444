"""What the goroutines of Go programs wait for. docs/stacks.md describes how they are sampled."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

from mitrace import _native
from mitrace.model.stacks import CUT_SHORT, Frame, Stack

CPU_SHARE = 0.005
PATIENCE_S = 0.25

# `syscall` includes calls to C.
State = Literal["waiting", "runnable", "running", "syscall"]


class Sample(NamedTuple):
    """An estimate of the goroutine time that was spent in one way."""

    pid: int
    stack: Stack  # from the root, with no marker for a cause; empty if running
    state: State
    reason: str  # as in a goroutine dump, such as `chan send`; "" unless waiting
    parked_for_long: bool  # in the same wait since it was first watched, or for over 10 s
    weight_ns: int


class Wait(NamedTuple):
    """One wait or syscall that began while its process was watched. Its time is in a `Sample` too.

    It comes again in each drain in which it is seen, with the same `first_seen_ns`.
    """

    pid: int
    stack: Stack
    state: State
    reason: str
    goroutine: int
    parent: int  # the goroutine that started it; 0 if none did, and before Go 1.21
    first_seen_ns: int  # by CLOCK_MONOTONIC
    last_seen_ns: int
    weight_ns: int  # the goroutine time that its samples in this drain stand for
    chance: float  # of being seen in one round


class Process(NamedTuple):
    alive: int  # goroutines, the runtime's own among them
    rounds: int
    sampled_ns: int  # the time that those rounds stand for
    dropped_ns: int  # goroutine time that is in no sample


class Drain(NamedTuple):
    samples: list[Sample]
    waits: list[Wait]
    processes: dict[int, Process]
    unreadable: dict[int, str]  # for each Go program that gives no samples, a sentence on why
    cpu_ns: int  # that the sampling took


def why_unreadable(goroutines: _native.Goroutines) -> str | None:
    return goroutines.problem and f"Its goroutines cannot be read: {goroutines.problem}."


class GoroutineSampler:
    """No call waits long for a process that is stuck."""

    def __init__(self, cpu_share: float = CPU_SHARE) -> None:
        self._sampler = _native.GoroutineSampler(cpu_share)
        self._being_opened: set[int] = set()
        self._refused: list[tuple[int, str]] = []

    def set_cpu_share(self, cpu_share: float) -> None:
        self._sampler.set_cpu_share(cpu_share)

    def watch(self, pids: Iterable[int], patience_s: float = PATIENCE_S) -> None:
        """Samples those that are Go programs, each until it exits or runs another program."""
        deadline_s = time.monotonic() + patience_s
        for pid in set(pids) - self._being_opened:
            self._being_opened.add(pid)
            opener = threading.Thread(target=self._open, args=(pid,), daemon=True)
            opener.start()
            opener.join(max(0, deadline_s - time.monotonic()))

    def _open(self, pid: int) -> None:
        if goroutines := _native.Goroutines.of(pid):
            if reason := why_unreadable(goroutines):
                self._refused.append((pid, reason))
            self._sampler.add(goroutines)
        self._being_opened.discard(pid)

    def drain(self) -> Drain:
        """What was seen since the last call."""
        found, samples, waits, processes, stuck, cpu_ns = self._sampler.drain()
        frame_of = cache(lambda fields: Frame(*fields))
        stacks = [(*[CUT_SHORT] * (not whole), *map(frame_of, it)) for it, whole in found]
        unreadable = dict.fromkeys(stuck, "Its goroutines cannot be read: its memory is stuck.")
        while self._refused:
            unreadable.update([self._refused.pop()])
        return Drain(
            [Sample(pid, stacks[at], state, why, *it) for (pid, at, state, why), it in samples],
            [Wait(pid, stacks[at], state, why, *it) for (pid, at, state, why), it in waits],
            {pid: Process(*it) for pid, it in processes.items()},
            unreadable,
            cpu_ns,
        )

    def close(self) -> None:
        self._sampler.close()
