"""The causes among which the time in page faults is divided."""

# In the order of `enum cause` in bpf/fault_kind.h, each with the words that reports use for it.
WAITS = {
    "preempted": "preempted",
    "compaction": "compaction",
    "cgroup_reclaim": "cgroup reclaim",
    "reclaim": "direct reclaim",
    "lock": "lock wait",
    "io": "disk or swap",
    "sleep": "other sleep",
}
KINDS = {
    "huge_page": "huge page",
    "numa": "NUMA hinting",
    "cow": "copy-on-write",
    "file": "file mapping",
    "anon": "new memory",
    "unknown": "unknown",
}
CAUSES = WAITS | KINDS
