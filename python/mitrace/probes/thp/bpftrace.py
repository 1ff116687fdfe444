"""Huge pages, as tools/compactstall.bt and tools/khugepaged.bt see them."""

from __future__ import annotations

from mitrace.host import thp as settings
from mitrace.model.capture import Header
from mitrace.model.tally import Tally
from mitrace.probes.faults.tally import CAUSES, Faults
from mitrace.probes.thp.tally import Thp
from mitrace.trace.bpftrace.reader import TAILS, Maps, Reader, add_stacks, under
from mitrace.trace.bpftrace.script import Spec


class ThpReader(Reader):
    specs = (
        Spec("compactstall.bt", ("stalls", "total_ns", "thread_ns"), ("max_ns", "stack_ns")),
        Spec("khugepaged.bt", ("scans", "collapses", "cpu_ns")),
    )
    unavailable = (
        *under("thp", f"compaction_successes orders.*.successes preempted_ns {TAILS}"),
        *under("thp", "reclaim_stalls reclaim_ns khugepaged_waits khugepaged_wait_ns"),
        *under("thp", "in_fault_ns huge_faults fallbacks enabled"),
        *under("system.thp", "khugepaged_ns kcompactd_ns"),
    )
    note = (
        "Of huge pages, bpftrace sees compaction stalls and khugepaged's work, but no waits for it."
    )

    def __init__(self, header: Header) -> None:
        super().__init__(header)
        header.context["thp"] = settings.context()
        self._huge_order = str(settings.huge_page_order())

    def add(self, maps: Maps, tally: Tally) -> None:
        thp, stalled_ns = Thp(tally), maps.total("total_ns")
        thp.count = thp.stalls["compaction"] = maps.total("stalls")
        for order, n in maps("stalls"):
            thp.orders[order].count = n
        thp.stall_ns["compaction"] = stalled_ns
        thp.khugepaged_cpu_ns = maps.total("cpu_ns")
        thp.scans = maps.total("scans")
        thp.collapses = maps.total("collapses")
        if thp.orders.get(self._huge_order):
            thp.for_thp_ns["compaction"] = stalled_ns
        for _, ns in maps("max_ns"):
            thp.latency.raise_max(ns)
            thp.times["compaction"].raise_max(ns)
        for tid, ns in maps("thread_ns"):
            thp.threads[tid].stall_ns["compaction"] = thp.threads[tid].cost_ns = ns
        # Nearly all stalls are inside faults, and their time must not count twice.
        if Faults.name not in self.header.probes:
            thp.cost_ns = stalled_ns
            add_stacks(maps, "total_ns", tally, lambda _: CAUSES["compaction"])


READER = ThpReader
