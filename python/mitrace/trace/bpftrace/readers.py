"""For each probe: its scripts, what they cannot measure, and how their maps become tallies.

The tallies have the shapes that the modules of `mitrace.trace.probes` describe.
"""

from __future__ import annotations

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress

from mitrace.host import thp
from mitrace.host.calibration import time_null_syscall
from mitrace.model.capture import Header
from mitrace.model.faults import CAUSES
from mitrace.model.syscalls import CLOCK_READS
from mitrace.model.tally import CUT_SHORT, OTHER_STACKS, Stack, Tally
from mitrace.trace.bpftrace.script import Rows, Spec
from mitrace.trace.fault_events import time_own_fault_ns
from mitrace.trace.probes import syscalls
from mitrace.trace.syscall_names import CALL_COMPAT, syscall_name

TAILS = [f"p{rank}_ns" for rank in (50, 90, 95, 99)]
ROOT_FRAMES = {"main", "__libc_start_call_main", "__libc_start_main", "start_thread", "_start"}
OFF_CPU = ("preempted", "io", "sleep")
CLOCK_TEST_READS = 100
ELF_32 = b"\x7fELF\x01"


class Maps:
    """The rows of one process in one interval, each with the rest of its key."""

    def __init__(self, pid: int, maps: dict[str, Rows]) -> None:
        self.pid = pid
        self._maps = maps

    def __call__(self, name: str) -> Iterator[tuple[str, int]]:
        return iter(self._maps.get(name, {}).items())


class Reader(ABC):
    specs: tuple[Spec, ...]
    unavailable: tuple[str, ...]  # paths in a process's JSON, or in `system`
    note: str

    def __init__(self, header: Header) -> None:
        """Made before anything is attached."""
        self.header = header

    def calibrate(self) -> None:  # noqa: B027
        """Called while mitrace is itself traced."""

    def calibrated(self, own: Maps) -> None:  # noqa: B027
        """Called with what the scripts saw of that."""

    @abstractmethod
    def add(self, maps: Maps, tally: Tally) -> None: ...


def _under(probe: str, names: str) -> list[str]:
    return [f"{probe}.{name}" for name in names.split()]


class Faults(Reader):
    specs = (
        Spec("faultlat.bt", ("count", "total_ns", "major", "thread_ns"), ("max_ns", "stack_ns")),
    )
    unavailable = (
        *_under("faults", f"unfinished memory {' '.join(TAILS)}"),
        *_under("faults.causes_ns", "lock numa cow file anon"),
        *_under("faults.threads.*", f"count max_ns {' '.join(TAILS)}"),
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
        def cause(why: str) -> str:
            return "unknown" if why == "plain" else why

        counters = tally.counters
        counters["count"] = sum(n for _, n in maps("count"))
        counters["major"] = min(counters["count"], sum(n for _, n in maps("major")))
        counters["overhead_ns"] = round(counters["count"] * self._added_ns)
        for why, ns in maps("total_ns"):
            counters.update({f"cause.{cause(why)}": ns, "total_ns": ns})
            counters["off_cpu_ns"] += ns * (why in OFF_CPU)
            counters["cost_ns"] += ns * (why != "preempted")
        for why, ns in maps("max_ns"):
            _raise_max(tally, ns, "latency", *[f"wait.{why}"] * (why not in ("plain", "huge_page")))
        for tid, ns in maps("thread_ns"):
            tally.tables["threads"][tid].counters.update(total_ns=ns, cost_ns=ns)
        _add_stacks(maps, "total_ns", tally, lambda why: CAUSES[cause(why)])


class Thp(Reader):
    specs = (
        Spec("compactstall.bt", ("stalls", "total_ns", "thread_ns"), ("max_ns", "stack_ns")),
        Spec("khugepaged.bt", ("scans", "collapses", "cpu_ns")),
    )
    unavailable = (
        *_under("thp", f"compaction_successes orders.*.successes preempted_ns {' '.join(TAILS)}"),
        *_under("thp", "reclaim_stalls reclaim_ns khugepaged_waits khugepaged_wait_ns"),
        *_under("thp", "in_fault_ns huge_faults fallbacks enabled"),
        *_under("system.thp", "khugepaged_ns kcompactd_ns"),
    )
    note = (
        "Of huge pages, bpftrace sees compaction stalls and khugepaged's work, but no waits for it."
    )

    def __init__(self, header: Header) -> None:
        super().__init__(header)
        header.context["thp"] = thp.context()
        self._huge_order = str(thp.huge_page_order())

    def add(self, maps: Maps, tally: Tally) -> None:
        counters = tally.counters
        for order, n in maps("stalls"):
            counters.update({"count": n, "compaction.count": n})
            tally.tables["orders"][order].counters["count"] = n
        for name, counter in (
            ("total_ns", "compaction.ns"),
            ("cpu_ns", "khugepaged_cpu_ns"),
            ("scans", "scans"),
            ("collapses", "collapses"),
        ):
            counters[counter] = sum(n for _, n in maps(name))
        if self._huge_order in dict(maps("stalls")):
            counters["compaction.thp_ns"] = counters["compaction.ns"]
        for _, ns in maps("max_ns"):
            _raise_max(tally, ns, "latency", "compaction")
        for tid, ns in maps("thread_ns"):
            tally.tables["threads"][tid].counters.update({"compaction.ns": ns, "cost_ns": ns})
        # Nearly all stalls are inside faults, and their time must not count twice.
        if "faults" not in self.header.probes:
            counters["cost_ns"] = counters["compaction.ns"]
            _add_stacks(maps, "total_ns", tally, lambda _: CAUSES["compaction"])


class Syscalls(Reader):
    specs = (Spec("syscalltime.bt", ("count", "errors", "cpu_ns", "off_cpu_ns"), ("stack_ns",)),)
    unavailable = (
        *_under("syscalls", f"seccomp tlb_flushes_per_s max_ns {' '.join(TAILS)}"),
        *_under("syscalls.by_name.*", f"max_ns {' '.join(TAILS)}"),
    )
    note = (
        "bpftrace gives no percentiles of syscalls, counts a call only once it returns, and leaves "
        "some of its own time in each."
    )

    def __init__(self, header: Header) -> None:
        super().__init__(header)
        self._null = time_null_syscall()
        header.context["syscalls"] = syscalls.context_of(self._null)
        self._compat: set[int] = set()  # 32-bit processes, as of the last time that they lived

    def calibrate(self) -> None:
        self._added_ns = max(0, time_null_syscall().typical_ns - self._null.typical_ns)
        for _ in range(CLOCK_TEST_READS):
            time.time_ns()

    def calibrated(self, own: Maps) -> None:
        reads = sum(n for number, n in own("count") if _name(number, 0) in CLOCK_READS)
        self.header.context["syscalls"]["vdso_clock"] = reads < CLOCK_TEST_READS

    def add(self, maps: Maps, tally: Tally) -> None:
        with suppress(OSError), open(f"/proc/{maps.pid}/exe", "rb") as program:
            self._compat.discard(maps.pid)
            if program.read(len(ELF_32)) == ELF_32:
                self._compat.add(maps.pid)
        abi = CALL_COMPAT * (maps.pid in self._compat)
        calls = tally.tables["calls"]
        for number, n in maps("count"):
            calls[_name(number, abi)].counters["count"] += n
        for key, n in maps("errors"):
            number, errno = key.split(",")
            syscalls.add_errors(tally, _name(number, abi), int(errno), n)
        for name, counter in (("cpu_ns", "cpu_ns"), ("off_cpu_ns", "asleep_ns")):
            for number, ns in maps(name):
                calls[_name(number, abi)].counters[counter] += ns
        syscalls.sum_calls(tally, self._null.typical_ns)
        tally.counters["overhead_ns"] = round(tally.counters["count"] * self._added_ns)
        _add_stacks(maps, "cpu_ns", tally, lambda number: _name(number, abi))


class Tcp(Reader):
    specs = (Spec("retransowner.bt", ("segments",)),)
    _amounts = (
        "retransmitted_bytes sent sent_bytes retransmit_share timeouts recovery_ns recovery_share"
    )
    unavailable = (
        *_under("tcp", f"{_amounts} spurious no_sack_ns kinds episodes max_ns {' '.join(TAILS)}"),
        *_under("tcp", "per_connection connections other_connections listen_drops listeners"),
        *_under("tcp.peers.*", _amounts),
        *_under("tcp.other_peers", _amounts),
        "lost_ns.tcp",
    )
    note = (
        "Of TCP, bpftrace counts only retransmits by peer: not their time, SACK or listen queues."
    )

    def add(self, maps: Maps, tally: Tally) -> None:
        for address, n in maps("segments"):
            tally.counters["count"] += n
            tally.tables["peers"][address.removeprefix("::ffff:")].counters["count"] += n


READERS: dict[str, type[Reader]] = {"faults": Faults, "thp": Thp, "syscalls": Syscalls, "tcp": Tcp}


def _name(number: str, abi: int) -> str:
    return syscall_name(int(number) % CALL_COMPAT + abi)


def _raise_max(tally: Tally, ns: int, *names: str) -> None:
    for name in names:
        tally.histograms[name].max_ns = max(tally.histograms[name].max_ns, ns)


def _add_stacks(maps: Maps, totals: str, tally: Tally, words: Callable[[str], str]) -> None:
    """The map `totals` has the weight for each last frame. What no stack claims is summed."""
    left_ns = dict(maps(totals))
    for key, ns in maps("stack_ns"):
        label, *frames = re.split(r"\n|\\n", key)  # 0.23 escapes them twice
        label = label.rstrip(",")
        ns = min(ns, left_ns.get(label, 0))
        if ns:
            left_ns[label] -= ns
            tally.stacks[(*_stack(frames), f"[{words(label)}]")] += ns
    tally.stacks.update({(OTHER_STACKS, f"[{words(it)}]"): ns for it, ns in left_ns.items() if ns})


def _stack(lines: list[str]) -> Stack:
    """Without frame pointers, what follows the innermost frame is noise, and has no names."""
    frames = [re.sub(r"\+\d+$", "", line.strip()) for line in lines if line.strip()]
    while len(frames) > 1 and re.fullmatch("0|0x[0-9a-f]+", frames[-1]):
        frames.pop()
    return (*[CUT_SHORT] * ROOT_FRAMES.isdisjoint(frames), *reversed(frames))
