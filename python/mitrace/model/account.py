"""The parts into which the time of threads is divided. Each nanosecond is in one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Part = Literal[
    "user", "kernel", "faults", "thp", "entry_exit", "tracer",
    "runqueue", "cpu_throttled", "memory_throttled", "steal", "interrupts",
    "lock", "pool", "disk", "network", "pipe", "child", "timer",
    "idle", "stopped", "unknown",
    "queue",
]  # fmt: skip

# Each with the words that reports use for it.
PARTS: dict[Part, str] = {
    "user": "own code",
    "kernel": "kernel",
    "faults": "faults",
    "thp": "huge pages",
    "entry_exit": "kernel entry",
    "tracer": "tracing",
    "runqueue": "run queue",
    "cpu_throttled": "CPU quota",
    "memory_throttled": "memory.high",
    "steal": "steal",
    "interrupts": "interrupts",
    "lock": "locks",
    "pool": "pools",
    "disk": "disk",
    "network": "network",
    "pipe": "pipes",
    "child": "children",
    "timer": "timers",
    "idle": "idle",
    "stopped": "stopped",
    "unknown": "unknown",
}
# A request has one more: the time before a thread took it up.
REQUEST_PARTS: dict[Part, str] = {**PARTS, "queue": "queue"}
# Those in which a thread gets on with its work. The rest of its working time is lost.
RUNNING: tuple[Part, ...] = ("user", "kernel", "tracer")

# What a report can rule out, in the words of its line "Not the cause".
Topic = Literal[
    "page faults", "huge pages", "syscall overhead", "packet loss", "CPU limits",
    "locks", "disk", "peers",
]  # fmt: skip
# Any of these can lie behind a sleep that is not understood.
BEHIND_ANY_SLEEP: tuple[Topic, ...] = ("locks", "disk", "peers")


@dataclass
class Account:
    """The totals of a ledger. A part that was not measured is absent."""

    parts_ns: dict[Part, int]
    working_parts_ns: dict[Part, int]  # without the idle and the unclear time
    unclear_ns: int

    @property
    def thread_ns(self) -> int:
        return sum(self.parts_ns.values())

    @property
    def working_ns(self) -> int:
        """The time in which a thread had work to do, whether or not it could get on with it."""
        return sum(self.working_parts_ns.values())

    @property
    def idle_ns(self) -> int:
        return self.thread_ns - self.working_ns - self.unclear_ns
