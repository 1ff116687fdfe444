"""How much lost time is too much. Every threshold that grades the ledger is here, with its reason.

A level is the mildest that a loss earns by its share, by its size and by its ceiling. Each of those
climbs one level at a time, so a little more lost time can never skip a level.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mitrace.analysis.ledger import Ledger, Row, total_ns
from mitrace.analysis.subject import Subject
from mitrace.model.report import Level, gravest, mildest
from mitrace.units import MS, SECOND, ratio

# Of a warning's limit. What comes this near is `info`, and is not ruled out.
NEARLY = 0.75


class Limits(NamedTuple):
    warning: float
    critical: float

    def grade(self, value: float) -> Level:
        if value >= self.warning:
            return "critical" if value >= self.critical else "warning"
        return "info" if value >= NEARLY * self.warning else "ok"


# Shares, by how much of such a cost a healthy program has.
HARDLY_ANY = Limits(0.05, 0.25)  # a stall, or what one setting would all but remove
A_LITTLE = Limits(0.10, 0.40)  # work that gives the program nothing
SOME = Limits(0.20, 0.50)  # a part of any program's work, such as getting memory or a lock
PLENTY = Limits(1 / 3, 2 / 3)  # what comes with load; at a third, work takes half as long again
MOST = Limits(0.5, 1)  # waste in requests that are quick in spite of it


def _from(least: float) -> Limits:
    """For a condition of an alarm. What only just meets it is not yet critical."""
    return Limits(least, least / NEARLY)


# A large share of next to nothing is no incident. So a loss must also reach this much,
LOST_NS = _from(25 * MS)
# and this share of the trace,
NOTICEABLE = _from(0.01)
# or this one, if even a quiet process has some of it.
SUSTAINED = _from(0.10)

# One stall is enough if a person would notice it, and timeouts fire at a second.
STALL_NS = Limits(100 * MS, SECOND)
# Waiting for a lock or a disk is less of a surprise.
LONG_WAIT_NS = Limits(SECOND, 5 * SECOND)

# Clients give a long poll a timeout of a second or more.
LONG_POLL_NS = NEARLY * SECOND

# CPU time limits a process if a thread wants a CPU for most of its time,
BUSY = _from(0.6)
# or does each piece of work for so long that somebody waits for it.
LONG_TURN_NS = _from(2 * MS)

# Slow requests are an alarm from this share of all, but fewer than several may be chance.
TAIL, SEVERAL = 0.01, 3
# They are critical if most take so many times what is slow.
VERY_SLOW = 2
# A cause that has this share of their time explains much of it.
MUCH = 1 / 3


class Share(NamedTuple):
    time_ns: float
    whole_ns: float
    of: str  # what the whole is, for a sentence
    at_most: Level = "critical"

    @property
    def value(self) -> float:
        return ratio(self.time_ns, self.whole_ns)


class Ceiling(NamedTuple):
    level: Level
    why: str = ""  # a sentence, for when it keeps a verdict from being an alarm
    for_a_server: Level = "critical"  # lower, where timed requests take the place of a guess


class Scale(NamedTuple):
    # The ways in which to look at some rows. The gravest holds.
    shares: Callable[[Subject, Ledger, Sequence[Row]], Iterable[Share]]
    limits: Limits
    of_trace: Limits = NOTICEABLE
    longest_ns: Limits | None = None
    ceiling: Callable[[Subject], Ceiling] = lambda _: Ceiling("critical")

    def grade(self, subject: Subject, share: Share) -> Level:
        size = size_of(subject, share.time_ns, self.of_trace)
        return mildest(self.limits.grade(share.value), size, share.at_most)


def size_of(subject: Subject, lost_ns: float, of_trace: Limits = NOTICEABLE) -> Level:
    """The most that a loss of this size can be, whatever it is a share of."""
    return mildest(LOST_NS.grade(lost_ns), of_trace.grade(ratio(lost_ns, subject.duration_ns)))


def of_cpu_time(subject: Subject, _: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    running_ns = total_ns(row for row in rows if row.state == "running")
    yield Share(running_ns, subject.cpu_ns, "its CPU time")


def _of_untraced_cpu_time(_: Subject, ledger: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    """Tracing a syscall can cost as much as making it, and would hide that share."""
    yield Share(total_ns(rows), ledger.own_cpu_ns, "its CPU time")


def of_all_time(_: Subject, ledger: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    yield Share(total_ns(rows), ledger.account.thread_ns, "its time")


def of_time_wanting_a_cpu(_: Subject, ledger: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    off_ns = total_ns(row for row in rows if row.state != "running")
    wanted_ns = off_ns + ledger.thread_ns(lambda row: row.state == "running")
    yield Share(total_ns(rows), wanted_ns, "the time that it wants a CPU")


def of_working_time(_: Subject, ledger: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    yield Share(total_ns(rows), ledger.account.working_ns, "its working time")


def of_worst_thread(subject: Subject, rows: Sequence[Row]) -> Share:
    threads: Counter[str] = Counter()
    for row in rows:
        threads.update({tid: round(share * row.time_ns) for tid, share in row.threads.items()})
    return Share(max(threads.values(), default=0), subject.lifetime_ns, "one thread's time")


def _as_a_stall(subject: Subject, ledger: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    yield from of_cpu_time(subject, ledger, rows)
    yield from of_all_time(subject, ledger, rows)
    yield of_worst_thread(subject, rows)


def _as_a_wait(subject: Subject, ledger: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    """Busy threads must not hide a blocked pool, nor a blocked thread in their own."""
    yield from of_working_time(subject, ledger, rows)
    for name, pool in ledger.pools().items():
        lost_ns = sum(row.time_ns * row.pools.get(name, 0) for row in rows)
        yield Share(lost_ns, pool.account.working_ns, f"the working time of its threads {name}")
    # The rest of its pool gets on with the work.
    yield of_worst_thread(subject, rows)._replace(at_most="warning")


def _unless_cpu_is_spare(subject: Subject) -> Ceiling:
    """Would it get on noticeably faster if its work took less CPU time?"""
    usage, sustained_ns = subject.usage, SUSTAINED.warning * subject.duration_ns
    wanted_ns = usage.cpu_ns + usage.waiting_ns
    threads = [usage, *(it for _, it in usage.by_thread.items() if it.wall_ns >= sustained_ns)]
    busy = [ratio(it.cpu_ns + it.waiting_ns, it.wall_ns) for it in threads]
    # A command's processes may take turns, and an old capture has no threads to go by.
    # Nor has a sum of light processes, but those run side by side.
    if subject.header.target["kind"] == "command" or (subject.pids and not usage.by_thread):
        busy.append(ratio(wanted_ns, subject.lifetime_ns))
    queueing = RUN_QUEUE.grade(subject, Share(usage.waiting_ns, wanted_ns, ""))
    shortage = gravest("info", BUSY.grade(max(busy)), queueing)
    level = gravest(shortage, LONG_TURN_NS.grade(usage.cpu_ns / max(1, usage.switches)))
    cpus = subject.cpu_ns / max(1, subject.lifetime_ns)
    why = f"That is no alarm: it uses {cpus:.2f} CPUs, and has time to spare."
    return Ceiling(level, why, for_a_server=shortage)


# CPU time that could be saved is an alarm only where CPU time is the limit.
WASTE = Scale(of_cpu_time, SOME, ceiling=_unless_cpu_is_spare)
ENTRY = WASTE._replace(shares=_of_untraced_cpu_time, limits=A_LITTLE)
STALL = Scale(_as_a_stall, HARDLY_ANY, longest_ns=STALL_NS)
WAIT = Scale(_as_a_wait, SOME, SUSTAINED, LONG_WAIT_NS)
# One long wait for a peer, or one thread's, may be a long poll.
PEER = Scale(of_working_time, SOME, SUSTAINED)
RUN_QUEUE = Scale(of_time_wanting_a_cpu, PLENTY, SUSTAINED)
