"""One capture, summed by process name: PIDs mean nothing on another host or in another run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from mitrace.analysis.fold import Fold
from mitrace.analysis.subject import Subject
from mitrace.model.capture import Capture, Ending, Header, Interval, Process, ProcessKey
from mitrace.model.comparison import WHOLE_TARGET
from mitrace.model.stacks import OTHER_STACKS, NamedStack, names
from mitrace.model.tally import Json, Tally

MAX_BLOCKS = 20
MAX_STACKS = 2_000  # for each probe, so that the captures of a fleet fit in memory


@dataclass
class Run:
    name: str  # of its file
    header: Header
    ending: Ending
    total: Interval
    blocks: list[Interval]  # the same, in a few consecutive parts; empty unless asked for
    stacks: dict[str, Counter[NamedStack]]  # by probe; each starts with its process's name
    _subjects: dict[str, Subject] = field(default_factory=dict)

    @property
    def comms(self) -> set[str]:
        return {key.group for key in self.total.processes}

    @property
    def command(self) -> Json | None:
        """Its command's times, if it had one that was traced to its end."""
        command = self.ending.command
        return command if command and self.finished and command["wall_ns"] else None

    @property
    def finished(self) -> bool:
        return self.ending.reason == "exit"

    def has(self, comm: str) -> bool:
        """A capture that saw no process did not see an idle one."""
        return bool(self.comms) if comm == WHOLE_TARGET else _key(comm) in self.total.processes

    def subject(self, comm: str) -> Subject:
        if comm not in self._subjects:
            self._subjects[comm] = self.during([self.total], comm)
        return self._subjects[comm]

    def during(self, blocks: Iterable[Interval], comm: str) -> Subject:
        """The processes of this name, summed over some of the blocks."""
        process = Process(comm)
        trace = Interval(0, 0, {_key(comm): process})
        for block in blocks:
            trace.duration_ns += block.duration_ns
            trace.paused_ns.update(block.paused_ns)
            for key, member in block.processes.items():
                if comm in (WHOLE_TARGET, key.group):
                    process.merge(member)
        return Subject(self.header, trace, [_key(comm)])


def summarise(name: str, capture: Capture, *, with_blocks: bool = True) -> Run:
    fold, blocks, per_block = Fold(), list[Interval](), 1
    for at, interval in enumerate(capture.intervals):
        named = _by_name(interval)
        fold.add(named)
        if not with_blocks:
            continue
        if at == per_block * MAX_BLOCKS:
            for first, second in zip(blocks[::2], blocks[1::2]):
                first.merge(second)
            del blocks[1::2]
            per_block *= 2
        if at % per_block == 0:
            blocks.append(Interval(interval.start_ns))
        _drop_stacks(named)
        blocks[-1].merge(named)

    stacks = {probe: _heaviest_stacks(fold.total, probe) for probe in capture.header.probes}
    _drop_stacks(fold.total)
    return Run(name, capture.header, capture.ending, fold.total, blocks, stacks)


def _key(comm: str) -> ProcessKey:
    return ProcessKey(0, 0, comm)


def _by_name(interval: Interval) -> Interval:
    """A copy without the tables, whose rows (threads, connections) have no match elsewhere."""
    named = Interval(
        interval.start_ns,
        interval.duration_ns,
        paused_ns=interval.paused_ns,
        dropped=interval.dropped,
    )
    for process in interval.processes.values():
        for probe, tally in process.tallies.items():
            flat = Tally(tally.counters, tally.histograms, stacks=tally.stacks)
            named.tally(_key(process.comm or "?"), probe).merge(flat)
    return named


def _drop_stacks(interval: Interval) -> None:
    for process in interval.processes.values():
        for tally in process.tallies.values():
            tally.stacks.clear()


def _heaviest_stacks(total: Interval, probe: str) -> Counter[NamedStack]:
    """By name, since a function is the same function at another line, or in another format."""
    stacks: Counter[NamedStack] = Counter()
    for process in total.processes.values():
        if probe in process.tallies:
            for stack, weight_ns in process.tallies[probe].stacks.items():
                stacks[(process.comm, *names(stack))] += weight_ns
    for light, _ in stacks.most_common()[MAX_STACKS:]:
        weight_ns = stacks.pop(light)
        stacks[light[0], OTHER_STACKS.name, light[-1]] += weight_ns
    return stacks
