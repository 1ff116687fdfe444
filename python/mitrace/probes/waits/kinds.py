"""The kinds of wait that bpf/probes/waits tells apart, and what each means for the account."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from mitrace.model.account import Part
from mitrace.model.stacks import Frame, Stack, marker

Kind = Literal[
    "idle", "event_loop", "condition", "timer", "child", "unknown", "in_kernel",
    "mutex", "runtime_lock", "futex", "mid_request", "file_lock", "semaphore", "address_space",
    "file_read", "file_write", "sync", "other_io", "pipe_read", "pipe_write",
    "answer", "connect", "send", "unasked", "client",
    "fault", "fault_io", "memory_high", "stopped",
]  # fmt: skip


class Meaning(NamedTuple):
    part: Part
    words: str
    # Whether work is known to be held up. A read of a pipe may be for an answer or for the next
    # job, and nothing that the kernel sees says which. Such waits never raise an alarm.
    holds_up: bool = True


KINDS: dict[Kind, Meaning] = {
    "idle": Meaning("idle", "new work", False),
    "event_loop": Meaning("idle", "event loop", False),
    "condition": Meaning("idle", "condition", False),
    "timer": Meaning("timer", "sleep", False),
    "child": Meaning("child", "exit", False),
    "unknown": Meaning("unknown", "syscall", False),
    "in_kernel": Meaning("lock", "in the kernel"),
    "mutex": Meaning("lock", "mutex"),
    "runtime_lock": Meaning("lock", "runtime's lock"),
    "futex": Meaning("lock", "futex", False),
    "mid_request": Meaning("lock", "in a request"),
    "file_lock": Meaning("lock", "file lock"),
    "semaphore": Meaning("lock", "semaphore", False),
    "address_space": Meaning("lock", "address space"),
    "file_read": Meaning("disk", "read"),
    "file_write": Meaning("disk", "write"),
    "sync": Meaning("disk", "fsync"),
    "other_io": Meaning("disk", "other I/O"),
    "pipe_read": Meaning("pipe", "read", False),
    "pipe_write": Meaning("pipe", "full"),
    "answer": Meaning("network", "answer"),
    "connect": Meaning("network", "connect"),
    "send": Meaning("network", "send"),
    "unasked": Meaning("network", "no request out", False),
    "client": Meaning("network", "client", False),
    "fault": Meaning("faults", "sleep"),
    "fault_io": Meaning("faults", "disk"),
    "memory_high": Meaning("memory_throttled", "memory.high"),
    "stopped": Meaning("stopped", "stopped"),
}
PLUMBING = re.compile(
    r"__|_?futex|syscall$|pthread_cond_|(os::)?PlatformEvent::"
    r"|(libc|libpthread|ld-musl)[.-].*\+0x"  # a C library without its debug symbols
)
HOLDING_UP = tuple(kind for kind, meaning in KINDS.items() if meaning.holds_up)


def cause_of(kind: Kind) -> Frame:
    """The last frame of its stacks."""
    return marker(f"{KINDS[kind].part}: {KINDS[kind].words}")


def without_plumbing(frames: Stack) -> Stack:
    """Ends at the call that the program made, and not at how its libraries go to sleep."""
    own = [frame for frame in frames if frame.kind != "kernel"]
    while own[1:] and PLUMBING.match(own[-1].name):
        own.pop()
    return tuple(own)
