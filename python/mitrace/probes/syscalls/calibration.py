"""What it costs to enter and leave this kernel, measured on the calling thread."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean, median
from typing import NamedTuple

from mitrace import _native
from mitrace.model.tally import Json
from mitrace.units import MS

DURATION_NS = 4 * MS
BRIEF_NS = MS // 4
REMEMBERED_TIMINGS = 31
CLOCK_TEST_READS = 100  # to see whether reading the clock takes a syscall
PREEMPTED_FACTOR = 3  # a batch that takes this many times the median has lost its CPU


class NullSyscall(NamedTuple):
    """The median of many short batches, and their 10th and 90th percentiles."""

    typical_ns: float
    low_ns: float
    high_ns: float
    mean_ns: float  # unlike the median, this has its share of interrupts

    def as_context(self) -> Json:
        return {
            "null_ns": self.typical_ns,
            "null_low_ns": self.low_ns,
            "null_high_ns": self.high_ns,
        }


def time_null_syscall(duration_ns: int = DURATION_NS) -> NullSyscall:
    batches = sorted(_native.time_null_syscalls(duration_ns))
    last = len(batches) - 1
    typical_ns, low_ns, high_ns = (round(batches[int(last * rank)], 1) for rank in (0.5, 0.1, 0.9))
    unbroken = [ns for ns in batches if ns <= PREEMPTED_FACTOR * typical_ns]
    return NullSyscall(typical_ns, low_ns, high_ns, sum(unbroken) / len(unbroken))


class AddedTime:
    """What the probe adds to a target's call, which an estimate of their number must take off.

    Much of it comes of just being attached. That takes two timings, between which a shared
    machine's speed can change by a third. So they are taken anew whenever the probe is attached or
    detached, and the median holds.
    """

    def __init__(self) -> None:
        self._pairs_ns: deque[tuple[float, float]] = deque(maxlen=REMEMBERED_TIMINGS)
        self._counted_ratio = self._timed_ratio = 1.0

    @contextmanager
    def timed_around(self, *, attaching: bool) -> Iterator[None]:
        """On a thread that was never traced, since one that was goes on paying for a lookup."""
        before_ns = time_null_syscall(BRIEF_NS).typical_ns
        yield
        after_ns = time_null_syscall(BRIEF_NS).typical_ns
        self._pairs_ns.append((before_ns, after_ns) if attaching else (after_ns, before_ns))

    def calibrate(self, counted_ns: float, timed_ns: float) -> None:
        """From a traced thread's calls, which were timed straight after attaching."""
        self._counted_ratio = max(1, counted_ns / self._pairs_ns[-1][1])
        self._timed_ratio = max(1, timed_ns / counted_ns)

    @property
    def counting_ns(self) -> float:
        return self._added_ns(1)

    @property
    def timing_ns(self) -> float:
        return self._added_ns(self._timed_ratio)

    def _added_ns(self, over_counted: float) -> float:
        """The ratios hold at any speed, and are applied to the average one."""
        pairs_ns = self._pairs_ns.copy()
        attached_ratio = max(1, median(attached / bare for bare, attached in pairs_ns))
        # A lookup costs less than two tracepoints do. If it seems not to, the speed had changed.
        counted_ratio = min(attached_ratio * self._counted_ratio, 2 * attached_ratio - 1)
        return fmean(bare for bare, _ in pairs_ns) * (counted_ratio * over_counted - 1)

    @property
    def least_null_ns(self) -> float:
        return min(self._pairs_ns.copy())[0]
