"""The half of a probe that reads its bpftrace scripts' maps into the same tallies."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from mitrace.model.capture import Header
from mitrace.model.stacks import CUT_SHORT, OTHER_STACKS, Frame, Stack, marker
from mitrace.model.tally import Tally
from mitrace.trace.bpftrace.script import Rows, Spec

TAILS = "p50_ns p90_ns p95_ns p99_ns"
ROOT_FRAMES = {"main", "__libc_start_call_main", "__libc_start_main", "start_thread", "_start"}


class Maps:
    """The rows of one process in one interval, each with the rest of its key."""

    def __init__(self, pid: int, maps: dict[str, Rows]) -> None:
        self.pid = pid
        self._maps = maps

    def __call__(self, name: str) -> Iterator[tuple[str, int]]:
        return iter(self._maps.get(name, {}).items())

    def total(self, name: str) -> int:
        return sum(n for _, n in self(name))


class Reader(ABC):
    specs: tuple[Spec, ...]
    unavailable: tuple[str, ...]  # paths in a process's JSON, or in `system`
    note: str

    def __init__(self, header: Header) -> None:
        """Made before anything is attached."""
        self.header = header

    def calibrate(self) -> None:  # noqa: B027
        """Called while mitrace is itself traced."""

    def calibrated(self, own: Maps) -> None:  # noqa: B027
        """Called with what the scripts saw of that."""

    @abstractmethod
    def add(self, maps: Maps, tally: Tally) -> None: ...


def under(probe: str, names: str) -> list[str]:
    return [f"{probe}.{name}" for name in names.split()]


def add_stacks(maps: Maps, totals: str, tally: Tally, words: Callable[[str], str]) -> None:
    """The map `totals` has the weight for each last frame. What no stack claims is summed."""
    left_ns = dict(maps(totals))
    for key, ns in maps("stack_ns"):
        label, *frames = re.split(r"\n|\\n", key)  # 0.23 escapes them twice
        label = label.rstrip(",")
        ns = min(ns, left_ns.get(label, 0))
        if ns:
            left_ns[label] -= ns
            tally.stacks[(*_stack(frames), marker(words(label)))] += ns
    tally.stacks.update({(OTHER_STACKS, marker(words(it))): ns for it, ns in left_ns.items() if ns})


def _stack(lines: list[str]) -> Stack:
    """Without frame pointers, what follows the innermost frame is noise, and has no names."""
    frames = [re.sub(r"\+\d+$", "", line.strip()) for line in lines if line.strip()]
    while len(frames) > 1 and re.fullmatch("0|0x[0-9a-f]+", frames[-1]):
        frames.pop()
    return (*[CUT_SHORT] * ROOT_FRAMES.isdisjoint(frames), *map(Frame, reversed(frames)))
