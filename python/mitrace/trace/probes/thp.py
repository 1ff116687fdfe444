"""Transparent huge pages: the Python side of bpf/thp.bpf.c.

A stall is `compaction`, `reclaim` or `khugepaged` (a wait for it). A process's tally:
- for each, histogram `STALL` and counters `STALL.count`, `STALL.ns` (without time preempted, as is
  the histogram), `STALL.preempted_ns`, `STALL.thp_ns` (the part spent for a huge page) and
  `STALL.in_fault_ns`
- counter `count` and histogram `latency`, for all stalls; counter `in_fault_ns`, their time inside
  page faults, which `cost_ns` and the stacks leave to the faults probe when that runs too
- counters `huge_faults`, `fallbacks`, `scans`, `collapses` and `khugepaged_cpu_ns`
- tables `orders` (`count`, `got_page`) and `threads` (`STALL.ns`); fact `enabled`

The system's tally has the counters `khugepaged_cpu_ns` and `kcompactd_cpu_ns`.
"""

from __future__ import annotations

from mitrace import _native
from mitrace.host import thp
from mitrace.model.capture import USAGE, Header, Interval, ProcessKey
from mitrace.model.faults import CAUSES
from mitrace.model.tally import OTHER_ROWS, Tally
from mitrace.trace.harvest import ROW_OTHER, Count, Harvest, Timing
from mitrace.trace.probes.base import Probe
from mitrace.trace.programs import Programs
from mitrace.trace.tasks import Tasks

# As in bpf/thp.h.
STALLS = ("compaction", "reclaim", "khugepaged")
FOR_THP, IN_FAULT = 4, 8
SERIES = ("orders", "huge_faults", "fallbacks", "scans", "collapses", "khugepaged", "kcompactd")

ROWS_PER_INTERVAL = 64
INTERVALS_PER_SWITCH_READ = 10

COMPACTION_PROGRAMS = ["on_try", "on_zone_begins", "on_zone_ends", "on_zone_deferred"]
COMPACTION_FIGURES = ["compaction_stalls", "compaction_successes", "compaction_ns", "orders"]
KHUGEPAGED_PROGRAMS = ["on_scan", "on_file_scan", "on_collapse"]
KHUGEPAGED_FIGURES = ["scans", "collapses", "khugepaged_ns"]


class ThpProbe(Probe):
    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        self._tasks = tasks
        self._header = header
        self._switches: dict[ProcessKey, bool | None] = {}
        header.context["thp"] = thp.context()
        constants = {
            "huge_page_order": thp.huge_page_order(),
            "scan_succeeded": kernel.enum_values("scan_result").get("SCAN_SUCCEED", 0),
            # The change to compact_stall left no mark of its own, but came in with this one.
            "every_try_stalls": not kernel.has_tracepoint("mm_migrate_pages_start"),
        }
        skip = _unsupported_programs(kernel, header)
        self.programs = Programs(
            _native.Object("thp", constants=constants, skip=skip, share=tasks.bpf)
        )

    def collect(self, harvest: Harvest, interval: Interval) -> None:
        left_to_faults = IN_FAULT if "faults" in self._header.probes else 0
        for timing in harvest.timings:
            tally = interval.tally(timing.process, "thp")
            _add_stalls(tally, timing)
            if not timing.series & left_to_faults:
                tally.counters["cost_ns"] += timing.total_ns
        for sample in harvest.samples:
            if not sample.label & left_to_faults:
                stack = (*sample.frames, f"[{CAUSES[STALLS[sample.label % FOR_THP]]}]")
                interval.tally(sample.process, "thp").stacks[stack] += sample.weight_ns
        for count in harvest.counts:
            _add_count(interval, count)
        for key in {timing.process for timing in harvest.timings}:
            interval.tally(key, "thp").limit_rows("threads", ROWS_PER_INTERVAL)
        self._add_switches(interval)

    def _add_switches(self, interval: Interval) -> None:
        """Each interval can be saved alone, so each has the switch of every process that ran."""
        if self._tasks.epoch % INTERVALS_PER_SWITCH_READ == 0:
            self._switches.clear()
        for key, process in interval.processes.items():
            if key not in self._switches:
                self._switches[key] = thp.process_switch(key.pid)
            elif not process.tallies[USAGE].counters["cpu_ns"]:
                continue
            if self._switches[key] is not None:
                process.tallies["thp"].facts["enabled"] = self._switches[key]


def _unsupported_programs(kernel: _native.KernelTypes, header: Header) -> list[str]:
    """Also notes in `header` the figures that go with them."""

    def lacks(figures: list[str], why: str) -> None:
        header.unavailable.update({f"thp.{figure}": why for figure in figures})

    skip = [] if kernel.has_tracepoint("mm_khugepaged_scan_file") else ["on_file_scan"]
    if not kernel.has_tracepoint("mm_compaction_begin"):
        skip += COMPACTION_PROGRAMS
        lacks(COMPACTION_FIGURES, "This kernel was built without compaction.")
    if not kernel.has_tracepoint("mm_collapse_huge_page"):
        skip += KHUGEPAGED_PROGRAMS
        lacks(KHUGEPAGED_FIGURES, "This kernel was built without transparent huge pages.")
    elif not kernel.has_field("mm_struct", "owner"):
        skip += KHUGEPAGED_PROGRAMS
        lacks(KHUGEPAGED_FIGURES, "Without memory cgroups, khugepaged's work names no process.")
    return skip


def _row(number: int) -> str:
    return OTHER_ROWS if number == ROW_OTHER else str(number)


def _add_stalls(tally: Tally, timing: Timing) -> None:
    stall, counters = STALLS[timing.series % FOR_THP], tally.counters
    counters["count"] += timing.histogram.count
    counters[f"{stall}.count"] += timing.histogram.count
    counters[f"{stall}.ns"] += timing.total_ns
    counters[f"{stall}.preempted_ns"] += timing.waited_ns
    if timing.series & FOR_THP:
        counters[f"{stall}.thp_ns"] += timing.total_ns
    if timing.series & IN_FAULT:
        counters["in_fault_ns"] += timing.total_ns
        counters[f"{stall}.in_fault_ns"] += timing.total_ns
    for name in ("latency", stall):
        tally.histograms[name].merge(timing.histogram)
    thread = tally.tables["threads"][_row(timing.row)]
    thread.counters.update({f"{stall}.ns": timing.total_ns, "cost_ns": timing.total_ns})


def _add_count(interval: Interval, count: Count) -> None:
    name = SERIES[count.series]
    if name in ("khugepaged", "kcompactd"):
        interval.system["thp"].counters[f"{name}_cpu_ns"] += count.amount
        return
    tally = interval.tally(count.process, "thp")
    if name == "orders":
        order = tally.tables["orders"][_row(count.row)]
        order.counters.update(count=count.events, got_page=count.amount)
    else:
        tally.counters[name] += count.events
        tally.counters["khugepaged_cpu_ns"] += count.amount
