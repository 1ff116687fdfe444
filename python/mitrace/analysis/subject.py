"""What figures and verdicts are about: one process, or several taken together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from mitrace.analysis.ledger import Ledger
from mitrace.model import shapes
from mitrace.model.capture import USAGE, Header, Interval, Process, ProcessKey, Usage
from mitrace.model.tally import Json, Tally
from mitrace.model.views import TallyView, View
from mitrace.privacy.masking import is_masked


@dataclass(eq=False)
class Subject:
    header: Header
    trace: Interval  # the whole trace, for all processes
    keys: Sequence[ProcessKey]  # the subject's own, worst first
    in_full: bool = False  # whether its figures list every row
    ledger: Ledger | None = field(default=None, init=False)  # once `ledger_of` has drawn it up

    def listed(self, rows: int) -> slice:
        """The part of a ranked list that its figures hold."""
        return slice(None if self.in_full else rows)

    def part(self, keys: Sequence[ProcessKey]) -> Subject:
        """Some of its processes. Each such part is added up only once."""
        chosen = tuple(keys)
        if chosen == tuple(self.keys):
            return self
        if chosen not in self._parts:
            self._parts[chosen] = replace(self, keys=keys)
        return self._parts[chosen]

    def divided(self, table: str) -> dict[str, Subject]:
        """Its pools or its threads, each as if it were a process."""
        if table not in self._divisions:
            tallies: defaultdict[str, Process] = defaultdict(lambda: Process(""))
            for name, tally in self.process.tallies.items():
                for key, row in tally.tables.get(table, {}).items():
                    tallies[key].tallies[name] = row
            keys = self.keys[:1]
            self._divisions[table] = {
                key: Subject(self.header, Interval(0, self.duration_ns, {keys[0]: it}), keys)
                for key, it in tallies.items()
                if USAGE in it.tallies
            }
        return self._divisions[table]

    @cached_property
    def _divisions(self) -> dict[str, dict[str, Subject]]:
        return {}

    @cached_property
    def _parts(self) -> dict[tuple[ProcessKey, ...], Subject]:
        return {}

    @cached_property
    def process(self) -> Process:
        members = [self.trace.processes[key] for key in self.keys]
        if len(members) == 1:
            return members[0]
        names = {member.comm for member in members}
        merged = Process(names.pop() if len(names) == 1 else "")
        for member in reversed(members):  # so that the worst one's facts hold
            merged.merge(member)
        return merged

    @cached_property
    def name(self) -> str:
        """What a sentence calls it. Some of a name's processes must not pass for all of them."""
        name = self.process.comm or ("the host" if self._is_host else "the target")
        own = set(self.keys)
        others = (it for key, it in self.trace.processes.items() if key not in own)
        if self.pids and any(
            it.comm == name and it.view(Usage).container == self.container for it in others
        ):
            more = len(self.keys) - 1
            name += f" ({self.pids[0]}{f' and {more} more' * bool(more)})"
        among_many = self.header.target["kind"] in ("all", "cgroup", "comm")
        return f"{name} in {self.container}" if among_many and self.container else name

    @cached_property
    def container(self) -> str | None:
        """The one that all of it runs in."""
        found = {self.trace.processes[key].view(Usage).container for key in self.keys}
        return found.pop() if len(found) == 1 else None

    @property
    def _is_host(self) -> bool:
        return bool(self.header.target["kind"] == "all")

    @property
    def pids(self) -> list[int]:
        """One that ran several programs has a key for each."""
        return list(dict.fromkeys(key.pid for key in self.keys if key.pid))

    @property
    def selector(self) -> list[str]:
        """The flag that picks all of it again, in a command of ours."""
        kind, name = self.header.target["kind"], self.header.target["name"]
        if kind in ("comm", "cgroup", "unit", "container", "pod") and not is_masked(name):
            return _flag(kind, name)
        comm = self.process.comm
        if kind != "command" and len(self.pids) > 1 and comm and not is_masked(comm):
            return _flag("comm", comm)
        return ["-p", self.pid]

    @property
    def pid(self) -> str:
        """For a command to copy. One that mitrace started has ended, so its PID is of no use."""
        gone = self.header.target["kind"] == "command"
        return str(self.pids[0]) if self.pids and not gone else "PID"

    def view(self, view_type: type[View]) -> View:
        return self.process.view(view_type)

    def of_probe(self, probe: str) -> TallyView:
        """What any probe's tally has."""
        return TallyView(self.process.tally(probe))

    def system(self, view_type: type[View]) -> View:
        """What a probe saw that belongs to no one process."""
        return view_type(self.trace.system.get(view_type.name) or Tally())

    def context(self, name: str, shape: shapes.Shape) -> Json:
        """Raises `InvalidError` if the capture's does not have this shape."""
        context = self.header.context.get(name, {})
        shapes.check(context, shape, f"the context {name}")
        return context

    def measures(self, path: str) -> bool:
        """Is the figure at this path in a process's JSON available?"""
        return not any(f"{path}.".startswith(f"{gap}.") for gap in self.header.unavailable)

    @cached_property
    def usage(self) -> Usage:
        return self.view(Usage)

    @property
    def cpu_ns(self) -> int:
        return self.usage.cpu_ns

    @property
    def duration_ns(self) -> int:
        return self.trace.duration_ns

    @property
    def lifetime_ns(self) -> int:
        """For how much of the trace it existed."""
        return min(self.duration_ns, self.usage.lifetime_ns) or self.duration_ns

    def traced_share(self, probe: str) -> float:
        return 1 - self.trace.paused_ns[probe] / self.duration_ns if self.duration_ns else 1.0


def _flag(name: str, value: str) -> list[str]:
    return [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]
