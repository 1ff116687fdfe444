"""A comparison of two sets of captures, ready for any format."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Literal

from mitrace.model.report import SCHEMA, Verdict
from mitrace.model.stacks import NamedStack
from mitrace.model.tally import Json
from mitrace.units import UNAVAILABLE, duration, number, percent

Result = Literal["regressed", "improved", "no-change", "inconclusive"]
CHANGED: tuple[Result, ...] = ("regressed", "improved")

# What a figure is divided by. Work that was traced to its end is taken per run.
Per = Literal["run", "second", "event"]

WHOLE_TARGET = ""  # in place of a process's name


@dataclass
class Row:
    """One metric, of the processes of one name or of the whole target. Less is always better."""

    name: str
    comm: str
    per: Per
    primary: bool
    before: float
    after: float
    ratio: float | None  # None where `before` is 0
    low: float | None
    high: float | None
    n_before: int  # captures
    n_after: int
    events_before: int | None
    events_after: int | None
    result: Result
    note: str | None  # why the result is not what the interval alone suggests


@dataclass
class HostChange:
    name: str
    before: object  # a list, where the hosts of a side disagree
    after: object
    explains: list[str]  # the metrics that it could move
    confounder: bool


@dataclass
class SideSummary:
    captures: int
    hosts: int
    duration_ns: int  # of all its captures


@dataclass
class Growth:
    comm: str
    probe: str
    frames: list[str]  # from the root
    before_ns: int
    after_ns: int


@dataclass
class Comparison:
    result: Result
    per: Per  # of the totals and the stacks
    before: SideSummary
    after: SideSummary
    impact_share: float | None  # of the process's time; negative for an improvement
    extra_cpu_share: float | None  # that the same work needs now
    more_runs: int | None  # a side, to settle an inconclusive result
    metrics: list[Row]
    host_changes: list[HostChange]
    grown_stacks: list[Growth]
    verdicts: list[Verdict]
    notes: list[str]
    # In nanoseconds. Each starts with its process's name, then its probe's.
    stacks_before: Counter[NamedStack]
    stacks_after: Counter[NamedStack]

    def to_json(self) -> Json:
        return {
            "schema": SCHEMA,
            "result": self.result,
            "per": self.per,
            "before": asdict(self.before),
            "after": asdict(self.after),
            "impact_share": self.impact_share,
            "extra_cpu_share": self.extra_cpu_share,
            "more_runs": self.more_runs,
            "metrics": [asdict(row) for row in self.metrics],
            "host_changes": [asdict(change) for change in self.host_changes],
            "grown_stacks": [asdict(growth) for growth in self.grown_stacks],
            "verdicts": [asdict(verdict) for verdict in self.verdicts],
            "notes": self.notes,
        }


def amount(name: str, value: float | None) -> str:
    """A metric's value as people read it. Its name gives the unit."""
    if name.endswith("_ns"):
        return duration(value)
    if name.endswith("_share"):
        return percent(value)
    return f"{value:.2g}" if value is not None and value < 10 else number(value)


def change(ratio: float | None) -> str:
    """A ratio as people read it: `+6.5%`, or `×2.10` once a percentage would be unwieldy."""
    if ratio is None:
        return UNAVAILABLE
    if ratio >= 1.995:
        return f"×{ratio:.2f}" if ratio < 10 else f"×{min(ratio, 999_999):,.0f}"
    return f"{ratio - 1:+.1%}" if abs(ratio - 1) < 0.0995 else f"{ratio - 1:+.0%}"


def setting(value: object) -> str:
    """One side of a `HostChange`, as people read it."""
    if isinstance(value, list):
        return " or ".join(map(setting, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    return str(value) or "none"
