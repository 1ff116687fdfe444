"""From samples of goroutines to the waits that a capture keeps. The kernel sees none of them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from heapq import nlargest
from typing import NamedTuple

from mitrace.model.capture import Interval, ProcessKey, Usage
from mitrace.model.runtime_waits import runtime_wait
from mitrace.model.stacks import Frame, Stack, innermost, is_own, own_frame
from mitrace.probes.waits.kinds import BY_FRAMES, Kind, in_goroutines
from mitrace.probes.waits.tally import RUNNING, Waited, Waits
from mitrace.trace.clues import Clues, GoroutineWait, NamedWait
from mitrace.trace.goroutines import GoroutineSampler, Process, Sample, Wait

OPENED_AT_ONCE = 32
LEAST_THREADS = 3  # that any Go program has
PATHS_PER_INTERVAL = 8
STACKS_OF_HOLDERS = 3
MOST_SCALING = 2  # a few samples say little of a long time
RUNNABLE = "runnable"

CALLING = re.compile(r"net/http\.\(\*persistConn\)\.roundTrip|net\.\(\*netFD\)\.connect")
ACCEPTING = re.compile(r"internal/poll\.\(\*FD\)\.Accept")
# The code that runs while one has a connection of each pool.
USING_A_POOL = {
    "a connection of database/sql": re.compile(r"database/sql\."),
    "a connection of pgxpool": re.compile(r".*/pgx"),
    "a connection of net/http": CALLING,
}


class Place(NamedTuple):
    path: str
    function: str
    reason: str


class Goroutines:
    def __init__(self, clues: Clues) -> None:
        self._clues, self._sampler = clues, GoroutineSampler()
        self._tried: set[int] = set()
        self._seen: set[ProcessKey] = set()
        self._alive: dict[ProcessKey, tuple[int, Counter[Place]]] = {}
        self._unsampled_ns: dict[ProcessKey, int] = {}

    def begin(self, pids: list[int]) -> None:
        self._tried = set(pids[:OPENED_AT_ONCE])
        self._sampler.watch(self._tried)

    def end_interval(self) -> None:
        self._drain = self._sampler.drain()

    def close(self) -> None:
        self._sampler.close()

    def look_at(self, interval: Interval) -> None:
        """Once it has the processes' own usage."""
        keys = self._keys = {key.pid: key for key in sorted(interval.processes)}
        self._unsampled_ns = {
            key: self._unsampled_ns.get(key, 0) + interval.view(key, Usage).lifetime_ns
            for pid, key in keys.items()
            if pid in self._tried
        }
        self._watch_new(interval)
        interval.notes += sorted({*self._drain.unreadable.values()})
        self._clues.goroutine_waits = [
            GoroutineWait(
                keys[it.pid], it.goroutine, it.first_seen_ns, it.last_seen_ns, it.weight_ns, named
            )
            for it in (self._drain.waits if self._clues.readers else ())
            if it.pid in keys and (named := _named(it))
        ]

    def add(self, interval: Interval) -> None:
        """Once it has the processes' peers."""
        drain, keys = self._drain, self._keys
        samples: defaultdict[int, list[Sample]] = defaultdict(list)
        for sample in drain.samples:
            samples[sample.pid].append(sample)
        before, self._alive = self._alive, {}
        for pid in drain.processes.keys() & keys.keys():
            key, waits = keys[pid], interval.view(keys[pid], Waits)
            if sampled_ns := drain.processes[pid].sampled_ns:
                peers = Counter({name: it.cost_ns for name, it in waits.peers.items()})
                peer = max(peers, key=peers.__getitem__, default="")
                lived_ns = self._unsampled_ns.pop(key, 0) or sampled_ns
                self._add_waits(key, waits, _scaled(samples[pid], lived_ns / sampled_ns), peer)
                self._alive[key] = _census(drain.processes[pid], samples[pid])
                _add_growth(waits, before.get(key), self._alive[key])

    def _watch_new(self, interval: Interval) -> None:
        """Only those that have outlived an interval, and have threads enough."""
        usage = {key: it.view(Usage) for key, it in interval.processes.items()}
        keys = usage.keys()
        ran_anew = {it.pid for it in keys - self._seen} if self._seen else set()
        self._tried = (self._tried & {it.pid for it in keys}) - ran_anew
        due = [
            it
            for it in keys & self._seen
            if it.pid and it.pid not in self._tried
            if usage[it].wall_ns >= (LEAST_THREADS - 0.5) * usage[it].lifetime_ns > 0
        ]
        pids = [it.pid for it in nlargest(OPENED_AT_ONCE, due, key=lambda it: usage[it].cpu_ns)]
        self._sampler.watch(pids)
        self._tried.update(pids)
        self._seen = set(keys)

    def _add_waits(self, key: ProcessKey, waits: Waits, samples: list[Sample], peer: str) -> None:
        queues: defaultdict[tuple[Kind, str], Counter[Stack]] = defaultdict(Counter)
        others = [
            (NamedWait(RUNNING, "", it.stack), it.weight_ns)
            for it in self._clues.ticks
            if it.process == key
        ]
        for sample in samples:
            if not (named := _named(sample)) or named.kind == RUNNABLE:
                continue
            is_queue = named.kind in BY_FRAMES.values()
            # One that is left on a channel for good has leaked, and holds nothing up.
            if not sample.parked_for_long or (is_queue and not sample.reason.startswith("chan")):
                waits.stacks[(*named.stack, in_goroutines(named.kind))] += sample.weight_ns
                if is_queue:
                    queues[named.kind, named.object][named.stack] += sample.weight_ns
                    waits.of_goroutines[named.kind][named.object].cost_ns += sample.weight_ns
            if not is_queue:
                on = peer if named.kind == "answer" else ""
                others.append((named._replace(object=on), sample.weight_ns))
        for (kind, name), stacks in queues.items():
            waiter = max(stacks, key=stacks.__getitem__)
            _add_holders(waits.of_goroutines[kind][name], list(_holders(name, waiter, others)))


def _scaled(samples: list[Sample], factor: float) -> list[Sample]:
    """They must also stand for the time before the first of them, and after the last."""
    factor = min(factor, MOST_SCALING)
    return [it._replace(weight_ns=round(it.weight_ns * factor)) for it in samples]


def _named(seen: Sample | Wait) -> NamedWait | None:
    """None for what the kernel sees too, and for the runtime's and the libraries' own waiting."""
    if seen.state == "runnable":
        return NamedWait(RUNNABLE, "", seen.stack)
    return _named_wait(seen.stack, seen.reason) if seen.state == "waiting" else None


@lru_cache(maxsize=4096)
def _named_wait(stack: Stack, reason: str) -> NamedWait | None:
    if found := runtime_wait(stack):
        kind = BY_FRAMES.get(found.sort, "timer")
        return NamedWait(kind, found.name, stack) if found.name or any(map(is_own, stack)) else None
    if not any(map(is_own, stack)) or any(ACCEPTING.match(it.name) for it in stack):
        return None
    is_calling = reason == "IO wait" or any(CALLING.match(it.name) for it in stack)
    return NamedWait("answer" if is_calling else "condition", "", stack)


def _holders(
    name: str, waiter: Stack, others: list[tuple[NamedWait, int]]
) -> Iterator[tuple[NamedWait, int]]:
    """Go's locks have no owner. A holder is one that has come past the line where others wait.

    Failing that, it is in another method of the same type.
    """
    if using := USING_A_POOL.get(name):
        yield from (it for it in others if any(using.match(frame.name) for frame in it[0].stack))
    elif own := own_frame(waiter):
        past = [it for it in others if any(_is_past(frame, own) for frame in it[0].stack)]
        receiver = own.name.rpartition(").")[0]
        alike = (it for it in others if any(receiver in frame.name for frame in it[0].stack))
        yield from past or (alike if receiver else ())


def _is_past(frame: Frame, waiting: Frame) -> bool:
    return frame.name == waiting.name and frame.line > waiting.line


def _add_holders(waited: Waited, holders: list[tuple[NamedWait, int]]) -> None:
    for (kind, name, stack), weight_ns in sorted(holders, key=lambda it: -it[1]):
        holding = waited.holding[kind][name]
        holding.cost_ns += weight_ns
        if stack in holding.stacks or len(holding.stacks) < STACKS_OF_HOLDERS:
            holding.stacks[stack] += weight_ns


def _census(process: Process, samples: Iterable[Sample]) -> tuple[int, Counter[Place]]:
    """How many there are, and how many wait at each place."""
    times_ns: Counter[Place] = Counter()
    for sample in samples:
        if sample.state == "waiting":
            times_ns[_place(sample.stack, sample.reason)] += sample.weight_ns
    return process.alive, Counter(
        {it: round(ns / process.sampled_ns) for it, ns in times_ns.items()}
    )


@lru_cache(maxsize=4096)
def _place(stack: Stack, reason: str) -> Place:
    return Place(innermost(stack), own.name if (own := own_frame(stack)) else "", reason)


def _add_growth(
    waits: Waits, before: tuple[int, Counter[Place]] | None, now: tuple[int, Counter[Place]]
) -> None:
    waits.goroutines = now[0]
    if not before:
        return
    waits.censuses += 1
    waits.censuses_with_more += now[0] > before[0]
    waits.goroutines_gained += max(0, now[0] - before[0])
    waits.goroutines_lost += max(0, before[0] - now[0])
    for place, count in (now[1] - before[1]).most_common(PATHS_PER_INTERVAL):
        crowd = waits.crowds[place.path]
        crowd.count += count
        crowd.function, crowd.reason = place.function, place.reason
    for place, count in (before[1] - now[1]).most_common(PATHS_PER_INTERVAL):
        waits.crowds[place.path].left += count
