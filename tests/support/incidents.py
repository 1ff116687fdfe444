"""Recipes that stage incidents in a guest.

Each yields its victim, a `Workload` that is ready: attach, then call `go()`. It puts the machine
back afterwards. Mark the test with `machine`, which has all that any recipe needs.

    with incidents.compaction() as victim, Trace("thp", "-p", victim.pid) as trace:
        victim.go()
"""

import ctypes
import os
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from mitrace.host import processes
from mitrace.host.files import read_choice, read_fields, read_int, read_text

from tests.support.workload import Workload
from tests.vm.machine import in_guest

machine = pytest.mark.guest(memory_mb=512, numa_nodes=2, scratch_disk=True, instruction_clock=True)

THP = "/sys/kernel/mm/transparent_hugepage"
NUMA_BALANCING = "/proc/sys/kernel/numa_balancing"
PR_SET_THP_DISABLE = 41
SLOW_READS, SLOW_READS_PER_S = 150, 100


def vmstat():
    return Counter({name: int(n) for name, n in read_fields("/proc/vmstat", " ").items()})


def free_mb():
    return int(read_fields("/proc/meminfo")["MemFree"].split()[0]) >> 10


@contextmanager
def settings(values):
    """Writes each value to its file, and the old ones back afterwards."""
    assert in_guest(), "machine-wide settings are changed only in a guest"
    with ExitStack() as undo:
        for path, value in values.items():
            undo.callback(Path(path).write_text, read_choice(path) or read_text(path))
            Path(path).write_text(str(value))
        yield


@contextmanager
def calm(values=None):
    """Settings under which the kernel's counters move only for the victim, and then `values`."""
    quiet = {
        NUMA_BALANCING: 0,
        "/proc/sys/vm/compaction_proactiveness": 0,
        "/proc/sys/vm/watermark_boost_factor": 0,  # which sets kcompactd to work
        f"{THP}/khugepaged/defrag": 0,
    }
    # A real-time kernel has neither NUMA balancing nor THP.
    quiet = {path: value for path, value in quiet.items() if os.path.exists(path)}
    prctl = ctypes.CDLL(None).prctl
    with settings(quiet | (values or {})):
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)  # which mitrace inherits
        try:
            yield
        finally:
            prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)


def fragmented_memory(*how):
    """Takes all that the kernel will give, and frees every other page."""
    reserve_mb = read_int("/proc/sys/vm/min_free_kbytes") >> 10
    return Workload("fragment", free_mb() - max(16, reserve_mb), *how)


@contextmanager
def compaction(enabled="always", defrag="always", kind="fill", memory=fragmented_memory):
    """Pantheon's: `fill_cache` faults on fragmented memory, and each fault compacts it."""
    with (
        calm({f"{THP}/enabled": enabled, f"{THP}/defrag": defrag}),
        _cgroup() as (_, enter),
        Workload("huge_pages", kind, 80, prefix=enter) as victim,
        memory(),
    ):
        yield victim


@contextmanager
def hopeless_compaction():
    """The pages that lie in the way may not be moved, so the kernel fails and then defers."""
    values = {f"{THP}/enabled": "madvise", f"{THP}/defrag": "madvise"}
    with (
        calm(values | {"/proc/sys/vm/compact_unevictable_allowed": 0}),
        Workload("huge_pages", "advised", 80) as victim,
        fragmented_memory("locked"),
    ):
        yield victim


@contextmanager
def large_folios():
    """`scan_table` reads a mapped file on fragmented memory. ext4 has large folios from 6.16."""
    with calm({f"{THP}/enabled": "never"}), ExitStack() as undo:
        _run("mkfs.ext4", "-qF", "-O", "^has_journal", "/dev/scratch")
        _run("blockdev", "--setra", "4096", "/dev/scratch")
        _run("mount", "/dev/scratch", "/mnt")
        undo.callback(_run, "umount", "/mnt")
        _run("truncate", "--size", "128M", "/mnt/table")
        with Workload("slow_faults", "scan", 128, "/mnt/table") as victim, fragmented_memory():
            yield victim


@contextmanager
def helpful_huge_pages():
    """The same settings and the same work, on memory that is not fragmented."""
    with calm({f"{THP}/enabled": "always", f"{THP}/defrag": "always"}):
        defragment()
        with _cgroup() as (_, enter), Workload("huge_pages", "fill", 32, prefix=enter) as victim:
            yield victim


@contextmanager
def eager_khugepaged():
    """Only the settings: khugepaged never rests, and works on whoever asks for huge pages."""
    eager = {"scan_sleep_millisecs": 0, "alloc_sleep_millisecs": 0, "defrag": 1}
    values = {f"{THP}/khugepaged/{name}": value for name, value in eager.items()}
    # Switching THP off ends the thread, and with it any long sleep that it has begun.
    with settings({f"{THP}/enabled": "never"}), calm(values | {f"{THP}/enabled": "madvise"}):
        defragment()
        yield


@contextmanager
def khugepaged():
    """The victim splits its huge pages, and waits while khugepaged merges them again."""
    pinned = ["taskset", "-c", 0]
    with eager_khugepaged(), Workload("huge_pages", "churn", 64, prefix=pinned) as victim:
        # On one CPU they would take turns, and never meet at the lock.
        (daemon,) = (it.pid for it in processes.all_processes() if it.comm == "khugepaged")
        os.sched_setaffinity(daemon, {1})
        os.setpriority(os.PRIO_PROCESS, daemon, 0)  # or else it hardly runs beside mitrace
        yield victim


@contextmanager
def cgroup_limit(grow_mb=32):
    """`grow` takes that much in a cgroup that allows it 8."""
    with (
        calm(),
        _swap(_zram()),
        _cgroup() as (cgroup, enter),
        Workload("slow_faults", "grow", grow_mb, 0, prefix=enter) as victim,
    ):
        (cgroup / "memory.max").write_text("8M")
        yield victim


@contextmanager
def over_memory_high(grow_mb=19):
    """With no swap, nothing can be reclaimed, so the kernel slows the cgroup down instead."""
    with calm(), _cgroup() as (cgroup, prefix):
        (cgroup / "memory.high").write_text("18M")
        with Workload("hidden_costs", "grow", grow_mb, prefix=prefix) as victim:
            yield victim


@contextmanager
def direct_reclaim():
    """`grow` takes more than the host has free, and kswapd gets no CPU to make room with."""
    with lazy_kswapd(), _cgroup() as (_, enter):
        arguments = "grow", 128, max(0, free_mb() - 80)
        with Workload("slow_faults", *arguments, prefix=[*enter, "taskset", "-c", 0]) as victim:
            yield victim


@contextmanager
def lazy_kswapd():
    """Only the settings: there is swap, and kswapd runs only while CPU 0 is idle."""
    with calm({"/proc/sys/vm/swappiness": 200}), _swap(_zram()), ExitStack() as undo:
        for kswapd in (it.pid for it in processes.all_processes() if it.comm.startswith("kswapd")):
            undo.callback(os.sched_setaffinity, kswapd, os.sched_getaffinity(kswapd))
            undo.callback(os.sched_setscheduler, kswapd, os.SCHED_OTHER, os.sched_param(0))
            os.sched_setaffinity(kswapd, {0})
            os.sched_setscheduler(kswapd, os.SCHED_IDLE, os.sched_param(0))
        yield


@contextmanager
def slow_disk():
    """`look_up_rows` reads a mapped file from a disk that serves 100 reads a second."""
    with (
        calm(),
        _cgroup() as (cgroup, enter),
        Workload("slow_faults", "file", SLOW_READS, "/dev/scratch", prefix=enter) as victim,
    ):
        _slow_down_reads(cgroup)
        yield victim


@contextmanager
def slow_swap():
    """`look_up_rows` reads memory that has been swapped out to that disk."""
    with (
        calm({"/proc/sys/vm/page-cluster": 0}),
        _swap("/dev/scratch"),
        _cgroup() as (cgroup, enter),
        Workload("slow_faults", "revisit", SLOW_READS, prefix=enter) as victim,
    ):
        # A page leaves memory only at a second look, once it has been written.
        while _anonymous_bytes(cgroup) > 512 << 10:
            (cgroup / "memory.high").write_text("0")
            time.sleep(0.05)
        (cgroup / "memory.high").write_text("max")
        _slow_down_reads(cgroup)
        yield victim


@contextmanager
def address_space_lock():
    """Two threads fault in `serve_requests` while a third keeps calling mprotect."""
    # On one CPU, since 5.10 spins while the holder runs on another, and only a sleep can be seen.
    with calm(), Workload("slow_faults", "lock", prefix=["taskset", "-c", 0]) as victim:
        yield victim


@contextmanager
def numa_balancing():
    """`roam` moves from node to node, and the kernel keeps moving its memory after it."""
    folder = "/proc/sys/kernel/numa_balancing_"
    if not os.path.exists(f"{folder}scan_delay_ms"):  # moved in 5.13
        folder = "/sys/kernel/debug/sched/numa_balancing/"
        if not os.path.exists(folder):
            _run("mount", "-t", "debugfs", "debugfs", "/sys/kernel/debug")
    pace = {"scan_delay_ms": 100, "scan_period_min_ms": 100, "scan_period_max_ms": 200}
    values = {f"{folder}{name}": value for name, value in pace.items()}
    with calm(values | {NUMA_BALANCING: 1}), Workload("slow_faults", "roam", 16) as victim:
        yield victim


@contextmanager
def cpu_starvation():
    """A healthy process shares its CPU with three that never rest."""
    pinned = ["taskset", "-c", 1]
    with calm(), ExitStack() as running:
        victim = running.enter_context(Workload("busy", 500, prefix=pinned))
        hogs = [running.enter_context(Workload("busy", 10**6, prefix=pinned)) for _ in range(3)]
        yield _Among(victim, hogs)


class _Among:
    """A victim whose neighbours run only while it does, so that they slow nothing else."""

    def __init__(self, victim, neighbours):
        self.pid, self._victim, self._neighbours = victim.pid, victim, neighbours

    def go(self):
        for neighbour in self._neighbours:
            neighbour.start()
        result = self._victim.go()
        for neighbour in self._neighbours:
            neighbour.process.kill()
        return result


def _run(*argv):
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)


def defragment():
    Path("/proc/sys/vm/compact_memory").write_text("1")


def _zram():
    """A disk in memory. Swapping to it never lags, so reclaim cannot end in an OOM kill."""
    if not os.path.exists("/dev/zram0"):
        _run("modprobe", "zram")
        Path("/sys/block/zram0/disksize").write_text("1G")
    return "/dev/zram0"


@contextmanager
def _swap(device):
    _run("mkswap", device)
    _run("swapon", device)
    try:
        yield
    finally:
        _run("swapoff", device)


@contextmanager
def _cgroup():
    """A new cgroup, and the prefix that starts a command in it."""
    path = Path("/sys/fs/cgroup/incident")
    path.mkdir()
    try:
        yield path, ["sh", "-c", f'echo $$ >{path}/cgroup.procs && exec "$@"', "sh"]
    finally:
        path.rmdir()


def _slow_down_reads(cgroup):
    """By the guest's clock. QEMU's own throttle goes by the host's."""
    disk = os.stat("/dev/scratch").st_rdev
    (cgroup / "io.max").write_text(f"{os.major(disk)}:{os.minor(disk)} riops={SLOW_READS_PER_S}")


def _anonymous_bytes(cgroup):
    stat = read_fields(cgroup / "memory.stat", " ")
    return int(stat["active_anon"]) + int(stat["inactive_anon"])
