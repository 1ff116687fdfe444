"""The kernel's own counters of trouble, for a cgroup of either version or a network namespace."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mitrace.host.files import read_fields, read_int, read_text
from mitrace.host.processes import is_stuck_in_exec
from mitrace.units import US

TCP_COUNTERS = {
    "OutSegs": "sent",
    "RetransSegs": "retransmits",
    "InSegs": "received",
    "TCPOFOQueue": "out_of_order",
    "ListenOverflows": "listen_overflows",
}
CONNTRACK = "/proc/sys/net/netfilter/nf_conntrack"
MEMORY_LIMITS = ("memory.high", "memory.max", "memory.limit_in_bytes")
UNLIMITED_BYTES = 1 << 62  # version 1 has no word for it

Limit = tuple[str, int]  # its file, and its bytes


class Quota(NamedTuple):
    cgroup: str
    version: int
    quota_us: int  # of CPU time in each period
    period_us: int


def quota(cgroup: Path) -> Quota | None:
    if limit := read_text(cgroup / "cpu.max"):
        allowed, period = limit.split()
        return None if allowed == "max" else Quota(str(cgroup), 2, int(allowed), int(period))
    quota_us = read_int(cgroup / "cpu.cfs_quota_us") or -1
    period_us = read_int(cgroup / "cpu.cfs_period_us")
    return Quota(str(cgroup), 1, quota_us, period_us) if quota_us > 0 and period_us else None


def memory_high(cgroups: Iterable[Path]) -> Limit | None:
    return _lowest(it / "memory.high" for it in cgroups)


def any_memory_limit(cgroups: Iterable[Path]) -> Limit | None:
    return _lowest(it / name for it in cgroups for name in MEMORY_LIMITS)


def memory_limit(cgroups: Iterable[Path]) -> Limit | None:
    """The lowest of any kind. None also if version 1 would refuse to raise it alone."""
    limit = any_memory_limit(cgroups)
    with_swap = limit and _lowest([Path(limit[0]).with_name("memory.memsw.limit_in_bytes")])
    return None if with_swap else limit


def _lowest(files: Iterable[Path]) -> Limit | None:
    limits = ((str(file), read_int(file)) for file in files)
    finite = ((file, n) for file, n in limits if n and n < UNLIMITED_BYTES)
    return min(finite, key=lambda it: it[1], default=None)


def throttled_ns(cgroup: Path) -> int:
    """Summed over CPUs, however many threads waited on each."""
    stat = read_fields(cgroup / "cpu.stat", " ")
    return int(stat.get("throttled_time", 0)) + int(stat.get("throttled_usec", 0)) * US


def of_cgroup(cgroup: Path) -> Counter[str]:
    """By the names of `CgroupCounts`."""
    events = read_fields(cgroup / "memory.events", " ") or read_fields(
        cgroup / "memory.oom_control", " "
    )
    counts = Counter(oom_kills=int(events.get("oom_kill", 0)))
    for resource in ("memory", "io"):
        if some := read_fields(cgroup / f"{resource}.pressure", " ").get("some"):
            counts[f"{resource}_stall_ns"] = int(some.rpartition("=")[2]) * US
    return counts


def collapses() -> int:
    return read_int("/sys/kernel/mm/transparent_hugepage/khugepaged/pages_collapsed") or 0


def of_network(pid: int) -> Counter[str]:
    """Those of its namespace, by the names of `NamespaceCounts`. Empty if it has gone."""
    counts: Counter[str] = Counter()
    for file in ("snmp", "netstat"):
        lines = (read_text(f"/proc/{pid}/net/{file}") or "").splitlines()
        tcp = [line.split() for line in lines if line.startswith("Tcp")]
        for name, value in zip(*tcp):
            if name in TCP_COUNTERS:
                counts[TCP_COUNTERS[name]] = int(value)
    return counts


def of_conntrack(pid: int) -> Counter[str]:
    """The packets that its namespace dropped for want of room. Not every kernel has the file."""
    lines = (read_text(f"/proc/{pid}/net/stat/nf_conntrack") or "").splitlines()
    counts: Counter[str] = Counter()
    for name, *by_cpu in zip(*map(str.split, lines)):
        if name in ("drop", "insert_failed"):
            counts[name] = sum(int(it, 16) for it in by_cpu)
    # A packet that loses a race for its entry counts as both.
    return Counter(count=counts["drop"] - counts["insert_failed"]) if counts else counts


def conntrack_limit() -> int | None:
    """It is the same for every namespace."""
    return read_int(f"{CONNTRACK}_max")


def is_our_conntrack_full() -> bool:
    entries = read_int(f"{CONNTRACK}_count")
    return bool(entries and 0 < (conntrack_limit() or 0) <= entries)


def namespace_of(pid: int) -> int | None:
    """The inode number of its network namespace, as `lsns` shows it."""
    try:
        return None if is_stuck_in_exec(pid) else os.stat(f"/proc/{pid}/ns/net").st_ino
    except OSError:
        return None
