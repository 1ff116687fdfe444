"""The Python side of bpf/probes/faults."""

from __future__ import annotations

import os
import time

from mitrace import _native
from mitrace.host import cgroups, memory, thp
from mitrace.host.files import online_cpus, read_int, read_text
from mitrace.model.capture import Header, Interval, Process, ProcessKey, Usage
from mitrace.model.memory import Memory
from mitrace.model.stacks import marker
from mitrace.model.tally import Tally
from mitrace.probes.faults.kept_pages import KeptPages
from mitrace.probes.faults.pauses import fit_faults
from mitrace.probes.faults.perf_events import FaultEvents, time_own_fault_ns
from mitrace.probes.faults.resident import Resident
from mitrace.probes.faults.tally import (
    CAUSES,
    FORKING,
    OFF_CPU,
    SHARED_MEMORY,
    THROTTLED,
    Cause,
    Faults,
)
from mitrace.trace.declarations import declarations
from mitrace.trace.paths import Paths
from mitrace.trace.readings import Readings, Sample, Sum, Timing, row_name, split_long
from mitrace.trace.sleepers import STACKS_PER_SURVEY, Sleepers
from mitrace.trace.tasks import U32, Tasks
from mitrace.trace.tracer import EventCost, FrequentTracer
from mitrace.units import MS, SECOND

C = declarations("faults")
CAUSE_OF = C.numbered("CAUSE_", CAUSES)
REGIONS = C.numbered("REGION_", ("unknown", "anonymous", "heap", "stack"))

WHILE_PAUSED = "on_untimed_sleep"
REMEMBERED_STACKS = 2048
# The kernel adds to a process's count of pages in batches of twice the number of CPUs.
CPUS_THAT_HIDE_HUGE_PAGES = 192
ROWS_PER_INTERVAL = 64
DRAIN_WAITS_NS = (0, MS // 5, MS, 5 * MS, 25 * MS)

# The stems of their tracepoints, which a kernel built without some feature lacks.
TRACED_WAITS: dict[Cause, str] = {
    "compaction": "mm_compaction",
    "cgroup_reclaim": "mm_vmscan_memcg_reclaim",
    "reclaim": "mm_vmscan_direct_reclaim",
}


class FaultsTracer(FrequentTracer):
    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        self._tasks = tasks
        self._open: list[Sum] = []
        self._early_stacks: dict[int, Sample] = {}
        header.context["thp"] = thp.context()  # for the advice on compaction
        in_version_1 = "memory" in cgroups.of_process(os.getpid())
        has_plain_counters = kernel.has_field("mm_rss_stat", "count")
        header.context[Faults.name] = {
            "cgroup_version": 1 if in_version_1 else 2,
            "sees_forks_late": has_plain_counters,
        }
        header.context[Memory.name] = {"host_bytes": memory.room_on_host().limit_bytes}

        ends, *skip = "fault_ends", "fault_ends_vmacache"
        if kernel.has_field("task_struct", "vmacache"):
            ends, *skip = "fault_ends_vmacache", "fault_ends"
        for cause, stem in TRACED_WAITS.items():
            wait_ends = [f"on_{stem}_end", f"on_{stem}_end_on_a_budget"]
            skip.append(wait_ends[0 if header.options.get("budget") else 1])
            if not kernel.has_tracepoint(f"{stem}_begin"):
                skip += [f"on_{stem}_begin", *wait_ends]
                header.unavailable[f"faults.causes_ns.{cause}"] = (
                    f"This kernel was built without {CAUSES[cause]}."
                )
        skip += [] if header.options.get("budget") else [WHILE_PAUSED]
        skip.append("on_counters_made" if has_plain_counters else "on_counters_raised")
        numa_balancing = bool(read_int("/proc/sys/kernel/numa_balancing"))
        constants = {
            "numa_balancing": numa_balancing,
            "coarse_page_count": len(online_cpus()) >= CPUS_THAT_HIDE_HUGE_PAGES,
        }
        self.programs = tasks.load("faults", constants, skip)
        bpf = self.programs.bpf
        self._events = FaultEvents(tasks, bpf.program_fd("fault_begins"), bpf.program_fd(ends))
        self._is_detached = self._was_detached = False  # now, and at any time in the interval
        self._pause_flag = bpf.map("paused")
        self._paths = Paths(bpf, C)
        self._sleepers = Sleepers(tasks, C)
        self._kept_pages = KeptPages(bpf.map("growing"))

    def attach(self) -> None:
        sections = self.programs.bpf.programs()
        tracepoints = {name for name, section in sections.items() if section != "perf_event"}
        self.programs.attach(*sorted(tracepoints - {WHILE_PAUSED}))
        self.cost = self._measure_cost()
        if self._tasks.target.command:
            return  # It will inherit the events on which the cost was measured.
        self._events.retire()
        if self._tasks.target.broad:
            self._events.open_on_cpus()
        else:
            self._events.open_on_target()

    def missed(self, process: Process, model: Tally) -> float:
        return (process.view(Usage).faults - process.view(Faults).count) / Faults(model).count

    def fit(self, process: Process, estimate: Tally) -> Tally:
        return fit_faults(process, Faults(estimate))

    def pause(self) -> None:
        self.programs.attach(WHILE_PAUSED)  # once, and for good
        self._set_paused(True)

    def resume(self) -> None:
        self._set_paused(False)

    def detach_frequent(self) -> None:
        # Faults in flight finish first. If one will not, the events stay on for it.
        for wait_ns in DRAIN_WAITS_NS:
            time.sleep(wait_ns / SECOND)
            if not self.programs.iterate("mark_open_faults"):
                # Events that are only disabled still add 5% to every fault on the host.
                self._events.close()
                self._kept_pages.note_gap()
                self._is_detached = self._was_detached = True
                return

    def attach_frequent(self) -> None:
        if self._is_detached:
            # Opening them on each thread again would race with its forks every time.
            self._events.open_on_cpus()
            self._is_detached = False

    def detach(self) -> None:
        self._events.close()
        super().detach()

    def begin(self) -> None:
        self.programs.iterate("survey_open_faults")
        self._resident = Resident(self._tasks.pids())

    def end_interval(self) -> None:
        found, size = self.programs.iterate("survey_open_faults"), self._sleepers.size
        starts = range(0, len(found), size)[:STACKS_PER_SURVEY]
        self._sleepers.copy_stacks(found[at : at + size] for at in starts)

    def collect(self, readings: Readings, interval: Interval) -> None:
        self._events.follow_target()
        pages = (it for it in readings.samples if it.label & C["LABEL_PAGE"])
        self._kept_pages.add_to(interval, pages)
        growing = self._resident.add_to(interval)
        self._kept_pages.sample(growing, interval, with_gaps=self._was_detached)
        self._was_detached = self._is_detached
        self._collect(readings, interval, long=False)
        _finish_all(interval)

    def collect_long(self, readings: Readings, interval: Interval) -> None:
        # A fault in flight counts in each interval that it spans, and not again when it ends.
        was_open, self._open = self._open, []
        for total in was_open:
            _add_open(interval.view(total.process, Faults), total, -1)
        self._collect(readings, interval, long=True)
        self._early_stacks = dict(list(self._early_stacks.items())[-REMEMBERED_STACKS:])
        _finish_all(interval)

    def _collect(self, readings: Readings, interval: Interval, *, long: bool) -> None:
        for timing in readings.timings:
            series, is_long = split_long(timing.series)
            if is_long == long:
                _add_timing(interval.view(timing.process, Faults), timing._replace(series=series))
        for sample in readings.samples:
            if sample.label & C["LABEL_PAGE"]:
                continue
            if sample.label & C["LABEL_FORK"]:
                if long:
                    stacks = interval.view(sample.process, Faults).stacks
                    stacks[(*sample.frames, marker(FORKING))] += sample.weight_ns
            elif sample.label & C["LABEL_STACK_ID"]:
                self._early_stacks[sample.label >> C["LABEL_FILE_SHIFT"]] = sample
            elif bool(sample.label & C["LABEL_LONG"]) == long:
                self._add_sample(interval.view(sample.process, Faults), sample)
        for total in readings.sums:
            series, is_long = split_long(total.series)
            if is_long != long:
                continue
            faults = interval.view(total.process, Faults)
            if series == C["FAULT_OFF_CPU"]:
                faults.off_cpu_ns += total.amount
            elif series == C["FAULT_STACK_ID"]:
                if taken := self._early_stacks.get(total.row):
                    self._add_sample(faults, taken._replace(weight_ns=total.amount))
            elif series == C["FAULT_KERNEL_COUNT"]:
                if total.row or self._events.are_on_cpus:
                    faults.watched += total.amount
            elif series == C["FAULT_UNFINISHED"]:
                faults.unfinished += total.events
            else:
                self._open.append(total._replace(series=series))
                _add_open(faults, self._open[-1], +1)

    def _set_paused(self, paused: bool) -> None:
        self._pause_flag.set(U32.pack(0), U32.pack(paused))

    def _measure_cost(self) -> EventCost:
        untraced_ns = time_own_fault_ns()
        self._events.open_on_own_thread()
        bystander_ns = time_own_fault_ns()
        with self._tasks.tracing_self():
            traced_ns = time_own_fault_ns()
        return EventCost.measured(untraced_ns, bystander_ns, traced_ns)

    def _add_sample(self, faults: Faults, sample: Sample) -> None:
        cause = CAUSE_OF.get(sample.label & 0xFF)
        words = CAUSES[cause] if cause else THROTTLED
        in_kernel = self._tasks.kernel_frames.of_event(sample.kernel_stack)
        faults.stacks[(*sample.frames, *in_kernel, marker(words))] += sample.weight_ns
        if cause and cause != "preempted":
            region = REGIONS.get(sample.label >> C["LABEL_REGION_SHIFT"] & 0xFF)
            touched = region or self._file(sample.label >> C["LABEL_FILE_SHIFT"])
            faults.memory[touched].cost_ns += sample.weight_ns
            if cause == "compaction" and not region and touched != SHARED_MEMORY:
                faults.compaction_for_files_ns += sample.weight_ns

    def _file(self, number: int) -> str:
        path = self._paths.of(number)
        return SHARED_MEMORY if path == "/dev/zero" or path.startswith("/SYSV") else path


TRACER = FaultsTracer


def _add_timing(faults: Faults, timing: Timing) -> None:
    if timing.series == C["FAULT_FORK"]:
        faults.fork_ns += timing.total_ns
        faults.forks.merge(timing.histogram)
        return
    if timing.series >= C["FAULT_STALL"]:
        _add_stall(faults, timing)
        return
    if timing.series >= C["FAULT_WAIT"]:
        wait = CAUSE_OF[timing.series - C["FAULT_WAIT"]]
        faults.cause_ns[wait] += timing.total_ns
        faults.waits[wait].merge(timing.histogram)
        return
    major, kind = divmod(timing.series, C["FAULT_MAJOR"])
    count = timing.histogram.count
    faults.cause_ns[CAUSE_OF[kind]] += timing.total_ns - timing.waited_ns
    faults.of_kind[CAUSE_OF[kind]] += count
    faults.major += count * major
    thread = faults.threads[row_name(timing.row)]
    thread.total_ns += timing.total_ns
    for part in (faults, thread):
        part.count += count
        part.latency.merge(timing.histogram)


def _add_stall(faults: Faults, timing: Timing) -> None:
    """The wait is all that was seen of its fault."""
    cause = CAUSE_OF.get(timing.series - C["FAULT_STALL"])
    if cause is None:
        faults.throttled_ns += timing.total_ns
        faults.throttles.merge(timing.histogram)
        return
    thread = faults.threads[row_name(timing.row)]
    faults.cause_ns[cause] += timing.total_ns
    faults.off_cpu_ns += timing.total_ns * (cause in OFF_CPU)
    faults.waits[cause].merge(timing.histogram)
    thread.total_ns += timing.total_ns
    for part in (faults, thread):
        part.count += timing.histogram.count
        part.latency.merge(timing.histogram)


def _add_open(faults: Faults, total: Sum, sign: int) -> None:
    cause = CAUSE_OF.get(total.series - C["FAULT_OPEN"])
    if cause is None:
        faults.throttled_ns += sign * total.amount
        faults.throttles.raise_max(sign * total.amount // total.events)
        return
    thread = faults.threads[row_name(total.row)]
    faults.in_flight += sign * total.events
    faults.cause_ns[cause] += sign * total.amount
    faults.off_cpu_ns += sign * total.amount
    thread.total_ns += sign * total.amount
    if sign > 0:
        for histogram in (faults.latency, faults.waits[cause], thread.latency):
            histogram.raise_max(total.amount // total.events)


def _finish_all(interval: Interval) -> None:
    for key, process in interval.processes.items():
        if Faults.name in process.tallies:
            _finish(key, process.view(Faults))


def _finish(key: ProcessKey, faults: Faults) -> None:
    _settle_causes(faults)
    if faults.throttled_ns < 0:
        faults.throttled_ns = 0
    faults.total_ns = sum(faults.cause_ns[cause] for cause in CAUSES)
    faults.off_cpu_ns = max(0, min(faults.off_cpu_ns, faults.total_ns))
    faults.cost_ns = faults.total_ns - faults.cause_ns["preempted"]

    for _, thread in faults.threads.items():
        thread.cost_ns = thread.total_ns = max(0, thread.total_ns)
    faults.threads.limit(ROWS_PER_INTERVAL)
    faults.memory.limit(ROWS_PER_INTERVAL)
    for tid, thread in faults.threads.items():
        name = read_text(f"/proc/{key.pid}/task/{tid}/comm") if tid != str(key.pid) else None
        if name:
            thread.comm = name


def _settle_causes(faults: Faults) -> None:
    """An open fault was all put down to its wait of the moment, so that wait may now be in debt."""
    cause_ns = faults.cause_ns
    causes = [cause for cause in CAUSES if cause_ns[cause]]
    debt_ns = -sum(min(0, cause_ns[cause]) for cause in causes)
    for cause in sorted(causes, key=cause_ns.__getitem__, reverse=True):
        paid_ns = min(debt_ns, max(0, cause_ns[cause]))
        cause_ns[cause] = max(0, cause_ns[cause]) - paid_ns
        debt_ns -= paid_ns
