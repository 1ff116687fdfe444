"""The Python side of bpf/probes/cpu."""

from __future__ import annotations

from mitrace import _native
from mitrace.host.files import c_string, online_cpus
from mitrace.model.capture import NOBODY, Header, Interval, Usage
from mitrace.model.stacks import Stack
from mitrace.model.tally import OTHER_ROWS
from mitrace.probes.cpu import landmarks
from mitrace.probes.cpu.tally import RUNNING, Cpu
from mitrace.trace import kernel_frames
from mitrace.trace.clues import Tick
from mitrace.trace.declarations import declarations
from mitrace.trace.perf_events import PerfEvents
from mitrace.trace.readings import ROW_OTHER, Readings, Sample, Sum
from mitrace.trace.tasks import U32, Tasks
from mitrace.trace.tracer import Tracer
from mitrace.units import SECOND

C = declarations("cpu")
CPU_CLOCK = 0  # PERF_COUNT_SW_CPU_CLOCK, a timer that needs no hardware counter
# Ticks a second on each CPU. A small host needs many to find a share within a few points in
# seconds. Odd rates keep out of step with the target's timers.
MOST_HZ, LEAST_HZ = 499, 99
TICKS_ON_ALL_CPUS = 2000
NEIGHBOURS_PER_INTERVAL = 8


class CpuTracer(Tracer):
    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        rate_hz = max(LEAST_HZ, min(MOST_HZ, TICKS_ON_ALL_CPUS // len(online_cpus()) | 1))
        self._period_ns = SECOND // rate_hz
        header.context[Cpu.name] = {
            "rate_hz": rate_hz,
            "interrupts_apart": kernel.has_field("rq", "prev_irq_time"),
        }
        kernel_frames.note_if_hidden(header)
        self._clues = tasks.clues
        constants = {"period_ns": self._period_ns, "dates_samples": bool(tasks.clues.readers)}
        self.programs = tasks.load(Cpu.name, constants)
        self._kernel_frames = tasks.kernel_frames
        self._neighbours = tasks.bpf.map("neighbours")
        on_tick = self.programs.bpf.program_fd("on_tick")
        self._timers = PerfEvents(tasks, {CPU_CLOCK: on_tick}, self._period_ns)

    def attach(self) -> None:
        super().attach()
        self._timers.open_on_cpus()

    def detach(self) -> None:
        self._timers.close()
        super().detach()

    def collect(self, readings: Readings, interval: Interval) -> None:
        self._timers.follow_target()
        self._clues.ticks = ticks = []
        for sample in readings.samples:
            stack = (*sample.frames, *self._kernel_frames.of_running(sample.kernel_stack))
            self._add_sample(interval.view(sample.process, Cpu), sample, (*stack, RUNNING))
            if sample.label:
                ticks.append(_tick(sample, stack, interval.view(sample.process, Usage)))
        for total in readings.sums:
            if total.series == C["CPU_SAMPLES"]:
                cpu = interval.view(total.process, Cpu)
                cpu.count += total.events
                cpu.overhead_ns += total.amount
            elif total.series == C["CPU_INTERRUPTED"]:
                name = self._irq_name(total.row)
                interval.view(total.process, Cpu).interrupts[name].cost_ns += total.amount
            else:
                self._add_neighbour(interval.view(total.process, Usage), total)
        for key, process in interval.processes.items():
            usage = process.view(Usage)
            usage.neighbours.limit(NEIGHBOURS_PER_INTERVAL)
            if usage.waiting_ns:
                interval.view(key, Cpu).cost_ns = usage.waiting_ns

    def _add_sample(self, cpu: Cpu, sample: Sample, stack: Stack) -> None:
        cpu.stacks[stack] += sample.weight_ns
        cpu.sampled_ns += sample.weight_ns
        if softirq := landmarks.softirq(stack):
            if softirq.is_own:
                cpu.own_softirqs_ns += sample.weight_ns
            else:
                cpu.interrupts[softirq.name].cost_ns += sample.weight_ns
        elif landmarks.runs_seccomp(stack):
            cpu.seccomp_ns += sample.weight_ns
        elif landmarks.maps_memory(stack):
            cpu.mapping_ns += sample.weight_ns
        elif landmarks.collects_garbage(stack):
            cpu.gc_ns += sample.weight_ns

    def _irq_name(self, number: int) -> str:
        name = number != ROW_OTHER and self.programs.bpf.map("irq_names").get(U32.pack(number))
        return f"IRQ {number} ({c_string(name)})" if name else "interrupts"

    def _add_neighbour(self, usage: Usage, queued: Sum) -> None:
        if queued.row in (0, ROW_OTHER):
            usage.neighbours[OTHER_ROWS if queued.row else NOBODY].cost_ns += queued.amount
            return
        name = self._neighbours.get(U32.pack(queued.row))
        neighbour = usage.neighbours[c_string(name) if name else OTHER_ROWS]
        if queued.amount > neighbour.cost_ns:
            neighbour.pid = queued.row
        neighbour.cost_ns += queued.amount


TRACER = CpuTracer


def _tick(sample: Sample, stack: Stack, usage: Usage) -> Tick:
    time, tid = divmod(sample.label, 1 << C["TID_BITS"])
    thread = usage.by_thread.get(str(tid))
    activity = landmarks.activity(stack, thread.comm or "" if thread else "")
    return Tick(time << C["TIME_SHIFT"], sample.process, tid, sample.weight_ns, activity, stack)
