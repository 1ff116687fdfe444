"""A report: the figures and verdicts of one capture, ready for any format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mitrace.model.account import Account, Part, Topic
from mitrace.model.capture import Ending, Header, Interval, ProcessKey
from mitrace.model.remedy import Remedy
from mitrace.model.stacks import Stack
from mitrace.model.tally import Json, Tally
from mitrace.units import percent

SCHEMA = 1

Level = Literal["ok", "info", "warning", "critical"]
LEVELS: tuple[Level, ...] = ("ok", "info", "warning", "critical")


def gravest(*levels: Level) -> Level:
    return max(levels, key=LEVELS.index)


def mildest(*levels: Level) -> Level:
    return min(levels, key=LEVELS.index)


class Culprit(NamedTuple):
    """What a verdict blames: its `cause` in the JSON."""

    part: Part
    object: str | None = None  # a lock, a file or a peer
    function: str | None = None  # the innermost of the program's own


class Hit(NamedTuple):
    """What a verdict's cause did to requests."""

    share: float = 0  # of them
    added_ns: int = 0  # to each of those, on average


class Where(NamedTuple):
    """The code that is most to blame."""

    share: float  # of the verdict's time
    path: str  # callee ← caller

    @property
    def in_words(self) -> str:
        return f"{percent(self.share)} of it comes from {self.path}."


@dataclass
class Verdict:
    id: str
    level: Level
    probe: str
    pids: list[int]
    lost_ns: int
    summary: str  # one plain sentence, with its numbers
    facts: list[str] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)  # the least invasive first
    cause: Culprit | None = None
    where: Where | None = None
    topics: Collection[Topic] = ()  # those that cannot be ruled out while it stands
    requests: Hit | None = None  # None for a target that serves none
    holder: Where | None = None  # the code that has the lock, or the pool's connections

    def reaches(self, level: Level) -> bool:
        return LEVELS.index(self.level) >= LEVELS.index(level)

    @property
    def evidence(self) -> list[str]:
        code = [self.where.in_words] if self.where else []
        return (
            self.facts + code + ([f"Its holder is in {self.holder.path}."] if self.holder else [])
        )

    @property
    def action(self) -> str:
        return " ".join(remedy.in_words for remedy in self.remedies)

    def to_json(self) -> Json:
        return {
            "id": self.id,
            "level": self.level,
            "probe": self.probe,
            "pids": self.pids,
            "lost_ns": self.lost_ns,
            "summary": self.summary,
            "evidence": self.evidence,
            "action": self.action,
            "cause": self.cause._asdict() if self.cause else None,
            "holder": self.holder.path if self.holder else None,
            "requests": self.requests._asdict() if self.requests else None,
            "remedies": [remedy.to_json() for remedy in self.remedies],
        }


@dataclass
class Moment:
    """One step of the timeline, for all processes together."""

    start_ns: int
    duration_ns: int
    # By probe and USAGE: the counters and the `latency` histogram, without tables or stacks.
    tallies: dict[str, Tally]

    def tally(self, name: str) -> Tally:
        return self.tallies.get(name) or Tally()


class BudgetNotes(NamedTuple):
    """Those of a report's notes that only say how it kept to the budget, or did not."""

    sampling: list[str]
    overrun: list[str]


@dataclass
class Report:
    header: Header
    ending: Ending
    start_ns: int
    started: str
    duration_ns: int
    process_count: int
    processes: list[Json]  # worst first
    process_keys: list[ProcessKey]  # of those
    others: Json
    total: Json
    account: Account | None  # of all processes, if a probe ran that opens one
    system: dict[str, Json]  # by probe
    verdicts: list[Verdict]  # worst first
    ruled_out: list[Topic]
    quality: Json
    budget_notes: BudgetNotes
    timeline: list[Moment]
    # All that was seen in each moment. Only a report in full has them, and its lists are not cut.
    steps: list[Interval]
    trace: Interval  # the sum of it all
    moments: list[Json]  # the timeline's figures
    stacks: dict[str, Counter[Stack]]  # by probe; each starts with its process's label

    @property
    def in_full(self) -> bool:
        return bool(self.steps)

    def to_json(self) -> Json:
        return {
            "schema": SCHEMA,
            "mitrace": self.header.version,
            "started": self.started,
            "duration_ns": self.duration_ns,
            "target": self.header.target,
            "host": self.header.host,
            "command": self.ending.command,
            "processes": self.processes,
            "others": self.others,
            "total": self.total,
            "system": self.system,
            "timeline": self.moments,
            "verdicts": [verdict.to_json() for verdict in self.verdicts],
            "quality": self.quality,
            "companions": self.ending.companions,
        }
