"""From the model to the lines of a capture."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict

from mitrace.model.capture import Ending, Header, Interval, Process, ProcessKey
from mitrace.model.histogram import BUCKET_BITS, Histogram
from mitrace.model.stacks import OTHER_STACKS, Frame, Stack
from mitrace.model.tally import OTHER_ROWS, Json, Tally
from mitrace.store import limits

FORMAT = "mitrace-capture"
VERSION = 2
HISTOGRAM_LAYOUT = {"layout": "log-linear", "bucket_bits": BUCKET_BITS, "unit": "ns"}

CONDENSED = "An interval was too large to save whole, so its lightest parts are summed."


def header_line(header: Header) -> bytes:
    preamble = {"format": FORMAT, "version": VERSION, "histogram": HISTOGRAM_LAYOUT}
    return _line(preamble | {"header": asdict(header)})


def ending_line(ending: Ending) -> bytes:
    return _line({"ending": asdict(ending)})


def seal_line(sha256: str) -> bytes:
    return _line({"sha256": sha256})


class IntervalEncoder:
    """Spells each frame and stack out once, and numbers it for later lines.

    When the table is full the numbering starts anew, which bounds memory on both sides.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """The next line will need none of those before it."""
        self._frames: dict[Frame, int] = {}
        self._stacks: dict[Stack, int] = {}
        self._table_bytes = 0

    def line(self, interval: Interval) -> bytes:
        """An interval too large for a line is condensed in place, so that all its users agree."""
        for keep in (1000, 300, 100, 30, 10, 1):
            try:
                return self._line(interval)
            except limits.LimitError:
                self.reset()
                _condense(interval, keep)
        return self._line(interval)

    def _line(self, interval: Interval) -> bytes:
        if self._table_bytes > limits.MAX_STACK_TABLE_BYTES:
            self.reset()
        self._new_frames: list[Frame] = []
        self._new_stacks: list[list[int]] = []
        record = _filled(
            reset=not self._table_bytes,
            processes=[self._process(*entry) for entry in interval.processes.items()],
            system=self._tallies(interval.system),
            paused_ns=interval.paused_ns,
            dropped=interval.dropped,
            notes=interval.notes,
            frames=[_frame(frame) for frame in self._new_frames],
            stacks=self._new_stacks,
        )
        self._table_bytes += limits.stack_table_bytes(self._new_frames, self._new_stacks)
        span = {"start_ns": interval.start_ns, "duration_ns": interval.duration_ns}
        return _line({"interval": span | record})

    def _process(self, key: ProcessKey, process: Process) -> Json:
        identity = {"pid": key.pid, "start_ns": key.start_ns, "comm": process.comm}
        return identity | _filled(group=key.group, tallies=self._tallies(process.tallies))

    def _tallies(self, tallies: dict[str, Tally]) -> Json:
        return {name: self._tally(tally) for name, tally in tallies.items()}

    def _tally(self, tally: Tally) -> Json:
        return _filled(
            counters=tally.counters,
            histograms={name: _histogram(it) for name, it in tally.histograms.items()},
            tables={name: self._tallies(rows) for name, rows in tally.tables.items()},
            stacks=[self._stack_number(stack) for stack in tally.stacks],
            weights_ns=list(tally.stacks.values()),
            facts=tally.facts,
        )

    def _stack_number(self, stack: Stack) -> int:
        number = self._stacks.get(stack)
        if number is None:
            for frame in stack:
                if frame not in self._frames:
                    self._frames[frame] = len(self._frames)
                    self._new_frames.append(frame)
            number = self._stacks[stack] = len(self._stacks)
            self._new_stacks.append([self._frames[frame] for frame in stack])
        return number


def _frame(frame: Frame) -> Sequence[object]:
    return frame.fields if frame.file or frame.line or frame.inlined else frame.fields[:2]


def _histogram(histogram: Histogram) -> Json:
    buckets = sorted(histogram.buckets)
    counts = [histogram.buckets[bucket] for bucket in buckets]
    return {"buckets": buckets, "counts": counts, "max_ns": histogram.max_ns}


def _filled(**members: object) -> Json:
    return {name: value for name, value in members.items() if value}


def _line(record: Json) -> bytes:
    line = json.dumps(record, separators=(",", ":"), check_circular=False).encode() + b"\n"
    limits.check_line(line)
    return line


def _condense(interval: Interval, keep: int) -> None:
    """Keeps that many processes, and of each tally's rows and stacks. Totals do not change."""
    processes = interval.processes

    def weights(key: ProcessKey) -> tuple[int, int]:
        return max((tally.weight for tally in processes[key].tallies.values()), default=(0, 0))

    for key in sorted(filter(lambda key: key.pid, processes), key=weights, reverse=True)[keep:]:
        others = processes.setdefault(ProcessKey(0, 0, OTHER_ROWS), Process(OTHER_ROWS))
        others.merge(processes.pop(key))
    for tallies in (interval.system, *(process.tallies for process in processes.values())):
        for tally in tallies.values():
            for table in tally.tables:
                tally.limit_rows(table, keep)
            for stack, _ in tally.stacks.most_common()[keep:]:
                if stack[0] != OTHER_STACKS:
                    tally.stacks[OTHER_STACKS, stack[-1]] += tally.stacks.pop(stack)
                    interval.dropped["merged_stacks"] += 1
    if CONDENSED not in interval.notes:
        interval.notes.append(CONDENSED)
