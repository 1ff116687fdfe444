"""A capture: a header, a stream of intervals, and how the trace ended."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from mitrace.model.holds import NUMBER, Text
from mitrace.model.tally import Json, Tally
from mitrace.model.views import Count, Fact, Table, TallyView, View

# Any tally can break its counters down in tables of these names. A pool is the threads whose names
# differ only in their digits. Only the busiest threads of each interval have a row.
BY_POOL, BY_THREAD = "by_pool", "by_thread"


class ThreadUsage(TallyView):
    """Each is summed over threads."""

    wall_ns = Count()
    cpu_ns = Count()
    waiting_ns = Count()  # runnable, without a CPU
    # Where the kernel's timer ticks found it. They only divide `cpu_ns`, which is exact.
    user_ticks_ns = Count()
    kernel_ticks_ns = Count()
    throttled_ns = Count()  # the part of `waiting_ns` that a CPU quota caused
    # About what a hypervisor took. Some kernels leave that out of `cpu_ns`, and some count it in.
    stolen_ns = Count()
    stolen_cpu_ns = Count()
    comm = Fact(str, Text.PROGRAM)  # of a thread


NOBODY = "(nobody)"  # a neighbour's name, where the CPU was idle or its user is out of sight


class Neighbour(TallyView):
    """`cost_ns` is for how long the process queued while one of this name had the CPU."""

    pid = Fact(int)


class Usage(ThreadUsage):
    """Beside the probes' tallies, every process has one of the kernel's own counters."""

    name = "usage"

    lifetime_ns = Count()
    summed_processes = Count()  # the brief ones that it stands for
    faults = Count()
    switches = Count()
    reads_and_writes = Count()  # syscalls
    behind_tracer_ns = Count()  # at most this much of `waiting_ns` was for mitrace's own process
    cpu_taken_by_tracer_ns = Count()  # about how much more it would have run without that process
    standing_overhead_ns = Count()  # what the programs that are never paused added
    stacks_overhead_ns = Count()  # and what copying stacks did
    # The one that throttled it: `cgroup`, `version`, `quota_us` and `period_us`.
    quota = Fact(dict, {"cgroup": Text.CGROUP})
    memory_high = Fact(int)  # the lowest over it, in bytes
    memory_high_file = Fact(str, Text.CGROUP)
    memory_limit = Fact(int)  # the lowest of any kind
    memory_limit_file = Fact(str, Text.CGROUP)
    container = Fact(str, Text.HANDLE)  # its name or id; NAMESPACE/POD/CONTAINER in Kubernetes
    unit = Fact(str, Text.HANDLE)  # of systemd
    defences = Fact(list, Text.TERM)  # against speculation, of its own
    # Both are set once some of the CPUs that it may use spend much time in interrupts.
    allowed_cpus = Fact(list, NUMBER)
    calm_cpus = Fact(list, NUMBER)
    by_pool = Table(ThreadUsage, BY_POOL, keys=Text.PROGRAM)
    by_thread = Table(ThreadUsage, BY_THREAD, keys=NUMBER)
    neighbours = Table(Neighbour, keys=Text.PROGRAM)  # only if a probe watched who had the CPU
    # Those that it started. `latency` and `cost_ns` are of their lives, from the fork to the exit.
    short_programs = Table(TallyView, keys=Text.PROGRAM)


USAGE = Usage.name

COMPANION_OK = "ok"
DROPPED_IN_KERNEL = ("events", "stacks", "threads", "connections")


class ProcessKey(NamedTuple):
    pid: int
    # Since boot, to the clock tick. It tells a process from one that reuses its PID, and from what
    # it becomes if it runs another program during the trace.
    start_ns: int
    group: str = ""  # with PID 0: the name of several processes summed, or of an unknown one


# For events that belong to some process, but to none that is known.
UNKNOWN_OWNER = ProcessKey(0, 0, "[unknown owner]")


@dataclass
class Process:
    comm: str
    tallies: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def tally(self, name: str) -> Tally:
        """The tally to read. An empty one stands in for one that it lacks."""
        return self.tallies.get(name) or Tally()

    def view(self, view_type: type[View]) -> View:
        return view_type(self.tally(view_type.name))

    def merge(self, other: Process) -> None:
        for name, tally in other.tallies.items():
            self.tallies[name].merge(tally)

    def copy(self) -> Process:
        copy = Process(self.comm)
        copy.merge(self)
        return copy


@dataclass
class Interval:
    start_ns: int  # since the epoch, UTC
    duration_ns: int = 0
    processes: dict[ProcessKey, Process] = field(default_factory=dict)
    # By probe: what belongs to no one process, such as khugepaged's CPU time.
    system: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    # By probe: how long it was switched off to keep within the budget. Tallies are scaled already.
    paused_ns: Counter[str] = field(default_factory=Counter)
    # By kind: what did not fit a table or a buffer. `NAME_probe` means that the probe has stopped.
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def tally(self, key: ProcessKey, probe: str) -> Tally:
        """The tally to add to, made if need be."""
        if key not in self.processes:
            self.processes[key] = Process(key.group)
        return self.processes[key].tallies[probe]

    def view(self, key: ProcessKey, view_type: type[View]) -> View:
        """The same as a view."""
        return view_type(self.tally(key, view_type.name))

    def merge(self, later: Interval) -> None:
        self.duration_ns += later.duration_ns
        for key, process in later.processes.items():
            if key not in self.processes:
                self.processes[key] = Process(process.comm)
            self.processes[key].comm = process.comm
            self.processes[key].merge(process)
        for probe, tally in later.system.items():
            self.system[probe].merge(tally)
        self.paused_ns.update(later.paused_ns)
        self.dropped.update(later.dropped)
        self.notes += [note for note in later.notes if note not in self.notes]


@dataclass
class Header:
    version: str  # of mitrace
    started_ns: int  # since the epoch, UTC
    probes: list[str]  # those that ran
    target: Json  # `kind` and `name`; never a command's arguments
    options: Json
    host: Json
    # By probe: the settings and calibrations that its figures must be read against.
    context: dict[str, Json] = field(default_factory=dict)
    # What cannot be measured here and why, by its path in a process's JSON: "thp.collapses".
    unavailable: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass
class Ending:
    # "duration", "exit" or "signal". It stays None in a capture that was cut short.
    reason: str | None = None
    # For a command: `exit_code`, `wall_ns`, `user_ns` and `system_ns`, None while it still runs.
    command: Json | None = None
    # Other tools that ran beside the trace: `name`, `command`, `output` and `status`, which is
    # COMPANION_OK or the rest of a sentence that starts with the name.
    companions: list[Json] = field(default_factory=list)

    @property
    def command_failed(self) -> bool:
        """Ctrl-C reaches the command too, and is no failure of its own."""
        return bool(self.command and self.command["exit_code"] and self.reason != "signal")


@dataclass
class Capture:
    header: Header
    intervals: Iterable[Interval]  # may be readable only once
    ending: Ending = field(default_factory=Ending)  # filled in as `intervals` runs out
