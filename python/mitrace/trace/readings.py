"""What the kernel gathered in one interval, sorted by probe. See cells.h and stacks.h."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import compress, starmap
from typing import NamedTuple

from mitrace import _native
from mitrace.model.capture import Interval, ProcessKey, Usage
from mitrace.model.histogram import Histogram
from mitrace.model.stacks import CUT_SHORT, Frame, Stack
from mitrace.model.tally import OTHER_ROWS
from mitrace.trace.brief import sums_of_brief
from mitrace.trace.tasks import SELF, SHARED, Tasks, process_key

# It is negative, but the BTF that older compilers write does not say that an enum has a sign.
ROW_OTHER = (SHARED["ROW_OTHER"] % 2**32 - 2**32) % 2**64
# In the order of `Stacks.drain`.
HINDRANCES = (
    "A file system that holds the target's code did not answer, so some frames have no names.",
    "A process's mappings could not be read in time, so some frames have no names.",
    "mitrace fell behind in naming stacks, so some are missing or in a later interval.",
)
POOLS_FROM = 1 << SHARED["POOL_SHIFT"]
THREAD_TIME = SHARED["PROBE_TASKS"], SHARED["USAGE_WALL_NS"]
LIFETIME = SHARED["PROBE_TASKS"], SHARED["USAGE_LIFETIME_NS"]


class Sum(NamedTuple):
    process: ProcessKey
    series: int
    row: int
    events: int
    amount: int


class Timing(NamedTuple):
    process: ProcessKey
    series: int
    row: int
    total_ns: int
    waited_ns: int
    histogram: Histogram


class Sample(NamedTuple):
    process: ProcessKey
    label: int
    kernel_stack: int  # for `KernelFrames`
    frames: Stack
    weight_ns: int


@dataclass
class Readings:
    sums: list[Sum] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)


def split_long(series: int) -> tuple[int, bool]:
    """The series, and whether its events are long ones, which no pause hides. See shared.h."""
    return series % SHARED["LONG_EVENT"], series >= SHARED["LONG_EVENT"]


def row_name(row: int) -> str:
    """For the tables whose rows are numbers, such as threads."""
    return OTHER_ROWS if row == ROW_OTHER else str(row)


def take_readings(
    tasks: Tasks, interval: Interval, short_lived: Mapping[ProcessKey, str]
) -> defaultdict[str, Readings]:
    """Takes everything from the interval that has ended. Those named may be summed by name."""
    readings: defaultdict[str, Readings] = defaultdict(Readings)
    parents, notes = tasks.take_forked_to_exec(), interval.notes
    counters = _native.take_counters(tasks.bpf.map("counters"), tasks.epoch)
    thread_ns: Counter[ProcessKey] = Counter()
    for (probe, pid, birth, series, _), (_, amount) in counters if short_lived else ():
        if (probe, series) == THREAD_TIME and (pid, birth) not in parents:
            thread_ns[process_key(pid, birth)] += amount
    sums = sums_of_brief(thread_ns, short_lived)
    for key, count in Counter(sums.values()).items():
        interval.view(key, Usage).summed_processes = count

    @cache
    def owner(pid: int, birth: int) -> ProcessKey:
        """From its fork to its exec, a child runs its parent's program."""
        key = owner(*parents[pid, birth]) if (pid, birth) in parents else process_key(pid, birth)
        return sums.get(key, key)

    totals: dict[tuple[int, ProcessKey, int, int], list[int]] = {}
    for (probe, pid, birth, series, row), cell in counters:
        if (pid, birth) != SELF and not ((probe, series) == LIFETIME and (pid, birth) in parents):
            key = owner(pid, birth)
            if probe == THREAD_TIME[0] and not key.pid and row != ROW_OTHER:
                row -= row % POOLS_FROM  # a sum of processes has no rows for threads
            if (total := totals.setdefault((probe, key, series, row), cell)) is not cell:
                total[0] += cell[0]
                total[1] += cell[1]
    for (probe, key, series, row), (events, amount) in totals.items():
        readings[tasks.sources[probe]].sums.append(Sum(key, series, row, events, amount))

    timings = _native.take_timings(tasks.bpf.map("timings"), tasks.epoch)
    for (probe, pid, birth, series, row), (total_ns, waited_ns, max_ns, buckets) in timings:
        if (pid, birth) != SELF:
            histogram = Histogram(buckets, max_ns)
            timing = Timing(owner(pid, birth), series, row, total_ns, waited_ns, histogram)
            readings[tasks.sources[probe]].timings.append(timing)

    frame_of = cache(lambda fields: Frame(*fields))
    samples, runtimes, hindrances = tasks.stacks.drain()
    notes += compress(HINDRANCES, hindrances)
    notes += filter(None, starmap(_runtime_note, runtimes))
    for pid, birth, probe, label, kernel_stack, found, whole, weight_ns in samples:
        if (pid, birth) != SELF:
            frames = (*[CUT_SHORT] * (not whole), *map(frame_of, found))
            sample = Sample(owner(pid, birth), label, kernel_stack, frames, weight_ns)
            readings[tasks.sources[probe]].samples.append(sample)
    return readings


def _runtime_note(name: str, read: int, of_unknown_version: int, senseless: int) -> str | None:
    if of_unknown_version:
        return f"mitrace does not know {name}, so its stacks have only native frames."
    # A few samples always catch a frame that is half made.
    if senseless > max(read // 4, 4):
        return f"The memory of {name} was not as expected, so some stacks have only native frames."
    return None
