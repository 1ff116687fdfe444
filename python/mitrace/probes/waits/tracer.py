"""The Python side of bpf/probes/waits."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import partial

from mitrace import _native
from mitrace.host.files import read_text
from mitrace.host.processes import JIFFY_NS
from mitrace.model.capture import Header, Interval, Process, ProcessKey, Usage
from mitrace.model.runtime_waits import RWLOCK, runtime_wait
from mitrace.model.stacks import Stack, innermost
from mitrace.model.tally import Tally
from mitrace.probes.waits import families, handovers, rwlocks
from mitrace.probes.waits.disks import add_disks
from mitrace.probes.waits.goroutines import Goroutines
from mitrace.probes.waits.kinds import (
    BY_FRAMES,
    HOLDING_UP,
    KINDS,
    ON_A_FUTEX,
    Kind,
    without_plumbing,
)
from mitrace.probes.waits.monitors import Monitors, contending
from mitrace.probes.waits.objects import Objects
from mitrace.probes.waits.stacks import WaitStacks
from mitrace.probes.waits.survey import OpenWait, Survey
from mitrace.probes.waits.tally import Asleep, Sleeper, Waits
from mitrace.trace import kernel_frames
from mitrace.trace.clues import NamedWait
from mitrace.trace.declarations import declarations
from mitrace.trace.paths import Paths
from mitrace.trace.readings import Readings, Sum, Timing, split_long
from mitrace.trace.tasks import U32, Tasks, pid_namespace
from mitrace.trace.threads import pool_key, with_rows
from mitrace.trace.tracer import EventCost, FrequentTracer

C = declarations("waits")
KIND_OF = C.numbered("WAIT_", (kind for kind in KINDS if kind not in BY_FRAMES.values()))

ROWS_PER_INTERVAL = 16
LISTED_SLEEPERS = 32
FIRST_SLEEP_COST_NS = 1000  # until the program has timed itself on enough sleeps
MIN_TIMED_SLEEPS = 16
# These run for every send and read on the host, but are of use only for Unix sockets.
FOR_UNIX_SOCKETS = ["on_send", "on_unix_read"]
SEND_AND_READ_COST_NS = 200


class WaitsTracer(FrequentTracer):
    """While paused, it passes over short sleeps and takes no stacks."""

    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        self._tasks = tasks
        self.cost = EventCost(FIRST_SLEEP_COST_NS, SEND_AND_READ_COST_NS)
        kernel_frames.note_if_hidden(header)
        constants = {"pid_namespace": pid_namespace(), "jiffy_ns": JIFFY_NS}
        constants["follows_jobs"] = bool(tasks.clues.readers)
        constants["block_events_pass_queue"] = kernel.tracepoint_arguments("block_rq_issue") > 1
        skip = [] if kernel.has_tracepoint("sock_send_length") else FOR_UNIX_SOCKETS
        self._detachable = [name for name in FOR_UNIX_SOCKETS if name not in skip]
        self.programs = tasks.load(Waits.name, constants, skip)
        bpf = self.programs.bpf
        bpf.map("families").set(U32.pack(0), families.table(C))
        self._paths = Paths(bpf, C)
        self._stacks = WaitStacks(tasks.kernel_frames, partial(pool_key, tasks))
        self._handovers = handovers.Handovers(self.programs)
        self._survey = Survey(tasks, self.programs)
        self._monitors = Monitors(self._survey.sleepers)
        self._goroutines = Goroutines(tasks.clues)
        self._open: list[OpenWait] = []
        self._had_sleepers: set[ProcessKey] = set()

    def attach(self) -> None:
        self.programs.attach(*sorted(self.programs.bpf.programs().keys() - {handovers.PROGRAM}))
        self._tasks.clues.name_wait = self._name_wait

    def begin(self) -> None:
        self._goroutines.begin(self._tasks.pids())
        self.programs.iterate("survey_join_words")
        self.programs.iterate("survey_connections")
        self._survey.take()
        self._survey.take()  # which classifies those that the first had to read the memory of

    def end_interval(self) -> None:
        self._open = self._survey.take()
        self._handovers.end_interval()
        self._goroutines.end_interval()
        self._survey.look_at_connections()

    def detach(self) -> None:
        super().detach()
        self._goroutines.close()

    def pause(self) -> None:
        self._survey.pause(True)

    def resume(self) -> None:
        self._survey.pause(False)

    def detach_frequent(self) -> None:
        if self._detachable and not self._target_reads_unix_sockets():
            self.programs.detach(*self._detachable)

    def attach_frequent(self) -> None:
        if self._detachable:
            self.programs.attach(*self._detachable)

    def is_model(self, events: Tally) -> bool:
        return bool(Waits(events).total_ns)

    def missed(self, process: Process, model: Tally) -> float:
        usage = process.view(Usage)
        asleep_ns = usage.wall_ns - usage.cpu_ns - usage.waiting_ns
        return (asleep_ns - process.view(Waits).total_ns) / Waits(model).total_ns

    def collect(self, readings: Readings, interval: Interval) -> None:
        self._goroutines.look_at(interval)
        self._objects = Objects(self.programs.bpf, self._paths, self._survey.find_holders)
        self._stacks.next_interval(readings.samples, (it.stack_id for it in self._open))
        self._tasks.clues.stacks_of_waits = self._stacks.by_id
        self._handovers.learn_sites(readings.samples)
        timed = [total for total in readings.sums if total.series == C["WAITS_OWN_TIME"]]
        if (sleeps := sum(total.events for total in timed)) >= MIN_TIMED_SLEEPS:
            self.cost = self.cost._replace(target_ns=sum(it.amount for it in timed) / sleeps)
        if self._target_reads_unix_sockets():  # then no pause would save it
            self.cost = self.cost._replace(bystander_ns=0)
        self._collect(readings, interval, long=False)
        add_disks(self.programs.bpf, KIND_OF, readings, interval)

    def collect_long(self, readings: Readings, interval: Interval) -> None:
        self._collect(readings, interval, long=True)
        self._list_sleepers(interval)
        self._handovers.add(interval, self._stacks.stack, self._name_wait)
        self._goroutines.add(interval)

    def _target_reads_unix_sockets(self) -> bool:
        return any(self.programs.bpf.map("reads_unix").get(U32.pack(0)) or b"")

    def _collect(self, readings: Readings, interval: Interval, *, long: bool) -> None:
        for total in readings.sums:
            series, is_long = split_long(total.series)
            if long and series == C["PEER_OUTSTANDING"]:
                for asleep in self._rows(interval, total):
                    asleep.outstanding_ns += total.amount
            elif long and series == C["PEER_REST_OF_ANSWER"]:
                peers = interval.view(total.process, Waits).peers
                peers[self._objects.name(total.row)].rest_asleep_ns += total.amount
            elif long and series == C["REQUESTS_SERVED"]:
                interval.view(total.process, Waits).served += total.events
            elif is_long == long and series < C["PEER_ANSWERED"]:
                self._add_sum(interval, total._replace(series=series), long)
        for timing in readings.timings:
            series, is_long = split_long(timing.series)
            if long and series >= C["PEER_ANSWERED"]:
                self._add_peer(interval.view(timing.process, Waits), timing)
            elif is_long == long and series < C["PEER_ANSWERED"]:
                waits = interval.view(timing.process, Waits)
                self._add_timing(waits, timing._replace(series=series), long)
        for key, process in interval.processes.items():
            if Waits.name in process.tallies:
                self._finish(key, process.view(Waits), long)
        self._stacks.forget_weights()

    def _rows(self, interval: Interval, total: Sum) -> list[Asleep]:
        tally = interval.tally(total.process, Waits.name)
        return list(map(Asleep, with_rows(self._tasks, tally, total.row)))

    def _add_sum(self, interval: Interval, total: Sum, long: bool) -> None:
        kind = KIND_OF[total.series % C["WAITS_OPEN"]]
        if total.series >= C["WAITS_SAMPLED"]:
            self._stacks.weigh(total.process, kind, total.row, total.amount, long)
            return
        interval.view(total.process, Waits).count += total.events
        for asleep in self._rows(interval, total):
            asleep.time_ns[kind] += total.amount
            asleep.cost_ns += total.amount * _is_lost(kind)

    def _add_timing(self, waits: Waits, timing: Timing, long: bool) -> None:
        is_open, number = divmod(timing.series, C["WAITS_OPEN"])
        kind, lengths = KIND_OF[number], timing.histogram
        waited = waits.on[kind][self._objects.name(timing.row)]
        waited.cost_ns += timing.total_ns - timing.waited_ns
        if holder := self._objects.holder(kind, timing.row, timing.process.pid):
            waited.held_by = dict(holder)
        if kind == "file_write" and (flag := self._objects.sync_flag(timing.row)):
            waited.opened_with = flag
        if long:
            waited.open = (waited.open or 0) + is_open * lengths.count
        for latency in [waited.latency, *[waits.latency] * _is_lost(kind)]:
            if is_open:
                latency.raise_max(lengths.max_ns)
            else:
                latency.merge(lengths)
        waited.count += (not is_open) * lengths.count

    def _add_peer(self, waits: Waits, timing: Timing) -> None:
        peer = waits.peers[self._objects.name(timing.row)]
        if holder := self._objects.holder("answer", timing.row, timing.process.pid):
            peer.held_by = dict(holder)
        peer.silent_ns = peer.silent_ns or 0
        if timing.series == C["PEER_SILENT"]:
            peer.silent_ns = timing.histogram.max_ns
            return
        if timing.series == C["PEER_ANSWER_GREW"]:
            peer.latency.raise_max(timing.histogram.max_ns)
            peer.cost_ns += timing.total_ns - timing.waited_ns
            return
        if timing.series in (C["PEER_GIVEN_UP"], C["PEER_NEVER_CONNECTED"]):
            peer.given_up += timing.histogram.count
        if timing.series in (C["PEER_CONNECTED"], C["PEER_NEVER_CONNECTED"]):
            peer.connects.merge(timing.histogram)
            peer.connect_ns += timing.total_ns
        else:
            peer.count += timing.histogram.count
            peer.latency.merge(timing.histogram)
            peer.cost_ns += timing.total_ns

    def _finish(self, key: ProcessKey, waits: Waits, long: bool) -> None:
        for kind in KIND_OF.values():
            if waits.time_ns[kind] and (KINDS[kind].part != "idle" or kind == "condition"):
                self._stacks.share_out(key, kind, waits, long)
                waits.on[kind].limit(ROWS_PER_INTERVAL)
        self._handovers.attach_if_worth_it(waits)
        waits.peers.limit(4 * ROWS_PER_INTERVAL)

    def _list_sleepers(self, interval: Interval) -> None:
        by_process = defaultdict(list)
        for wait in sorted(self._open, key=lambda it: -it.length_ns):
            if self._named(wait).kind in HOLDING_UP:
                by_process[wait.process].append(wait)
        contended = contending(interval)
        listed = {
            key: list(map(self._describe, _varied(by_process.get(key, []))[:LISTED_SLEEPERS]))
            for key in self._had_sleepers | by_process.keys() | contended
        }
        self._monitors.find_deadlocks(listed, contended, interval.duration_ns)
        for key, sleepers in listed.items():
            interval.view(key, Waits).asleep = sleepers
        self._had_sleepers = {key for key, sleepers in listed.items() if sleepers}

    def _name_wait(self, number: int, object_number: int, stack: Stack) -> NamedWait:
        kind = KIND_OF[number]
        if kind in ON_A_FUTEX and (found := runtime_wait(stack)):
            return NamedWait(
                BY_FRAMES.get(found.sort, "timer"), found.name, without_plumbing(stack)
            )
        return NamedWait(kind, self._objects.name(object_number), without_plumbing(stack))

    def _named(self, wait: OpenWait) -> NamedWait:
        return self._name_wait(wait.kind, wait.object, self._stacks.stack(wait.stack_id))

    def _describe(self, wait: OpenWait) -> Sleeper:
        (kind, name, stack), pid = self._named(wait), wait.process.pid
        holder = self._objects.holder(kind, wait.object, pid)
        if name == RWLOCK and wait.length_ns >= rwlocks.WORTH_NS:
            holder = rwlocks.writer(self._survey.sleepers, pid, wait.tid, wait.futex)
        return Sleeper(
            tid=wait.tid,
            comm=read_text(f"/proc/{pid}/task/{wait.tid}/comm") or "?",
            kind=kind,
            object=name,
            length_ns=wait.length_ns,
            holder=holder,
            where=innermost(stack),
        )


TRACER = WaitsTracer


def _is_lost(kind: Kind) -> bool:
    """Time in faults is lost too, but is the faults probe's to claim."""
    return KINDS[kind].holds_up and KINDS[kind].part != "faults"


def _varied(waits: list[OpenWait]) -> list[OpenWait]:
    """One waiter of each object first, so that a crowd behind a deadlock cannot hide it."""
    seen: Counter[int] = Counter()

    def place_in_queue(wait: OpenWait) -> int:
        seen[wait.object] += 1
        return seen[wait.object]

    return sorted(waits, key=place_in_queue)
