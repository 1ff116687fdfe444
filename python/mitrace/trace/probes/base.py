"""What every probe offers the backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from mitrace import _native
from mitrace.model.capture import Header, Interval
from mitrace.trace.harvest import Harvest
from mitrace.trace.programs import Programs
from mitrace.trace.tasks import Tasks


class Probe(ABC):
    programs: Programs

    @abstractmethod
    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        """Loads the programs, and adds to `header` its context and what it cannot measure."""

    def attach(self) -> None:
        """Goes live. The target's running processes are in `tasks` by now."""
        self.programs.attach()

    def end_interval(self) -> None:  # noqa: B027
        """A last chance to write to the interval's cells, with an iterator."""

    @abstractmethod
    def collect(self, harvest: Harvest, interval: Interval) -> None:
        """Adds the harvest to the interval's tallies."""

    def close(self) -> None:
        self.programs.detach()


class EventCost(NamedTuple):
    """What tracing adds to one event, as timed on mitrace's own thread."""

    target_ns: float
    bystander_ns: float


class FrequentProbe(Probe):
    """A probe whose events can come so often that, on a budget, it runs only in windows.

    The backend derives `overhead_ns` from its `count`, and scales its tallies up after a pause.
    Its BPF program calls `count_activity` once for each event.
    """

    cost: EventCost  # set by `attach`
    # The usage counter in which the kernel counts the same events, if there is one.
    kernel_counter: str | None = None
    # Counters that are right whether or not the probe was paused.
    unscaled: tuple[str, ...] = ()
    # Counters that grow with the clock, however many events there are.
    clock_counters: tuple[str, ...] = ()

    @abstractmethod
    def pause(self) -> None:
        """Stops costing anything. Events that began earlier are not counted with a wrong length."""

    @abstractmethod
    def resume(self) -> None: ...
