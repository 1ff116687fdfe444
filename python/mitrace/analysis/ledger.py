"""The ledger: where all the time of a subject's threads went, as rows that add up.

A row is some time that was spent for one cause, on one object. Probes supply the rows that they
saw, and `bookkeeping.ledger_of` settles them against the kernel's own counters, so that:

- Each nanosecond has one owner. Where two probes saw the same time, the more specific cause keeps
  it: compaction over a page fault over a syscall, and packet loss over a slow peer.
- The rows of threads add up to exactly the threads' time. What no probe claims is in a row too.
- Each row stands as held, idle or unclear.

The account, the verdicts, `top` and the metrics read it, and work out no lost time of their own.

A capture keeps a cause's time by object, by stack and by thread, but not by all three at once. So
each object has a row, and the stacks, threads and pools of its cause divide that row's time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from mitrace.model.account import RUNNING, Account, Part, Topic
from mitrace.model.histogram import Histogram
from mitrace.model.stacks import Stack

if TYPE_CHECKING:
    from mitrace.analysis.causes.finding import Finding
    from mitrace.analysis.causes.scales import Scale
    from mitrace.model.remedy import Remedy

# - held:    work was under way, or waited for this
# - idle:    known to be waiting for new work
# - unclear: it may be either, so it is never part of an all-clear and rules nothing out
Standing = Literal["held", "idle", "unclear"]
# The three times that the scheduler counts for each thread.
State = Literal["running", "queued", "asleep"]
# Only the time of threads adds up to a known total. The others pass side by side with it.
Whose = Literal["thread", "connection", "child", "request", "goroutine"]
# How sure a row's time is. If there is too little time for all rows, the later ones here give way.
# - inferred:  it has only what it takes over from other rows
# - timed:     measured
# - estimated: from samples, or from a count and a price
# - scaled:    timed in the budget's short windows, in which tracing makes it longer
# - modelled:  mitrace's own cost, some of which is inside what the probes time
Basis = Literal["inferred", "timed", "estimated", "scaled", "modelled"]

Samples = Mapping[Stack, int]  # only their proportions matter


class Holder(TypedDict):
    pid: int
    tid: int | None  # None where the whole process holds it
    comm: str


class Holding(NamedTuple):
    """What those do who have the lock, or a pool's connections. That is where the cure lies."""

    doing: str
    part: Part
    length_ns: int  # each time; 0 if that is not known
    samples: Samples

    @property
    def is_asleep(self) -> bool:
        return self.part not in RUNNING


class Cause(NamedTuple):
    """One way in which time is spent, with all that is needed to judge it and to cure it."""

    name: str  # the same in every capture
    words: str  # for a table
    doing: str  # completes "It spends 40% of its time", with {} for the object
    part: Part
    standing: Standing = "held"
    topics: tuple[Topic, ...] = ()  # those that a verdict on it blames
    verdict: str = ""  # the id under which it is raised, if it ever is
    scale: Scale | None = None  # how much of it is too much
    usual_ns: int = 0  # a healthy service has any number of such waits, up to this long
    counted_with: tuple[str, ...] = ()  # causes that add to its share, though not to its time
    is_waste: bool = False  # it is asleep, and yet spread over all requests as wasted CPU time is
    say: Callable[[Finding], str] | None = None  # the summary, if the plain one will not do
    explain: Callable[[Finding], str] = lambda _: ""  # a sentence that follows any summary
    facts: Callable[[Finding], list[str]] = lambda _: []
    advise: Callable[[Finding], list[Remedy]] = lambda _: []

    @property
    def holds_up(self) -> bool:
        return self.standing == "held"


class Row(NamedTuple):
    cause: Cause
    state: State
    time_ns: int  # 0 says that it was measured, and there was none
    object: str = ""  # the lock, file or peer
    holder: Holder | None = None
    holding: Holding | None = None
    lengths: Histogram | None = None  # of the single waits that have ended
    longest_ns: int = 0  # of any single wait, ended or not
    # Read on demand. Rows that have the same stacks share this very function.
    samples: Callable[[], Samples] = dict
    threads: Mapping[str, float] = {}  # by TID, the share of it that each of the busiest had
    pools: Mapping[str, float] = {}  # the same by pool
    whose: Whose = "thread"
    is_unread: bool = False  # of a request: before a thread had taken it up
    basis: Basis = "timed"
    takes_over: tuple[str, ...] = ()  # the causes under which other probes count the same time
    probe: str = ""  # filled in by the bookkeeping; "" for the kernel's own counters

    def covers(self, name: str) -> bool:
        """May it take over time on this object? One peer's trouble explains no other's."""
        return self.cause.part != "network" or self.object in ("", name)

    @property
    def is_lost(self) -> bool:
        """Was there work to do, which did not get on?"""
        return self.cause.holds_up and self.cause.part not in RUNNING


@dataclass
class Ledger:
    rows: Sequence[Row]
    pools: Callable[[], Mapping[str, Ledger]] = dict  # that of each pool of threads, by its name

    def of(self, *causes: str) -> list[Row]:
        return [row for row in self.rows if row.cause.name in causes]

    def thread_ns(self, where: Callable[[Row], bool]) -> int:
        return total_ns(row for row in self.rows if row.whose == "thread" and where(row))

    @cached_property
    def own_cpu_ns(self) -> int:
        """The CPU time that it would have used untraced."""
        return self.thread_ns(lambda row: row.state == "running" and row.cause.part != "tracer")

    @cached_property
    def lost_ns(self) -> int:
        """By its threads, or by whatever else of it lost more."""
        lost: Counter[Whose] = Counter()
        for row in self.rows:
            lost[row.whose] += row.time_ns * row.is_lost
        return max(lost.values(), default=0)

    @cached_property
    def account(self) -> Account:
        account = Account({}, {}, 0)
        parts_ns, working_ns = account.parts_ns, account.working_parts_ns
        for row in self.rows:
            if row.whose == "thread":
                part, standing = row.cause.part, row.cause.standing
                parts_ns[part] = parts_ns.get(part, 0) + row.time_ns
                working_ns[part] = working_ns.get(part, 0) + row.time_ns * (standing == "held")
                account.unclear_ns += row.time_ns * (standing == "unclear")
        return account


def total_ns(rows: Iterable[Row]) -> int:
    return sum(row.time_ns for row in rows)


def by_stack(rows: Iterable[Row]) -> Counter[Stack]:
    """Their time, divided as their samples are. That of a row without any is left out."""
    times_ns: Counter[Callable[[], Samples]] = Counter()
    for row in rows:
        times_ns[row.samples] += row.time_ns
    stacks: Counter[Stack] = Counter()
    for read, time_ns in times_ns.items():
        samples = read() if time_ns else {}
        sampled = max(1, sum(samples.values()))
        for stack, weight in samples.items():
            stacks[stack] += weight * time_ns // sampled
    return stacks


def ending_in(stacks: Samples, *markers: str) -> Callable[[], Samples]:
    """For `Row.samples`, from a probe whose stacks end in the words for their cause."""
    names = {f"[{words}]" for words in markers}
    return lambda: {stack: ns for stack, ns in stacks.items() if stack[-1].name in names}
