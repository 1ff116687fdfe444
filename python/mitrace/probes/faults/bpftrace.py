"""Page faults, as tools/faultlat.bt sees them."""

from __future__ import annotations

from mitrace.host import thp
from mitrace.model.capture import Header
from mitrace.model.tally import Tally
from mitrace.probes.faults.perf_events import time_own_fault_ns
from mitrace.probes.faults.tally import CAUSES, OFF_CPU, WAITS, Cause, Faults
from mitrace.trace.bpftrace.reader import TAILS, Maps, Reader, add_stacks, under
from mitrace.trace.bpftrace.script import Spec

# By the script's word for each.
CAUSE_OF: dict[str, Cause] = {"plain": "unknown", **{cause: cause for cause in CAUSES}}


class FaultsReader(Reader):
    specs = (
        Spec("faultlat.bt", ("count", "total_ns", "major", "thread_ns"), ("max_ns", "stack_ns")),
    )
    unavailable = (
        *under("faults", f"unfinished memory {TAILS}"),
        *under("faults.causes_ns", "lock numa cow file anon"),
        *under("faults.threads.*", f"count max_ns {TAILS}"),
    )
    note = (
        "bpftrace gives each fault one cause, counts lock waits as other sleep, and cannot tell "
        "kinds of fault, memory or percentiles."
    )

    def __init__(self, header: Header) -> None:
        super().__init__(header)
        header.context["thp"] = thp.context()
        self._untraced_ns = time_own_fault_ns()

    def calibrate(self) -> None:
        self._added_ns = max(0, time_own_fault_ns() - self._untraced_ns)

    def add(self, maps: Maps, tally: Tally) -> None:
        faults = Faults(tally)
        faults.count = maps.total("count")
        faults.major = min(faults.count, maps.total("major"))
        faults.overhead_ns = round(faults.count * self._added_ns)
        for why, ns in maps("total_ns"):
            faults.cause_ns[CAUSE_OF[why]] += ns
            faults.total_ns += ns
            faults.off_cpu_ns += ns * (why in OFF_CPU)
            faults.cost_ns += ns * (why != "preempted")
        for why, ns in maps("max_ns"):
            faults.latency.raise_max(ns)
            if why in WAITS:
                faults.waits[CAUSE_OF[why]].raise_max(ns)
        for tid, ns in maps("thread_ns"):
            faults.threads[tid].total_ns = faults.threads[tid].cost_ns = ns
        add_stacks(maps, "total_ns", tally, lambda why: CAUSES[CAUSE_OF[why]])


READER = FaultsReader
