"""The kernel bugs that tracing could set off, and what mitrace gives up to avoid each.

docs/install.md has the same table, and the bugs that are avoided on every kernel. A bug counts as
present unless the version, or something in the kernel itself, shows that it is not.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from mitrace.host.kernel import Kernel, Version

# The function is shorter than this, and its neighbours do not make the call that shows the fix.
USER_COPY_BYTES = 256


@dataclass(frozen=True)
class Hazard:
    id: str
    cause: str
    effect: str
    source: str
    fixed_in: tuple[Version, ...]  # the stable series that got the fix, and last the mainline
    is_ruled_out: Callable[[Kernel], bool] = lambda _: False  # whatever the version says
    only_real_time: bool = False

    stops_all: bool = False
    stops: tuple[str, ...] = ()  # probes
    stops_bpftrace: bool = False
    precaution: str | None = None  # of bpf/lib/precautions.h
    limits: tuple[str, ...] = ()  # the probes that it takes something from
    unavailable: tuple[str, ...] = ()  # paths in a process's JSON

    @property
    def cure(self) -> str:
        *stable, mainline = (".".join(map(str, it)).removesuffix(".0") for it in self.fixed_in)
        backports = f", and in the stable series from {', '.join(stable)}" if stable else ""
        return f"Update the kernel: the fix is in Linux {mainline}{backports}."

    def __str__(self) -> str:
        return f"{self.cause} {self.effect} {self.cure}"

    def affects(self, kernel: Kernel) -> bool:
        if self.only_real_time and not kernel.is_real_time:
            return False
        return not (self._is_fixed_in(kernel.version) or self.is_ruled_out(kernel))

    def _is_fixed_in(self, version: Version | None) -> bool:
        return version is not None and (
            version >= self.fixed_in[-1]
            or any(version[:2] == fix[:2] and version >= fix for fix in self.fixed_in)
        )


def _has_late_5_10_fixes(kernel: Kernel) -> bool:
    """This type came with 5.10.62, so it vouches for a kernel that calls itself 5.10.0."""
    return kernel.has_field("tp_transition_snapshot", "ongoing")


def _copies_without_lock(kernel: Kernel) -> bool:
    older = kernel.version is not None and kernel.version < (5, 19, 0)
    if older and kernel.follows_stable:
        return True
    if not kernel.lists_symbols:
        return False
    if not kernel.function("__check_object_size"):  # CONFIG_HARDENED_USERCOPY is off
        return True
    # The change that brought the bug made this function global, and so shows in a backport too.
    lookup = kernel.function("find_vmap_area")
    if older and not (lookup and lookup.is_global):
        return True
    return kernel.calls("copy_from_user_nofault", "nmi_uaccess_okay", USER_COPY_BYTES)


HAZARDS = (
    Hazard(
        "tracepoint-removal",
        "This kernel may crash when a program is detached from a busy tracepoint.",
        "Every probe needs tracepoints, so none runs.",
        "commit c8b186a8d54d",
        ((5, 10, 15), (5, 11, 0)),
        _has_late_5_10_fixes,
        stops_all=True,
    ),
    Hazard(
        "user-copy",
        "This kernel may lock up when BPF reads a process's memory from an interrupt.",
        "So the stacks of time spent in the kernel (cpu), and of stalls (thp), start with "
        "[truncated] and lack their callers. All of that time is counted, but not towards those "
        "callers, of which a garbage collector can be one.",
        "commit d319f344561d",
        ((6, 1, 36), (6, 3, 10), (6, 4, 0)),
        _copies_without_lock,
        precaution="guard_user_reads",
        limits=("cpu", "thp", "requests"),
    ),
    Hazard(
        "rt-map-allocation",
        "This real-time kernel may hang when a BPF map grows inside a tracepoint.",
        "So the tcp probe, whose map does, is left out.",
        "commit fba1a1c6c912",
        ((6, 1, 0),),
        lambda kernel: kernel.has_field("bpf_htab", "ma"),
        only_real_time=True,
        stops=("tcp",),
    ),
    Hazard(
        "rt-ring-lock",
        "This real-time kernel may hang when BPF writes to a ring buffer.",
        "So only page faults that stay stuck have stacks, and the cpu, waits and requests probes, "
        "which depend on stacks, are left out.",
        "CVE-2024-50138",
        ((6, 1, 115), (6, 6, 84), (6, 11, 6), (6, 12, 0)),
        only_real_time=True,
        stops=("cpu", "waits", "requests"),
        stops_bpftrace=True,
        precaution="no_ring",
        limits=("faults", "syscalls", "thp"),
        unavailable=("faults.memory",),
    ),
    Hazard(
        "rt-ring-wakeup",
        "This real-time kernel may crash when a ring buffer is freed just after waking its reader.",
        "So mitrace is never woken for stacks, and those of brief processes can lack names.",
        "CVE-2025-40319",
        ((5, 10, 247), (5, 15, 197), (6, 1, 159), (6, 6, 117), (6, 12, 58), (6, 17, 8), (6, 18, 0)),
        only_real_time=True,
        stops_bpftrace=True,
        precaution="no_wakeups",
        limits=("cpu", "faults", "syscalls", "thp", "waits", "requests"),
    ),
)


def affecting(kernel: Kernel) -> tuple[Hazard, ...]:
    return tuple(hazard for hazard in HAZARDS if hazard.affects(kernel))


@cache
def of_this_kernel() -> tuple[Hazard, ...]:
    return affecting(Kernel())
