"""Page faults: the Python side of bpf/faults.bpf.c.

A process's tally:
- counters `count`, `major`, `unfinished`, `total_ns`, `off_cpu_ns`, `cause.NAME` (nanoseconds),
  `kind.NAME` (faults), and `in_flight`, the change in the number of faults that are open
- histograms `latency` and `wait.NAME`
- tables `threads` (`count`, `total_ns`, `latency`) and `memory` (`cost_ns`, from the samples)
"""

from __future__ import annotations

import time
from collections import Counter
from functools import lru_cache

from mitrace import _native
from mitrace.host import thp
from mitrace.host.files import decode, read_int, read_text
from mitrace.model.capture import Header, Interval, ProcessKey
from mitrace.model.faults import CAUSES
from mitrace.model.tally import OTHER_ROWS, Tally
from mitrace.trace.fault_events import FaultEvents, Handlers, time_own_fault_ns
from mitrace.trace.harvest import ROW_OTHER, Count, Harvest, Sample, Timing
from mitrace.trace.probes.base import EventCost, FrequentProbe
from mitrace.trace.programs import Programs
from mitrace.trace.tasks import U32, Tasks
from mitrace.units import MS, SECOND

CAUSE_NAMES = list(CAUSES)
SERIES_MAJOR, SERIES_WAIT = 16, 32
SERIES_OFF_CPU, SERIES_UNFINISHED = 16, 17
REGIONS = ("unknown", "anonymous", "heap", "stack")
PATH_STEPS, NAME_BYTES = 12, 96
ROWS_PER_INTERVAL = 64
# On a noisy host the calibration can come out at nothing, which would switch the budget off.
MIN_ADDED_SHARE = 0.1
DRAIN_WAITS_NS = (0, MS // 5, MS, 5 * MS, 25 * MS)

# The causes that a kernel built without some feature cannot show, and their tracepoints' stems.
OPTIONAL_WAITS = {"compaction": "mm_compaction", "cgroup_reclaim": "mm_vmscan_memcg_reclaim"}


class FaultsProbe(FrequentProbe):
    kernel_counter = "faults"
    unscaled = ("in_flight",)

    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        self._tasks = tasks
        self._open: list[Count] = []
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
        bpf = _native.Object(
            "faults", constants={"numa_balancing": numa_balancing}, skip=skip, share=tasks.bpf
        )
        self.programs = Programs(bpf)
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

    def collect(self, harvest: Harvest, interval: Interval) -> None:
        for timing in harvest.timings:
            _add_timing(interval.tally(timing.process, "faults"), timing)
        for sample in harvest.samples:
            self._add_sample(interval.tally(sample.process, "faults"), sample)

        # A fault in flight counts in each interval that it spans, and not again when it ends.
        was_open, self._open = self._open, []
        for count in was_open:
            _add_open(interval.tally(count.process, "faults"), count, -1)
        for count in harvest.counts:
            tally = interval.tally(count.process, "faults")
            if count.series == SERIES_OFF_CPU:
                tally.counters["off_cpu_ns"] += count.amount
            elif count.series == SERIES_UNFINISHED:
                tally.counters["unfinished"] += count.events
            else:
                self._open.append(count)
                _add_open(tally, count, +1)

        for key, process in interval.processes.items():
            if "faults" in process.tallies:
                _finish(key, process.tallies["faults"])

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

    def _add_sample(self, tally: Tally, sample: Sample) -> None:
        cause, region = CAUSE_NAMES[sample.label & 0xFF], sample.label >> 8 & 0xFF
        tally.stacks[(*sample.frames, f"[{CAUSES[cause]}]")] += sample.weight_ns
        if cause != "preempted":
            memory = REGIONS[region] if region < len(REGIONS) else self._path(sample.label >> 32)
            tally.tables["memory"][memory].counters["cost_ns"] += sample.weight_ns

    def _read_path(self, file_id: int) -> str:
        raw = self.programs.bpf.map("file_paths").get(U32.pack(file_id))
        if raw is None:
            return "a file"
        steps = (raw[at : at + NAME_BYTES] for at in range(0, PATH_STEPS * NAME_BYTES, NAME_BYTES))
        names = [step.partition(b"\0")[0] for step in steps]
        path = decode(b"/".join(name for name in reversed(names) if name))
        if path == "dev/zero" or path.startswith("SYSV"):
            return "shared memory"
        return f"/{path}" if raw[PATH_STEPS * NAME_BYTES] else f"/…/{path}"


def _thread(tally: Tally, row: int) -> Tally:
    return tally.tables["threads"][OTHER_ROWS if row == ROW_OTHER else str(row)]


def _add_timing(tally: Tally, timing: Timing) -> None:
    if timing.series >= SERIES_WAIT:
        cause = CAUSE_NAMES[timing.series - SERIES_WAIT]
        tally.counters[f"cause.{cause}"] += timing.total_ns
        tally.histograms[f"wait.{cause}"].merge(timing.histogram)
        return
    major, kind = divmod(timing.series, SERIES_MAJOR)
    count = timing.histogram.count
    tally.counters[f"cause.{CAUSE_NAMES[kind]}"] += timing.total_ns - timing.waited_ns
    tally.counters[f"kind.{CAUSE_NAMES[kind]}"] += count
    tally.counters["major"] += count * major
    thread = _thread(tally, timing.row)
    thread.counters["total_ns"] += timing.total_ns
    for part in (tally, thread):
        part.counters["count"] += count
        part.histograms["latency"].merge(timing.histogram)


def _add_open(tally: Tally, count: Count, sign: int) -> None:
    cause = CAUSE_NAMES[count.series]
    thread = _thread(tally, count.row)
    tally.counters["in_flight"] += sign * count.events
    tally.counters[f"cause.{cause}"] += sign * count.amount
    tally.counters["off_cpu_ns"] += sign * count.amount
    thread.counters["total_ns"] += sign * count.amount
    if sign > 0:
        for histogram in (
            tally.histograms["latency"],
            tally.histograms[f"wait.{cause}"],
            thread.histograms["latency"],
        ):
            histogram.max_ns = max(histogram.max_ns, count.amount // count.events)


def _finish(key: ProcessKey, tally: Tally) -> None:
    counters = tally.counters
    _settle_causes(counters)
    counters["total_ns"] = sum(counters[f"cause.{cause}"] for cause in CAUSES)
    counters["off_cpu_ns"] = max(0, min(counters["off_cpu_ns"], counters["total_ns"]))
    counters["cost_ns"] = counters["total_ns"] - counters["cause.preempted"]

    threads = tally.tables["threads"]
    for thread in threads.values():
        thread.counters["cost_ns"] = thread.counters["total_ns"] = max(
            0, thread.counters["total_ns"]
        )
    tally.limit_rows("threads", ROWS_PER_INTERVAL)
    tally.limit_rows("memory", ROWS_PER_INTERVAL)
    for tid, thread in threads.items():
        name = read_text(f"/proc/{key.pid}/task/{tid}/comm") if tid != str(key.pid) else None
        if name:
            thread.facts["comm"] = name


def _settle_causes(counters: Counter[str]) -> None:
    """An open fault was all put down to its wait of the moment, so that wait may now be in debt."""
    names = [name for name in counters if name.startswith("cause.")]
    debt_ns = -sum(min(0, counters[name]) for name in names)
    for name in sorted(names, key=counters.__getitem__, reverse=True):
        paid_ns = min(debt_ns, max(0, counters[name]))
        counters[name] = max(0, counters[name]) - paid_ns
        debt_ns -= paid_ns
