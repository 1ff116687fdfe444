"""Syscalls: the Python side of bpf/syscalls.bpf.c.

A process's tally, and each row of its table `calls`, which is keyed by the syscall's name:
- counters `count` (calls that returned), `errors`, `cpu_ns`, `asleep_ns`, `preempted_ns`, and
  `cost_ns`: `cpu_ns` with entry and exit, and without what the faults probe has counted
- histogram `latency`, of the calls that were seen from start to end

Only in a row: counters `errno.NAME` and `small` (transfers). Only in the tally: the counter
`tlb_flushes` and the fact `seccomp`.

The header's context: `null_ns`, `null_low_ns` and `null_high_ns`, the time of a syscall that does
nothing; and `vdso_clock`, whether the time of day can be read without a syscall.
"""

from __future__ import annotations

import os
import struct
import threading
import time

from mitrace import _native
from mitrace.host.calibration import NullSyscall, time_null_syscall
from mitrace.host.files import read_fields
from mitrace.model.capture import Header, Interval
from mitrace.model.syscalls import SIGNAL_RETURNS, TRANSFERS
from mitrace.model.tally import OTHER_ROWS, Json, Tally
from mitrace.trace.harvest import ROW_OTHER, Count, Harvest, Timing
from mitrace.trace.probes.base import EventCost, FrequentProbe
from mitrace.trace.programs import Programs
from mitrace.trace.syscall_names import errno_name, syscall_name
from mitrace.trace.syscall_window import Window
from mitrace.trace.tasks import U32, Tasks

SERIES_SMALL_CALLS, SERIES_UNTIMED, SERIES_SECCOMP, SERIES_TLB_FLUSHES = 1, 2, 6, 7
SERIES_OF_TIME = {3: "asleep_ns", 4: "preempted_ns", 5: "faulting_ns"}
ERRNO_SHIFT = 48
SECCOMP_MODES = ("off", "strict", "filter")
SUMMED = ("count", "errors", "cpu_ns", "asleep_ns", "preempted_ns", "cost_ns")
ROWS_PER_INTERVAL = 400  # more than a program has, unless it makes numbers up

SELF_TEST = struct.Struct("QQ")
CLOCK_TEST_READS = 100


class SyscallsProbe(FrequentProbe):
    clock_counters = ("asleep_ns", "preempted_ns")

    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        self._tasks = tasks
        self._null = time_null_syscall()
        self._context = header.context["syscalls"] = context_of(self._null)
        if read_fields("/proc/self/status").get("Seccomp", "0") != "0":
            header.notes.append(
                "mitrace runs under a seccomp filter, whose cost is in its estimate of entry and "
                "exit. That is too high for a target without one."
            )

        self._tracepoints = ["on_switch", "on_exit", "on_enter"]
        # Other architectures have the tracepoint, and never fire it.
        sees_flushes = os.uname().machine == "x86_64" and kernel.has_tracepoint("tlb_flush")
        if sees_flushes:
            self._tracepoints.insert(0, "on_tlb_flush")
        else:
            header.unavailable["syscalls.tlb_flushes_per_s"] = "This kernel hides its TLB flushes."
        bpf = _native.Object(
            "syscalls",
            constants={"entry_exit_ns": round(self._null.typical_ns)},
            skip=[] if sees_flushes else ["on_tlb_flush"],
            share=tasks.bpf,
        )
        self.programs = Programs(bpf)
        self._window = Window(bpf.map("window"))
        self._surveying = threading.Lock()

    def attach(self) -> None:
        self.programs.attach("survey_sleepers")
        # A shared machine's speed drifts, so the timings that are subtracted come close together.
        untraced = time_null_syscall()
        self.programs.attach(*self._tracepoints)
        self._window.open()
        with self._tasks.tracing_self():
            as_target = time_null_syscall()
            self._context["vdso_clock"] = self._clock_stays_in_user_space()
        as_bystander = time_null_syscall()
        self._window.leave_out(tracer_ns=self._self_test()[1])
        self.cost = EventCost(
            target_ns=max(0.0, as_target.typical_ns - untraced.typical_ns),
            bystander_ns=max(0.0, as_bystander.typical_ns - untraced.typical_ns),
        )

    def pause(self) -> None:
        with self._surveying:
            if self._window.is_open:
                self._window.close()
                self.programs.iterate("survey_sleepers")
        self.programs.detach(*reversed(self._tracepoints))

    def resume(self) -> None:
        self.programs.attach(*self._tracepoints)
        if not self._window.is_open:
            self._window.open()

    def end_interval(self) -> None:
        with self._surveying:
            if self._window.is_open:
                self.programs.iterate("survey_sleepers")

    def collect(self, harvest: Harvest, interval: Interval) -> None:
        for timing in harvest.timings:
            _add_timing(interval.tally(timing.process, "syscalls"), timing)
        for count in harvest.counts:
            _add_count(interval.tally(count.process, "syscalls"), count)
        for sample in harvest.samples:
            stack = (*sample.frames, f"[{syscall_name(sample.label)}]")
            interval.tally(sample.process, "syscalls").stacks[stack] += sample.weight_ns

        for process in interval.processes.values():
            if tally := process.tallies.get("syscalls"):
                sum_calls(tally, self._null.typical_ns)

    def _self_test(self) -> tuple[int, int]:
        """How many of our own syscalls were traced, and how long the shortest seemed."""
        return SELF_TEST.unpack(self.programs.bpf.map("self_test").get(U32.pack(0)) or b"")

    def _clock_stays_in_user_space(self) -> bool:
        """A clock source's name does not say: `xen` and `kvm-clock` need a stable TSC as well."""
        before = self._self_test()[0]
        for _ in range(CLOCK_TEST_READS):
            time.time_ns()
        return self._self_test()[0] - before < CLOCK_TEST_READS


def context_of(null: NullSyscall) -> Json:
    return {"null_ns": null.typical_ns, "null_low_ns": null.low_ns, "null_high_ns": null.high_ns}


def add_errors(tally: Tally, name: str, errno: int, count: int) -> None:
    if name not in SIGNAL_RETURNS:
        errors = {"errors": count, f"errno.{errno_name(errno)}": count}
        tally.tables["calls"][name].counters.update(errors)


def _name(row: int) -> str:
    return OTHER_ROWS if row == ROW_OTHER else syscall_name(row % (1 << ERRNO_SHIFT))


def _add_calls(tally: Tally, row: int, count: int) -> Tally:
    name, errno = _name(row), row >> ERRNO_SHIFT
    call = tally.tables["calls"][name]
    call.counters["count"] += count
    if errno and row != ROW_OTHER:
        add_errors(tally, name, errno, count)
    return call


def _add_timing(tally: Tally, timing: Timing) -> None:
    count = timing.histogram.count
    call = _add_calls(tally, timing.row, count)
    call.counters["cpu_ns"] += timing.total_ns - timing.waited_ns
    call.histograms["latency"].merge(timing.histogram)
    tally.histograms["latency"].merge(timing.histogram)
    if timing.series == SERIES_SMALL_CALLS and _name(timing.row) in TRANSFERS:
        call.counters["small"] += count


def _add_count(tally: Tally, count: Count) -> None:
    if count.series == SERIES_UNTIMED:
        _add_calls(tally, count.row, count.events)
    elif count.series == SERIES_TLB_FLUSHES:
        tally.counters["tlb_flushes"] += count.events
    elif count.series in SERIES_OF_TIME:
        call = tally.tables["calls"][_name(count.row)]
        call.counters[SERIES_OF_TIME[count.series]] += count.amount
    elif count.row < len(SECCOMP_MODES) and tally.facts.get("seccomp", "off") == "off":
        tally.facts["seccomp"] = SECCOMP_MODES[count.row]


def sum_calls(tally: Tally, null_ns: float) -> None:
    for call in tally.tables["calls"].values():
        counters = call.counters
        work_ns = max(0, counters["cpu_ns"] - counters.pop("faulting_ns", 0))
        counters["cost_ns"] = work_ns + round(counters["count"] * null_ns)
        for name in SUMMED:
            tally.counters[name] += counters[name]
    tally.limit_rows("calls", ROWS_PER_INTERVAL)
