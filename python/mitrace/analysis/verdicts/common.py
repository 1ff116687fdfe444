"""What the rules of all probes share: how a loss is graded, and some phrases."""

from __future__ import annotations

from typing import NamedTuple

from mitrace.analysis.subject import Subject
from mitrace.model.report import Level
from mitrace.model.stacks import hot_paths, marker
from mitrace.model.views import TallyView
from mitrace.units import MS, duration, percent, ratio

# A large share of next to nothing is no finding: a loss must reach both of these.
MIN_LOST_NS = 25 * MS
MIN_LOST_SHARE_OF_TRACE = 0.01

IDLE_CPU_SHARE = 0.01

DEEPER_ARGUMENTS = {
    "runqlat": "{selector} 10 1",
    "offcputime": "{selector} 10",
    "drsnoop": "{selector} -d 10",
    "biolatency": "-D 10 1",
}


class Limits(NamedTuple):
    warning: float
    critical: float

    def grade(self, value: float) -> Level:
        if value >= self.critical:
            return "critical"
        return "warning" if value >= self.warning else "ok"


# For time in which a thread makes no progress at all: as a share of its time, and in one piece.
STALL_SHARE = Limits(warning=0.05, critical=0.25)
STALL_NS = Limits(warning=100 * MS, critical=1000 * MS)


def matters(subject: Subject, lost_ns: int) -> bool:
    return lost_ns >= max(MIN_LOST_NS, MIN_LOST_SHARE_OF_TRACE * subject.duration_ns)


def grade_stall(subject: Subject, lost_ns: int, share: float, longest_ns: int) -> Level:
    levels = {STALL_NS.grade(longest_ns)}
    if matters(subject, lost_ns):
        levels.add(STALL_SHARE.grade(share))
    return "critical" if "critical" in levels else "warning" if "warning" in levels else "ok"


def is_idle(subject: Subject) -> bool:
    return subject.cpu_ns + subject.usage.waiting_ns < IDLE_CPU_SHARE * subject.duration_ns


def idleness(subject: Subject) -> str:
    return (
        f"{subject.name} is idle: it used {duration(subject.cpu_ns)} of CPU time in "
        f"{duration(subject.duration_ns)}"
    )


def where_time_went(subject: Subject) -> str:
    wall_ns, waiting_ns = subject.usage.wall_ns, subject.usage.waiting_ns
    running, waiting = ratio(subject.cpu_ns, wall_ns), ratio(waiting_ns, wall_ns)
    return (
        f"Its threads spent {percent(running)} of their time on a CPU, {percent(waiting)} waiting "
        f"for one or throttled, and {percent(max(0, 1 - running - waiting))} asleep."
    )


def top_path(events: TallyView, cause: str) -> list[str]:
    """A line of evidence on the code that is most to blame, if any stack was taken."""
    paths = hot_paths(events.stacks, marker(cause))
    return [f"{percent(share)} of it comes from {path}." for path, share in paths[:1]]


def confirm(subject: Subject, probe: str) -> str:
    return (
        f"Confirm: run `mitrace {probe} {subject.selector} -o FILE` before and after, "
        "then `mitrace compare` on the two files."
    )


def deeper(subject: Subject, tool: str) -> str:
    """The command for ten seconds of a tool that looks beyond mitrace, as this host spells it."""
    arguments = DEEPER_ARGUMENTS[tool].format(selector=subject.selector)
    if program := subject.context("companions", {str: str}).get(tool):
        return f"`{program} {arguments}`"
    return f"`{tool} {arguments}`, from libbpf-tools or bcc"
