"""What the kernel gathered in one interval, sorted by probe. See bpf/cells.h and bpf/stacks.h."""

from __future__ import annotations

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from mitrace import _native
from mitrace.model.capture import PROBES, USAGE, ProcessKey
from mitrace.model.histogram import Histogram
from mitrace.model.tally import CUT_SHORT, Stack
from mitrace.trace.tasks import SELF, Tasks, process_key

ROW_OTHER = 2**64 - 1
SOURCES = (USAGE, *PROBES)  # in the order of `enum probe`


class Count(NamedTuple):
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
    frames: Stack
    weight_ns: int


@dataclass
class Harvest:
    counts: list[Count] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)


def reap(tasks: Tasks) -> defaultdict[str, Harvest]:
    """Ends the interval in the kernel, and takes everything from it."""
    tasks.next_epoch()
    _native.wait_for_programs()
    harvests: defaultdict[str, Harvest] = defaultdict(Harvest)

    counters = _native.take_counters(tasks.bpf.map("counters"), tasks.epoch)
    for (probe, pid, birth, series, row), (events, amount) in counters:
        if (pid, birth) != SELF:
            count = Count(process_key(pid, birth), series, row, events, amount)
            harvests[SOURCES[probe]].counts.append(count)

    timings = _native.take_timings(tasks.bpf.map("timings"), tasks.epoch)
    for (probe, pid, birth, series, row), (total_ns, waited_ns, max_ns, buckets) in timings:
        if (pid, birth) != SELF:
            histogram = Histogram(buckets, max_ns)
            timing = Timing(process_key(pid, birth), series, row, total_ns, waited_ns, histogram)
            harvests[SOURCES[probe]].timings.append(timing)

    for pid, birth, probe, label, found, whole, weight_ns in tasks.stacks.drain():
        if (pid, birth) != SELF:
            names = [frame[0] for frame in found]
            frames = tuple(map(sys.intern, names if whole else [CUT_SHORT, *names]))
            sample = Sample(process_key(pid, birth), label, frames, weight_ns)
            harvests[SOURCES[probe]].samples.append(sample)
    return harvests
