"""The name and meaning of each metric, and where in a report's JSON its figure comes from.

No label takes its values from the traced processes, so no workload can add a series.
"""

from __future__ import annotations

from typing import NamedTuple

from mitrace.model.faults import CAUSES
from mitrace.units import US


class Metric(NamedTuple):
    name: str  # without `mitrace_` and `_total`
    figure: str  # a path in a process's JSON; one that ends in `_ns` is exported in seconds
    help: str
    histogram: str = "latency"  # for a histogram, its name in the probe's tally


COUNTERS = (
    Metric("target_cpu_seconds", "cpu_ns", "CPU time that the target used."),
    Metric("target_cpu_wait_seconds", "waiting_ns", "Time that the target waited for a CPU."),
    Metric("major_faults", "faults.major", "Page faults that the kernel counts as major."),
    Metric("thp_collapses", "thp.collapses", "Collapses of the target's memory into huge pages."),
    Metric("syscalls", "syscalls.count", "System calls that returned."),
    Metric("tcp_listen_drops", "tcp.listen_drops", "Connections that a full queue turned away."),
    Metric("tcp_retransmitted_segments", "tcp.retransmits", "Segments sent again."),
    Metric("tcp_timeouts", "tcp.timeouts", "Retransmission timeouts."),
)

# `figure` is the histogram's sum.
HISTOGRAMS = (
    Metric("fault_duration_seconds", "faults.total_ns", "How long page faults took."),
    Metric(
        "compaction_duration_seconds",
        "thp.compaction_ns",
        "How long compaction stalls took.",
        "compaction",
    ),
    Metric("syscall_duration_seconds", "syscalls.total_ns", "How long system calls took."),
    Metric("tcp_recovery_duration_seconds", "tcp.recovery_ns", "How long loss recoveries took."),
)
# From 1 µs to 10 s.
BOUNDS_NS = [round(step * US * 10**decade) for decade in range(8) for step in (1, 2.5, 5)][:-2]

# By probe and cause. Time spent preempted is in a fault's length, but is not lost to the fault.
LOST = {
    **{("faults", it): f"faults.causes_ns.{it}" for it in CAUSES if it != "preempted"},
    ("thp", "compaction"): "thp.compaction_ns",
    ("thp", "reclaim"): "thp.reclaim_ns",
    ("thp", "khugepaged"): "thp.khugepaged_wait_ns",
    ("syscalls", "entry_exit"): "syscalls.entry_exit_ns",
    ("tcp", "recovery"): "tcp.recovery_ns",
}
# In the JSON these figures include time spent preempted. The tally's counters leave it out.
WITHOUT_PREEMPTION = {"thp.compaction_ns": "compaction.ns", "thp.reclaim_ns": "reclaim.ns"}

# These are 0 from the start, so that their first rise is a change and not a new series.
VERDICTS = {
    "faults": (
        *(f"faults.{it}" for it in ("storm", "slow", "io", "reclaim", "lock", "cow", "numa")),
        "thp.compaction",
    ),
    "thp": ("thp.compaction", "thp.khugepaged"),
    "syscalls": ("syscalls.overhead", "syscalls.clocksource"),
    "tcp": ("tcp.loss", "tcp.no-sack", "tcp.listen-overflow"),
}
VERDICTS_OF_ANY_PROBE = ("cpu.waiting", "no-data")
DROPPED = ("events", "stacks", "threads", "connections")

# Those that a patch or a setting changes, and that then hold still.
HOST_FACTS = (
    "kernel",
    "arch",
    "cpu_model",
    "microcode",
    "hypervisor",
    "pti",
    "pcid",
    "invpcid",
    "clocksource",
    "thp_enabled",
    "thp_defrag",
    "tcp_sack",
)
