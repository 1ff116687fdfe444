"""Adding intervals up in bounded memory. What does not fit is summed, never dropped."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from mitrace.analysis.subject import Subject
from mitrace.model.capture import BY_THREAD, Header, Interval, Process, ProcessKey, Usage
from mitrace.model.histogram import add_up
from mitrace.model.report import Moment
from mitrace.model.stacks import OTHER_STACKS
from mitrace.model.tally import OTHER_ROWS, Tally

MAX_PROCESSES = 500
MAX_GROUPS = 100
MAX_ROWS = 500
MAX_STACKS = 20_000
MIN_MOMENTS, MAX_MOMENTS = 8, 240
MAX_HELD_ENTRIES = 1_000_000  # of about 100 bytes
ENTRIES_OF_A_TALLY = 15  # what an empty one weighs


class Fold:
    """The sum of the intervals added so far. It changes none of them.

    One that `borrows` copies a process only once it has something to add to it, and most
    short-lived ones are in a single interval. Until `stop_sharing`, neither may be changed.
    """

    def __init__(self, *, borrows: bool = False) -> None:
        self.total = Interval(0)
        self.folded_processes = 0  # those that are now only part of a group
        self._borrows = borrows
        self._borrowed: set[ProcessKey] = set()
        self._stacks_at_most = 0

    def add(self, interval: Interval) -> None:
        if not self.total.duration_ns:
            self.total.start_ns = interval.start_ns
        self.total.merge(replace(interval, processes={}))
        for key, process in interval.processes.items():
            self._add_process(key, process)
        # Each bound may be passed twice over before it is enforced, which keeps sorting rare.
        if len(self.total.processes) > 2 * MAX_PROCESSES:
            self._limit_processes()
        self._stacks_at_most += _stacks_of(interval.processes.values())
        if self._stacks_at_most > 2 * MAX_STACKS:
            self._stacks_at_most = _stacks_of(self.total.processes.values())
        if self._stacks_at_most > 2 * MAX_STACKS:
            self._limit_stacks()

    def stop_sharing(self) -> None:
        """Copies what is still borrowed. Judging needs that, as a view makes the rows it reads."""
        for key in list(self._borrowed):
            self._own(key)

    @property
    def entries(self) -> int:
        """A measure of the memory that it takes."""
        return sum(map(_entries, self._tallies()))

    def _tallies(self) -> list[Tally]:
        return [tally for it in self.total.processes.values() for tally in it.tallies.values()]

    def _add_process(self, key: ProcessKey, process: Process) -> None:
        processes = self.total.processes
        if self._borrows and key not in processes and not _long_tables(process):
            processes[key] = process
            self._borrowed.add(key)
        else:
            self._add_to(key, process, process.comm).comm = process.comm

    def _add_to(self, key: ProcessKey, process: Process, comm: str) -> Process:
        if key not in self.total.processes:
            self.total.processes[key] = Process(comm)
        own = self._own(key)
        own.merge(process)
        for tally, table in _long_tables(own):
            tally.limit_rows(table, MAX_ROWS)
        return own

    def _own(self, key: ProcessKey) -> Process:
        """The process, as one that may be changed."""
        if key in self._borrowed:
            self._borrowed.remove(key)
            self.total.processes[key] = self.total.processes[key].copy()
        return self.total.processes[key]

    def _limit_processes(self) -> None:
        """Light processes join a group of their name, so that many short workers still add up."""
        processes = self.total.processes
        for key in [key for key in heaviest_first(processes) if key.pid][MAX_PROCESSES:]:
            self._move(key, processes[key].comm)
            self.folded_processes += 1
        groups = {key: it for key, it in processes.items() if not key.pid}
        for key in heaviest_first(groups)[MAX_GROUPS:]:
            if key.group != OTHER_ROWS:
                self._move(key, OTHER_ROWS)

    def _move(self, key: ProcessKey, name: str) -> None:
        self._borrowed.discard(key)
        self._add_to(ProcessKey(0, 0, name), _without_threads(self.total.processes.pop(key)), name)

    def _limit_stacks(self) -> None:
        self.stop_sharing()
        tallies = self._tallies()
        weights = sorted((ns for tally in tallies for ns in tally.stacks.values()), reverse=True)
        too_light_ns = weights[MAX_STACKS]
        for tally in tallies:
            for stack, weight_ns in list(tally.stacks.items()):
                if weight_ns <= too_light_ns and stack[0] != OTHER_STACKS:
                    tally.stacks[OTHER_STACKS, stack[-1]] += tally.stacks.pop(stack)
                    self.total.dropped["merged_stacks"] += 1


def _without_threads(process: Process) -> Process:
    """A sum of light processes would have a row for each, and so a ledger. It keeps its pools."""
    tallies = process.tallies.copy()
    for name, tally in process.tallies.items():
        if BY_THREAD in tally.tables:
            tallies[name] = replace(tally, tables=tally.tables.copy())
            del tallies[name].tables[BY_THREAD]
    return Process(process.comm, tallies)


def _long_tables(process: Process) -> list[tuple[Tally, str]]:
    return [
        (tally, table)
        for tally in process.tallies.values()
        for table, rows in tally.tables.items()
        if len(rows) > 2 * MAX_ROWS
    ]


def _stacks_of(processes: Iterable[Process]) -> int:
    return sum(len(tally.stacks) for it in processes for tally in it.tallies.values())


def whole_target(header: Header, trace: Interval) -> Subject:
    return Subject(header, trace, heaviest_first(trace.processes))


def heaviest_first(processes: dict[ProcessKey, Process]) -> list[ProcessKey]:
    def rank(key: ProcessKey) -> tuple[int, int, int, ProcessKey]:
        cost_ns = events = 0
        for tally in processes[key].tallies.values():
            its_cost_ns, its_events = tally.weight
            cost_ns, events = cost_ns + its_cost_ns, events + its_events
        return -cost_ns, -events, -processes[key].view(Usage).cpu_ns, key

    return sorted(processes, key=rank)


class Timeline:
    """At most MAX_MOMENTS steps: when it is full, neighbours merge and steps become longer.

    `in_full` also keeps all that was seen in each step. Then it is full sooner if that is much.
    """

    def __init__(self, in_full: bool = False) -> None:
        self.moments: list[Moment] = []
        self._in_full = in_full
        self._folds: list[Fold] = []
        self._held = 0  # entries in all but the last of those
        self._intervals = 0
        self._per_moment = 1

    @property
    def steps(self) -> list[Interval]:
        return [fold.total for fold in self._folds]

    def add(self, interval: Interval) -> None:
        if self._intervals % self._per_moment == 0:
            self._make_room()
            self.moments.append(Moment(interval.start_ns, 0, {}))
            self._folds += [Fold()] * self._in_full
        self._intervals += 1
        self.moments[-1].duration_ns += interval.duration_ns
        for process in interval.processes.values():
            _add_headlines(self.moments[-1], process.tallies)
        if self._in_full:
            self._folds[-1].add(interval)

    def _make_room(self) -> None:
        self._held += sum(fold.entries for fold in self._folds[-1:])
        count = len(self.moments)
        heavy = self._held > MAX_HELD_ENTRIES and count >= 2 * MIN_MOMENTS and count % 2 == 0
        if heavy or count == MAX_MOMENTS:
            self._halve()

    def _halve(self) -> None:
        for first, second in zip(self.moments[::2], self.moments[1::2]):
            first.duration_ns += second.duration_ns
            _add_headlines(first, second.tallies)
        for earlier, later in zip(self._folds[::2], self._folds[1::2]):
            earlier.add(later.total)
        del self.moments[1::2], self._folds[1::2]
        self._held = sum(fold.entries for fold in self._folds)
        self._per_moment *= 2


def _entries(tally: Tally) -> int:
    buckets = sum(len(it.buckets) for it in tally.histograms.values())
    rows = sum(_entries(row) for table in tally.tables.values() for row in table.values())
    return ENTRIES_OF_A_TALLY + len(tally.stacks) + buckets + rows


def _add_headlines(moment: Moment, tallies: dict[str, Tally]) -> None:
    for name, tally in tallies.items():
        headline = moment.tallies.get(name) or moment.tallies.setdefault(name, Tally())
        add_up(headline.counters, tally.counters)
        if "latency" in tally.histograms:
            headline.histograms["latency"].merge(tally.histograms["latency"])
