"""Counters by thread and by pool of threads: the Python side of bpf/lib/pools.h."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from heapq import nlargest

from mitrace.host.files import read_text
from mitrace.model.capture import BY_POOL, BY_THREAD, USAGE, Interval, Process, ThreadUsage, Usage
from mitrace.model.tally import OTHER_ROWS, Tally
from mitrace.model.views import TallyView
from mitrace.trace.readings import ROW_OTHER, Readings
from mitrace.trace.tasks import SHARED, Tasks

USAGE_COUNTERS = SHARED.numbered(
    "USAGE_",
    (
        *("wall_ns", "cpu_ns", "waiting_ns", "user_ticks_ns", "kernel_ticks_ns"),
        *("faults", "switches", "reads_and_writes", "lifetime_ns"),
        *("standing_overhead_ns", "stacks_overhead_ns"),
    ),
)
THREADS_PER_INTERVAL = 16  # of each process


def add_usage(tasks: Tasks, readings: Readings, interval: Interval) -> None:
    for lives in readings.timings:  # see starts.h
        name = OTHER_ROWS if lives.row == ROW_OTHER else tasks.pool_name(lives.row)
        program = interval.view(lives.process, Usage).short_programs[name]
        program.count += lives.histogram.count
        program.cost_ns += lives.total_ns
        program.latency.merge(lives.histogram)
    for used in readings.sums:
        counter = USAGE_COUNTERS[used.series]
        for tally in with_rows(tasks, interval.tally(used.process, USAGE), used.row):
            tally.counters[counter] += used.amount
        pool, tid = divmod(used.row, 1 << SHARED["POOL_SHIFT"])
        if tid and used.row != ROW_OTHER and counter == "wall_ns":
            interval.view(used.process, Usage).by_thread[str(tid)].comm = tasks.pool_name(pool)


def with_rows(tasks: Tasks, tally: Tally, row: int) -> Iterator[Tally]:
    """A process's tally, and then those of the pool and the thread that a cell's row stands for."""
    yield tally
    pool, tid = divmod(row, 1 << SHARED["POOL_SHIFT"])
    if row == ROW_OTHER:
        yield tally.tables[BY_POOL][OTHER_ROWS]
    elif row:
        yield tally.tables[BY_POOL][pool_key(tasks, pool)]
        if tid:
            yield tally.tables[BY_THREAD][str(tid)]


def pool_key(tasks: Tasks, pool: int) -> str:
    return _without_numbers(tasks.pool_name(pool))


def keep_busiest_threads(interval: Interval) -> None:
    """The same ones in every tally, so that each thread that is kept has all of its time."""
    for key, process in interval.processes.items():
        rows = process.view(Usage).by_thread
        kept = nlargest(
            THREADS_PER_INTERVAL,
            dict(rows.items()),
            key=_Busyness(process),
        )
        for tally in process.tallies.values():
            if BY_THREAD in tally.tables:
                table = tally.tables[BY_THREAD]
                for tid in table.keys() - kept:
                    del table[tid]
        for tid in kept:
            # So far it has the name of one of its pool, from which it differs only in digits.
            if re.search(r"\d", rows[tid].comm or ""):
                rows[tid].comm = read_text(f"/proc/{key.pid}/task/{tid}/comm") or rows[tid].comm


class _Busyness:
    def __init__(self, process: Process) -> None:
        self._tables = [
            it.tables[BY_THREAD] for it in process.tallies.values() if BY_THREAD in it.tables
        ]

    def __call__(self, tid: str) -> int:
        rows = [table[tid] for table in self._tables if tid in table]
        return sum(
            TallyView(row).cost_ns + ThreadUsage(row).cpu_ns + ThreadUsage(row).waiting_ns
            for row in rows
        )


@lru_cache(maxsize=1024)
def _without_numbers(name: str) -> str:
    """A number at the end counts threads. One further in may be a version, or another pool's."""
    return re.sub(r"(?<![\d.])\d+$", "*", name)
