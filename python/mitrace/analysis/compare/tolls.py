"""Each probe, seen as events that take time from a process."""

from __future__ import annotations

from mitrace.analysis.figures import faults
from mitrace.analysis.subject import Subject


class Toll:
    probe: str
    events: str  # what a sentence calls them
    driver = "load"  # and what it says there is more of, when they are more
    # In a process's JSON, where a header may mark them unavailable.
    count_path: str
    time_path: str
    primary_tail: int | None = None

    @property
    def count_name(self) -> str:
        return f"{self.probe}.count"

    @property
    def lost_name(self) -> str:
        return f"{self.probe}.lost_ns"

    @property
    def mean_name(self) -> str:
        return f"{self.probe}.mean_ns"

    def count(self, subject: Subject) -> int:
        return subject.tally(self.probe).counters["count"]

    def lost_ns(self, subject: Subject) -> float:
        return subject.tally(self.probe).counters["cost_ns"]

    def cpu_ns(self, subject: Subject) -> float:
        """The part of `lost_ns` that was spent on a CPU."""
        return self.lost_ns(subject)

    def process_ns(self, subject: Subject) -> float:
        """The time of which `lost_ns` is a share."""
        return subject.cpu_ns + self.lost_ns(subject) - self.cpu_ns(subject)


class Faults(Toll):
    probe, events = "faults", "page faults"
    count_path, time_path = "faults.count", "faults.total_ns"
    primary_tail = 99

    def cpu_ns(self, subject: Subject) -> float:
        return faults.cpu_ns(subject)


class Stalls(Toll):
    probe, events, driver = "thp", "memory stalls", "stalling"
    count_path, time_path = "thp.compaction_stalls", "thp.compaction_ns"

    def lost_ns(self, subject: Subject) -> float:
        """All of it: `cost_ns` leaves a part to the faults probe in the captures that have one."""
        counters = subject.tally(self.probe).counters
        return sum(counters[f"{stall}.ns"] for stall in ("compaction", "reclaim", "khugepaged"))

    def cpu_ns(self, subject: Subject) -> float:
        counters = subject.tally(self.probe).counters
        return counters["compaction.ns"] + counters["reclaim.ns"]


class KernelEntry(Toll):
    """The part of each syscall that mitigations make dearer. It is timed once, before the trace."""

    probe, events = "syscalls", "syscalls"
    count_path, time_path = "syscalls.count", "syscalls.entry_exit_ns"

    def each_ns(self, subject: Subject) -> float | None:
        null_ns: float | None = subject.context(self.probe).get("null_ns")
        return null_ns

    def lost_ns(self, subject: Subject) -> float:
        return self.count(subject) * (self.each_ns(subject) or 0)


class Syscalls(KernelEntry):
    """No tail is primary: it holds the calls that wait for work, which grow as load falls."""

    time_path = "syscalls.cpu_ns"

    def lost_ns(self, subject: Subject) -> float:
        return super().lost_ns(subject) + subject.tally(self.probe).counters["cpu_ns"]


class Recoveries(Toll):
    probe, events, driver = "tcp", "loss recoveries", "loss"
    count_name = count_path = "tcp.episodes"
    lost_name = time_path = "tcp.recovery_ns"
    primary_tail = 95

    def count(self, subject: Subject) -> int:
        return subject.tally(self.probe).counters["episodes"]

    def cpu_ns(self, subject: Subject) -> float:
        return 0

    def process_ns(self, subject: Subject) -> float:
        """The time in which its connections had something to deliver."""
        return max(subject.tally(self.probe).counters["busy_ns"], self.lost_ns(subject))


TOLLS = {toll.probe: toll for toll in (Faults(), Stalls(), Syscalls(), Recoveries())}
