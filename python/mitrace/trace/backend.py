"""What a session needs from the programs that do the tracing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from mitrace.model.capture import Header, Interval
from mitrace.model.norms import DEFAULT_SLOW_NS
from mitrace.trace.command import Command
from mitrace.units import SECOND

BACKENDS = ("core", "bpftrace")


@dataclass
class Options:
    probes: list[str]
    duration_ns: int | None = None  # None: until the target exits or a signal comes
    interval_ns: int = SECOND
    budget: float | None = None  # a share of the target's CPU time; None measures every event
    backend: str = "core"
    companions: list[str] = field(default_factory=list)
    # For a trace that runs for days: fewer stacks, and fewer wake-ups of mitrace itself.
    frugal: bool = False
    focus: str | None = None  # the probe whose own command this is, if it runs others too
    slow_ns: int = DEFAULT_SLOW_NS
    ignore: list[str] = field(default_factory=list)


class Backend(ABC):
    @abstractmethod
    def attach(self, header: Header) -> None:
        """Makes the probes live, and adds to `header` which ones are and what they cannot see."""

    @abstractmethod
    def launch(self, argv: list[str]) -> Command:
        """Starts a command, traced from its first instruction."""

    @abstractmethod
    def poll(self) -> bool:
        """Called many times a second. False once nothing of the target is left to trace."""

    @abstractmethod
    def fill(self, interval: Interval) -> None:
        """Adds all that happened since the last call."""

    def expect_end(self) -> None:  # noqa: B027
        """The next `fill` is the last."""

    def affordable_interval_ns(self, cost_ns: int) -> int | None:
        """For a command that took this much CPU time over the last. None without a budget."""
        return None

    def standing_down(self) -> AbstractContextManager[None]:
        """Meanwhile, what is kept within a budget is off."""
        return nullcontext()

    @abstractmethod
    def detach(self) -> None:
        """Takes the probes off, for good. Any thread may call it, while another is in `fill`."""

    @abstractmethod
    def close(self) -> None:
        """Lets go of everything, also after a failed `attach`."""
