"""The Python side of bpf/probes/faults."""

from __future__ import annotations

import time
from functools import lru_cache

from mitrace import _native
from mitrace.host import thp
from mitrace.host.files import decode, read_int, read_text
from mitrace.model.capture import Header, Interval, ProcessKey, Usage
from mitrace.model.stacks import marker
from mitrace.probes.faults.perf_events import FaultEvents, Handlers, time_own_fault_ns
from mitrace.probes.faults.tally import CAUSES, Cause, Faults
from mitrace.trace.declarations import declarations
from mitrace.trace.readings import Readings, Sample, Sum, Timing, row_name
from mitrace.trace.tasks import U32, Tasks
from mitrace.trace.tracer import EventCost, FrequentTracer
from mitrace.units import MS, SECOND

C = declarations("faults")
CAUSE_OF = C.numbered("CAUSE_", CAUSES)
REGIONS = C.numbered("REGION_", ("unknown", "anonymous", "heap", "stack"))
PATH = C.layout("path_names", "steps reached_root")

ROWS_PER_INTERVAL = 64
# On a noisy host the calibration can come out at nothing, which would switch the budget off.
MIN_ADDED_SHARE = 0.1
DRAIN_WAITS_NS = (0, MS // 5, MS, 5 * MS, 25 * MS)

# The causes that a kernel built without some feature cannot show, and their tracepoints' stems.
OPTIONAL_WAITS: dict[Cause, str] = {
    "compaction": "mm_compaction",
    "cgroup_reclaim": "mm_vmscan_memcg_reclaim",
}


class FaultsTracer(FrequentTracer):
    unscaled = (Faults.in_flight,)

    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        self._tasks = tasks
        self._open: list[Sum] = []
        header.context["thp"] = thp.context()  # for the advice on compaction

        ends, *skip = "fault_ends", "fault_ends_vmacache"
        if kernel.has_field("task_struct", "vmacache"):
            ends, *skip = "fault_ends_vmacache", "fault_ends"
        for cause, stem in OPTIONAL_WAITS.items():
            if not kernel.has_tracepoint(f"{stem}_begin"):
                skip += [f"on_{stem}_begin", f"on_{stem}_end"]
                header.unavailable[f"faults.causes_ns.{cause}"] = (
                    f"This kernel was built without {CAUSES[cause]}."
                )
        numa_balancing = bool(read_int("/proc/sys/kernel/numa_balancing"))
        self.programs = tasks.load("faults", {"numa_balancing": numa_balancing}, skip)
        bpf = self.programs.bpf
        self._handlers = Handlers(bpf.program_fd("fault_begins"), bpf.program_fd(ends))
        self._events = FaultEvents(self._handlers)
        self._path = lru_cache(maxsize=1024)(self._read_path)

    def attach(self) -> None:
        self.programs.attach()
        self.cost = self._measure_cost()
        if self._tasks.target.broad:
            self._events.open_on_cpus()
        elif self._tasks.target.command:
            self._events.open_on_own_thread()
        else:
            self._events.open_on_threads(self._tasks.pids)

    def kernel_count(self, usage: Usage) -> int:
        return usage.faults

    def pause(self) -> None:
        self._events.enable_begins(False)
        # Faults in flight finish first. If one will not, the end events stay on for it.
        for wait_ns in DRAIN_WAITS_NS:
            time.sleep(wait_ns / SECOND)
            if not self.programs.iterate("mark_open_faults"):
                # Events that are only disabled still add 5% to every fault on the host.
                self._events.close()
                return

    def resume(self) -> None:
        if self._events.are_open:
            self._events.enable_begins(True)
        else:
            # Opening them on each thread again would race with its forks in every window.
            self._events.open_on_cpus()

    def close(self) -> None:
        self._events.close()
        super().close()

    def end_interval(self) -> None:
        self.programs.iterate("survey_open_faults")

    def collect(self, readings: Readings, interval: Interval) -> None:
        for timing in readings.timings:
            _add_timing(interval.view(timing.process, Faults), timing)
        for sample in readings.samples:
            self._add_sample(interval.view(sample.process, Faults), sample)

        # A fault in flight counts in each interval that it spans, and not again when it ends.
        was_open, self._open = self._open, []
        for total in was_open:
            _add_open(interval.view(total.process, Faults), total, -1)
        for total in readings.sums:
            faults = interval.view(total.process, Faults)
            if total.series == C["FAULT_OFF_CPU"]:
                faults.off_cpu_ns += total.amount
            elif total.series == C["FAULT_UNFINISHED"]:
                faults.unfinished += total.events
            else:
                self._open.append(total)
                _add_open(faults, total, +1)

        for key, process in interval.processes.items():
            if Faults.name in process.tallies:
                _finish(key, process.view(Faults))

    def _measure_cost(self) -> EventCost:
        untraced_ns = time_own_fault_ns()
        events = FaultEvents(self._handlers)
        events.open_on_own_thread()
        bystander_ns = time_own_fault_ns()
        with self._tasks.tracing_self():
            traced_ns = time_own_fault_ns()
        events.close()
        added_ns = max(MIN_ADDED_SHARE * untraced_ns, traced_ns - untraced_ns)
        return EventCost(added_ns, max(0, bystander_ns - untraced_ns))

    def _add_sample(self, faults: Faults, sample: Sample) -> None:
        cause = CAUSE_OF[sample.label & 0xFF]
        faults.stacks[(*sample.frames, marker(CAUSES[cause]))] += sample.weight_ns
        if cause != "preempted":
            region = REGIONS.get(sample.label >> C["LABEL_REGION_SHIFT"] & 0xFF)
            memory = region or self._path(sample.label >> C["LABEL_FILE_SHIFT"])
            faults.memory[memory].cost_ns += sample.weight_ns

    def _read_path(self, file_id: int) -> str:
        raw = self.programs.bpf.map("file_paths").get(U32.pack(file_id))
        if raw is None:
            return "a file"
        steps, reached_root = PATH.unpack(raw)
        starts = range(0, len(steps), C["PATH_NAME_BYTES"])
        names = [steps[at : steps.index(0, at)] for at in starts]
        path = decode(b"/".join(name for name in reversed(names) if name))
        if path == "dev/zero" or path.startswith("SYSV"):
            return "shared memory"
        return f"/{path}" if reached_root else f"/…/{path}"


TRACER = FaultsTracer


def _add_timing(faults: Faults, timing: Timing) -> None:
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


def _add_open(faults: Faults, total: Sum, sign: int) -> None:
    cause = CAUSE_OF[total.series - C["FAULT_OPEN"]]
    thread = faults.threads[row_name(total.row)]
    faults.in_flight += sign * total.events
    faults.cause_ns[cause] += sign * total.amount
    faults.off_cpu_ns += sign * total.amount
    thread.total_ns += sign * total.amount
    if sign > 0:
        for histogram in (faults.latency, faults.waits[cause], thread.latency):
            histogram.raise_max(total.amount // total.events)


def _finish(key: ProcessKey, faults: Faults) -> None:
    _settle_causes(faults)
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
