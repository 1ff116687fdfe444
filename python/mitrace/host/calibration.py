"""What it costs to enter and leave this kernel, measured on the calling thread."""

from __future__ import annotations

from typing import NamedTuple

from mitrace import _native
from mitrace.units import MS

DURATION_NS = 4 * MS


class NullSyscall(NamedTuple):
    """The median of many short batches, and their 10th and 90th percentiles."""

    typical_ns: float
    low_ns: float
    high_ns: float


def time_null_syscall() -> NullSyscall:
    batches = sorted(_native.time_null_syscalls(DURATION_NS))
    last = len(batches) - 1
    return NullSyscall(*(round(batches[int(last * rank)], 1) for rank in (0.5, 0.1, 0.9)))
