"""Adding intervals up in bounded memory. What does not fit is summed, never dropped."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.model.capture import Header, Interval, Process, ProcessKey, Usage
from mitrace.model.report import Moment
from mitrace.model.stacks import OTHER_STACKS
from mitrace.model.tally import OTHER_ROWS, Tally
from mitrace.model.views import TallyView

MAX_PROCESSES = 500
MAX_GROUPS = 100
MAX_ROWS = 500
MAX_STACKS = 20_000
MAX_MOMENTS = 240


class Fold:
    """The sum of the intervals added so far."""

    def __init__(self) -> None:
        self.total = Interval(0)
        self.folded_processes = 0  # those that are now only part of a group

    def add(self, interval: Interval) -> None:
        if not self.total.duration_ns:
            self.total.start_ns = interval.start_ns
        self.total.merge(interval)
        # Each bound may be passed twice over before it is enforced, which keeps sorting rare.
        for key in interval.processes:
            self._limit_rows(self.total.processes[key])
        if len(self.total.processes) > 2 * MAX_PROCESSES:
            self._limit_processes()
        if sum(len(tally.stacks) for tally in self._tallies()) > 2 * MAX_STACKS:
            self._limit_stacks()

    def _tallies(self) -> list[Tally]:
        return [tally for it in self.total.processes.values() for tally in it.tallies.values()]

    def _limit_rows(self, process: Process) -> None:
        for tally in process.tallies.values():
            for table, rows in tally.tables.items():
                if len(rows) > 2 * MAX_ROWS:
                    tally.limit_rows(table, MAX_ROWS)

    def _limit_processes(self) -> None:
        """Light processes join a group of their name, so that many short workers still add up."""
        processes = self.total.processes
        for key in [key for key in heaviest_first(processes) if key.pid][MAX_PROCESSES:]:
            self._move(key, processes[key].comm)
            self.folded_processes += 1
        for key in [key for key in heaviest_first(processes) if not key.pid][MAX_GROUPS:]:
            if key.group != OTHER_ROWS:
                self._move(key, OTHER_ROWS)

    def _move(self, key: ProcessKey, name: str) -> None:
        processes = self.total.processes
        leaving = processes.pop(key)
        group = processes.setdefault(ProcessKey(0, 0, name), Process(name))
        group.merge(leaving)
        self._limit_rows(group)

    def _limit_stacks(self) -> None:
        tallies = self._tallies()
        weights = sorted((ns for tally in tallies for ns in tally.stacks.values()), reverse=True)
        too_light_ns = weights[MAX_STACKS]
        for tally in tallies:
            for stack, weight_ns in list(tally.stacks.items()):
                if weight_ns <= too_light_ns and stack[0] != OTHER_STACKS:
                    tally.stacks[OTHER_STACKS, stack[-1]] += tally.stacks.pop(stack)
                    self.total.dropped["merged_stacks"] += 1


def whole_target(header: Header, trace: Interval) -> Subject:
    return Subject(header, trace, heaviest_first(trace.processes))


def heaviest_first(processes: dict[ProcessKey, Process]) -> list[ProcessKey]:
    def rank(key: ProcessKey) -> tuple[int, int, int, ProcessKey]:
        views = [TallyView(tally) for tally in processes[key].tallies.values()]
        cost_ns, events = sum(it.cost_ns for it in views), sum(it.count for it in views)
        return -cost_ns, -events, -processes[key].view(Usage).cpu_ns, key

    return sorted(processes, key=rank)


class Timeline:
    """At most MAX_MOMENTS steps: when it is full, neighbours merge and steps become longer."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self._intervals = 0
        self._per_moment = 1

    def add(self, interval: Interval) -> None:
        if self._intervals == self._per_moment * MAX_MOMENTS:
            self._halve()
        if self._intervals % self._per_moment == 0:
            self.moments.append(Moment(interval.start_ns, 0, {}))
        self._intervals += 1
        self.moments[-1].duration_ns += interval.duration_ns
        for process in interval.processes.values():
            _add_headlines(self.moments[-1], process.tallies)

    def _halve(self) -> None:
        for first, second in zip(self.moments[::2], self.moments[1::2]):
            first.duration_ns += second.duration_ns
            _add_headlines(first, second.tallies)
        del self.moments[1::2]
        self._per_moment *= 2


def _add_headlines(moment: Moment, tallies: dict[str, Tally]) -> None:
    for name, tally in tallies.items():
        if name not in moment.tallies:
            moment.tallies[name] = Tally()
        moment.tallies[name].counters.update(tally.counters)
        if "latency" in tally.histograms:
            moment.tallies[name].histograms["latency"].merge(tally.histograms["latency"])
