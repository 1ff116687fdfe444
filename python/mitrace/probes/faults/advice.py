"""What to try for each cause of slow faults, the mildest step first."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts.common import confirm, deeper
from mitrace.probes.faults import huge_page_advice
from mitrace.probes.faults.tally import Cause

ADVICE: dict[Cause, str] = {
    "cgroup_reclaim": (
        "Its cgroup is at its memory limit: raise memory.high or memory.max (systemd's MemoryMax=, "
        "a container's limit), or shrink its caches. Price: less memory for its neighbours. "
        "Undo: write the old limit back."
    ),
    "reclaim": (
        "The host is short of free memory: move work off it, or start background reclaim sooner "
        "with `sysctl vm.watermark_scale_factor=100`. Price: about 1% of memory stays unused. "
        "Undo: set the old value, by default 10."
    ),
    "lock": (
        "Find who holds the lock: a thread that calls mmap, munmap, mprotect or fork, or a monitor "
        "that reads /proc/PID/smaps. Poll less often, or have the allocator keep its memory "
        "(MALLOC_TRIM_THRESHOLD_, MALLOC_MMAP_THRESHOLD_). Price: a larger resident set. "
        "Undo: unset them."
    ),
    "io": (
        "Keep that memory resident: give the process more, lower vm.swappiness if it is swap, or "
        "put the file on a faster or quieter disk. Price: less memory for others. "
        "Undo: restore the old setting."
    ),
    "sleep": (
        "Something else serves these faults, such as a userfaultfd handler (live migration, a "
        "lazy restore) or a network or FUSE file system: look at that first. Touching the memory "
        "up front avoids the stalls. Price: a slower start."
    ),
    "cow": (
        "Fork less often or when writes are few (for Redis, save on a replica), and start helpers "
        "with posix_spawn. Price: older snapshots. Undo: restore the schedule."
    ),
    "numa": (
        "Bind it to one node (`numactl --cpunodebind=0 --membind=0`), or switch balancing off for "
        "the host with `sysctl kernel.numa_balancing=0`. Price: memory no longer follows its "
        "threads. Undo: set it to 1."
    ),
    "anon": (
        "Reuse memory rather than returning it: for glibc, start it with "
        "MALLOC_TRIM_THRESHOLD_=268435456 and MALLOC_MMAP_THRESHOLD_=33554432, or ask for huge "
        "pages with MADV_HUGEPAGE. Price: a larger resident set. Undo: remove the setting."
    ),
    "file": (
        "Keep files mapped and processes alive rather than mapping or starting them anew, or map "
        "with MAP_POPULATE. Price: more memory in page tables. Undo: revert the change."
    ),
    "huge_page": (
        "Leave huge pages on. If this memory is freed and taken again, reuse it. "
        "Price: a larger resident set."
    ),
    "unknown": "The stacks show which code faults: `mitrace faults {selector} --format svg`.",
}
# For the causes that lie outside what mitrace sees.
DEEPER = {"reclaim": "drsnoop", "lock": "offcputime", "io": "biolatency", "sleep": "offcputime"}


def advise(subject: Subject, cause: Cause, probe: str = "faults") -> str:
    if cause == "compaction":
        for_thp = huge_page_advice.faults_stall_for_thp(subject)
        return huge_page_advice.compaction(subject, probe, for_thp=for_thp)
    next_tool = f" To go deeper: {deeper(subject, DEEPER[cause])}." if cause in DEEPER else ""
    return f"{ADVICE[cause].format(selector=subject.selector)}{next_tool} {confirm(subject, probe)}"
