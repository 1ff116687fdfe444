"""What figures and verdicts are about: one process, or several taken together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mitrace.model.capture import USAGE, Header, Interval, Process, ProcessKey
from mitrace.model.tally import Json, Tally


@dataclass
class Subject:
    header: Header
    trace: Interval  # the whole trace, for all processes
    keys: Sequence[ProcessKey]  # the subject's own, worst first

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

    @property
    def name(self) -> str:
        """What a sentence calls it."""
        return self.process.comm or ("the host" if self._is_host else "the target")

    @property
    def _is_host(self) -> bool:
        return bool(self.header.target["kind"] == "all")

    @property
    def pids(self) -> list[int]:
        return [key.pid for key in self.keys if key.pid]

    @property
    def selector(self) -> str:
        """The flag that picks it in a command of ours, or of most tracing tools."""
        return f"-p {self.pids[0] if self.pids else 'PID'}"

    def tally(self, probe: str) -> Tally:
        return self.process.tallies.get(probe) or Tally()

    def context(self, probe: str) -> Json:
        return self.header.context.get(probe, {})

    def measures(self, path: str) -> bool:
        """Is the figure at this path in a process's JSON available?"""
        return not any(f"{path}.".startswith(f"{gap}.") for gap in self.header.unavailable)

    @property
    def usage(self) -> Counter[str]:
        return self.tally(USAGE).counters

    @property
    def cpu_ns(self) -> int:
        return self.usage["cpu_ns"]

    @property
    def duration_ns(self) -> int:
        return self.trace.duration_ns

    @property
    def lifetime_ns(self) -> int:
        """For how much of the trace it existed."""
        return min(self.duration_ns, self.usage["lifetime_ns"]) or self.duration_ns

    def traced_share(self, probe: str) -> float:
        return 1 - self.trace.paused_ns[probe] / self.duration_ns if self.duration_ns else 1.0
