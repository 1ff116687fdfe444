"""What to try for each cause of slow faults, the mildest step first."""

from __future__ import annotations

from mitrace.analysis.causes import remedies
from mitrace.analysis.subject import Subject
from mitrace.model.remedy import Command, Remedy
from mitrace.probes.faults import allocators, huge_page_advice
from mitrace.probes.faults.tally import SHARED_MEMORY, Cause, Faults

REMEDIES: dict[Cause, list[Remedy]] = {
    "reclaim": [
        Remedy(
            "The host is short of free memory. Move work off it, or have background reclaim start "
            "1% of memory above the minimum in place of 0.1%.",
            Command("sysctl vm.watermark_scale_factor=100"),
            "Up to 2% of memory is kept free. The undo sets the kernel's default.",
            Command("sysctl vm.watermark_scale_factor=10"),
        )
    ],
    "lock": [
        Remedy(
            "Find who holds the lock: a thread that calls mmap, munmap, mprotect or fork, or a "
            "monitor that reads /proc/PID/smaps. Poll less often, or have the allocator keep its "
            "memory (`MALLOC_TRIM_THRESHOLD_`, `MALLOC_MMAP_THRESHOLD_`).",
            price=allocators.PRICE,
        )
    ],
    "io": [
        Remedy(
            "Keep that memory resident: give the process more, lower vm.swappiness if it is swap, "
            "or put the file on a faster or quieter disk.",
            price="Less memory for others.",
        )
    ],
    "sleep": [
        Remedy(
            "Something else serves these faults, such as a userfaultfd handler (live migration, a "
            "lazy restore), a network or FUSE file system, or compaction or NUMA balancing that is "
            "moving the page: look at that first. Touching the memory up front can avoid the "
            "stalls.",
            price="A slower start.",
        )
    ],
    "cow": [
        Remedy(
            "Fork less often or when writes are few (for Redis, save on a replica), and start "
            "helpers with posix_spawn.",
            price="Older snapshots.",
        )
    ],
    "numa": [
        Remedy(
            "Switch balancing off for the host.",
            Command("sysctl kernel.numa_balancing=0"),
            "Memory no longer follows its threads.",
            Command("sysctl kernel.numa_balancing=1"),
        ),
        Remedy(
            "Keep it on one node, by starting it under this.",
            Command("numactl --cpunodebind=0 --membind=0"),
            "The OOM killer comes when that node is full, however much the others have free.",
            purpose="or",
        ),
    ],
    "file": [
        Remedy(
            "Keep files mapped and processes alive rather than mapping or starting them anew, or "
            "map with MAP_POPULATE.",
            price="More memory in page tables.",
        )
    ],
    "huge_page": [
        Remedy(
            "That is still quicker than faulting in small pages, so leave huge ones on, unless it "
            "uses only a little of each. If this memory is freed and taken again, reuse it.",
            price=allocators.PRICE,
        )
    ],
    "compaction": [
        Remedy(
            "The file system wants large blocks for this file's cache, so THP's settings will not "
            "help. Read less far ahead, with `blockdev --setra`.",
            price="More reads.",
        )
    ],
}
SHARED = Remedy(
    "Each process faults once on each page of shared memory that it uses. Keep workers alive for "
    "longer, or put that memory on huge pages (for Postgres, `huge_pages = on`).",
    price="Those are set aside for it alone.",
)
# For the causes that lie outside what mitrace sees.
MAP_IT_OTHERWISE = Remedy(
    "Map that file once and keep it, or map it read-only or shared. If a fork's children write to "
    "it, fork less often.",
    price="Writes to a shared mapping reach the file.",
)
DEEPER = {"reclaim": "drsnoop", "lock": "offcputime", "io": "biolatency", "sleep": "offcputime"}


def advise(subject: Subject, cause: Cause, probe: str = "faults") -> list[Remedy]:
    if cause == "compaction" and not compacts_for_files(subject):
        for_thp = huge_page_advice.faults_stall_for_thp(subject)
        return huge_page_advice.compaction(subject, probe, for_thp=for_thp)
    deeper = [remedies.deeper(subject, DEEPER[cause])] if cause in DEEPER else []
    return [*_steps(subject, cause), *deeper, remedies.confirm(subject, probe)]


def is_shared_memory(subject: Subject) -> bool:
    """The kernel keeps it in a file, though no program thinks of it as one."""
    heaviest = (name for name, _ in subject.view(Faults).memory.ranked())
    return next(heaviest, "").startswith((SHARED_MEMORY, "/dev/shm/", "/memfd:"))


def is_mapped_file(subject: Subject) -> bool:
    heaviest = (name for name, _ in subject.view(Faults).memory.ranked())
    return next(heaviest, "").startswith(("/", "a file")) and not is_shared_memory(subject)


def compacts_for_files(subject: Subject) -> bool:
    faults = subject.view(Faults)
    # Any fault on anonymous memory that compacts is of the kind `huge_page`.
    all_seen = subject.traced_share(Faults.name) == 1
    if all_seen and faults.of_kind["file"] and not faults.of_kind["huge_page"]:
        return bool(faults.cause_ns["compaction"]) and not is_shared_memory(subject)
    return 2 * faults.compaction_for_files_ns > faults.cause_ns["compaction"]


def _steps(subject: Subject, cause: Cause) -> list[Remedy]:
    if cause == "compaction":
        return [*REMEDIES[cause], huge_page_advice.compact_ahead(subject)]
    if cause == "anon":
        return allocators.reuse_memory(subject)
    if cause == "file" and is_shared_memory(subject):
        return [SHARED]
    if cause == "cgroup_reclaim":
        return _raise_limit(subject)
    if cause == "unknown":
        return [
            Remedy("The stacks show which code faults.", remedies.flame_graph(subject, "faults"))
        ]
    return REMEDIES[cause]


def _raise_limit(subject: Subject) -> list[Remedy]:
    why = "Its cgroup is at its memory limit."
    if (file := subject.usage.memory_limit_file) and (limit := subject.usage.memory_limit):
        first, *rest = remedies.raise_memory_limit(file, limit)
        return [first._replace(text=f"{why} {first.text}"), *rest]
    is_v1 = subject.context(Faults.name, {"cgroup_version": int}).get("cgroup_version") == 1
    files = "memory.limit_in_bytes" if is_v1 else "memory.high or memory.max"
    setting = "MemoryLimit=" if is_v1 else "MemoryMax="
    text = f"{why} Raise {files} (systemd's {setting}, a container's limit), or shrink its caches."
    return [Remedy(text, price=remedies.NEIGHBOURS_PAY)]
