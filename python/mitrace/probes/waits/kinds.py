"""The kinds of wait that bpf/probes/waits tells apart. Each is one entry, with its verdict."""

from __future__ import annotations

import re
from functools import partial

from mitrace.analysis.causes import memory, scales, unclear
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.causes.phrases import WAITING_CALLS
from mitrace.analysis.ledger import Cause
from mitrace.model.account import BEHIND_ANY_SLEEP
from mitrace.model.runtime_waits import Sort
from mitrace.model.stacks import Frame, Stack, marker
from mitrace.probes.waits import advice
from mitrace.units import MS, duration, plural

Kind = str  # a key of KINDS, and its name in `enum wait` unless it is among BY_FRAMES

# Committing to disk, and queueing briefly to do so, is most of what a healthy database does.
COMMIT_NS = 15 * MS
# Asking a peer is most of what a healthy application does.
ROUND_TRIP_NS = 75 * MS


def _say(noun: str, finding: Finding) -> str:
    lengths, longest_ns = finding.lead.lengths, finding.lead.longest_ns
    if not (finding.share and longest_ns):
        return f"{finding.spends}."
    if not (lengths and lengths.count):
        return f"{finding.spends}: none has ended after {duration(longest_ns)}."
    p50, p99 = map(duration, lengths.quantiles([0.5, 0.99]))
    return f"{finding.spends}: {plural(lengths.count, noun)}, p50 {p50}, p99 {p99}."


_held = partial(Cause, scale=scales.WAIT, say=partial(_say, "wait"))
_lock = partial(_held, part="lock", topics=("locks",), verdict="waits.lock")
_disk = partial(_held, part="disk", topics=("disk",), verdict="waits.disk", advise=advice.disk)
_peer = partial(
    _held,
    part="network",
    topics=("peers",),
    verdict="waits.dependency",
    scale=scales.PEER,
    usual_ns=ROUND_TRIP_NS,
    advise=advice.peer,
)
_idle = partial(Cause, doing="waiting for work", part="idle", standing="idle")

# fmt: off
KINDS: dict[Kind, Cause] = {it.name: it for it in (
    _idle("idle", "new work"),
    _idle("event_loop", "event loop"),
    _idle("condition", "condition"),
    # The time of a child that is traced has rows of its own.
    _idle("child", "exit", doing="waiting for a child", part="child"),
    _idle("thread", "thread's end", doing="waiting for a thread to end", part="child"),

    # Nothing that the kernel sees says whether these are for an answer or for the next job.
    unclear.sleep("timer", "sleep", "asleep on a timer", "timer"),
    unclear.sleep("unknown", "syscall", "asleep in {}", "unknown"),
    unclear.sleep("futex", "futex", "asleep on the futex at {}", "lock"),
    unclear.sleep("semaphore", "semaphore", "waiting for {}", "lock"),
    unclear.sleep("pipe_read", "read", "waiting to read from {}", "pipe"),
    unclear.sleep("unasked", "no request out", "waiting to hear from {}", "network"),
    unclear.sleep("client", "client", "waiting for {}", "network"),

    _lock("mutex", "mutex", "waiting for the mutex at {}", advise=advice.mutex),
    _lock("runtime_lock", "runtime's lock", "waiting for {}", advise=advice.runtime_lock),
    _lock("pool", "pool", "waiting for {}", part="pool", verdict="waits.pool", advise=advice.pool),
    _held("collector", "collector", "held by the garbage collector", "lock",
          verdict="cpu.gc", advise=advice.collector),
    _lock("file_lock", "file lock", "waiting for the lock on {}", advise=advice.file_lock),
    _lock("mid_request", "in a request", "waiting for a lock in the middle of {}",
          usual_ns=COMMIT_NS, advise=advice.lock_in_a_request),
    _lock("address_space", "address space", "waiting for its own address-space lock",
          advise=advice.lock_in_the_kernel),
    _lock("in_kernel", "in the kernel", "waiting inside the kernel, in {}",
          topics=BEHIND_ANY_SLEEP, usual_ns=COMMIT_NS, advise=advice.lock_in_the_kernel),

    _disk("file_read", "read", "reading {} from disk", advise=advice.uncached_file),
    _disk("file_write", "write", "waiting for the disk to take writes to {}",
          usual_ns=COMMIT_NS, advise=advice.slow_writes),
    _disk("sync", "fsync", "waiting for fsync of {}", usual_ns=COMMIT_NS),
    _disk("mount", "file server", "waiting for the server of the mount {}",
          usual_ns=COMMIT_NS, advise=advice.file_server),
    _disk("other_io", "other I/O", "waiting for the disk, in {}", usual_ns=COMMIT_NS),

    _peer("answer", "answer", "waiting for answers from {}", say=partial(_say, "request")),
    _peer("connect", "connect", "connecting to {}", say=partial(_say, "connect"),
          advise=advice.connect),
    _peer("send", "send", "waiting for {} to take what it sends"),
    _peer("closed_window", "closed window", "waiting for {} to read what it sent",
          explain=lambda _: "That peer's receive window is closed.", advise=advice.closed_window),
    _held("pipe_write", "full", "waiting for room in {}", "pipe",
          topics=("peers",), verdict="waits.pipe", advise=advice.full_pipe),

    # Where the faults probe runs, it takes these over and says more.
    _held("fault", "sleep", "asleep in page faults", "faults",
          topics=("page faults", "locks"), verdict="faults.slow", advise=advice.fault),
    _disk("fault_io", "disk", "in page faults that wait for disk or swap", part="faults",
          topics=("page faults", "disk"), advise=advice.fault),
    memory.OVER_MEMORY_HIGH,
    _held("stopped", "stopped", "stopped by {}", "stopped",
          verdict="waits.stuck", scale=scales.STALL, advise=advice.stopped),
)}
# fmt: on

# Those that only their stacks tell from a condition, by the sort in model/runtime_waits.py.
BY_FRAMES: dict[Sort, Kind] = {"lock": "runtime_lock", "pool": "pool", "collector": "collector"}
# What the kernel makes of those.
ON_A_FUTEX = ("condition", "futex", "mid_request")
HOLDING_UP = tuple(kind for kind, cause in KINDS.items() if cause.holds_up)
PLUMBING = re.compile(
    r"__|_?futex|syscall$|pthread_cond_|(os::)?PlatformEvent::"
    r"|(libc|libpthread|ld-musl)[.-].*\+0x"  # a C library without its debug symbols
)


def cause_of(kind: Kind) -> Frame:
    """The last frame of its stacks."""
    return marker(f"{KINDS[kind].part}: {KINDS[kind].words}")


def in_goroutines(kind: Kind) -> Frame:
    """The same for a goroutine's."""
    return marker(f"goroutine: {KINDS[kind].words}")


def without_plumbing(frames: Stack) -> Stack:
    """Ends at the call that the program made, and not at how its libraries go to sleep."""
    own = [frame for frame in frames if frame.kind != "kernel"]
    while own[1:] and PLUMBING.match(own[-1].name):
        own.pop()
    # One such call can be made by way of another, as usleep is by nanosleep.
    while own[1:] and all(WAITING_CALLS.match(it.name) for it in own[-2:]):
        own.pop()
    return tuple(own)
