"""Drawing up a ledger: the probes' rows, settled against the scheduler's own counters."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import get_args

from mitrace.analysis.causes import cpu, unclear
from mitrace.analysis.ledger import Basis, Cause, Ledger, Row, Samples, State, total_ns
from mitrace.analysis.subject import Subject
from mitrace.model.account import Part
from mitrace.model.capture import BY_POOL, USAGE, ThreadUsage
from mitrace.registry import about, reporting
from mitrace.units import ratio

USER = Cause("user", "own code", "running its own code", "user")
KERNEL = Cause("kernel", "kernel", "running in the kernel", "kernel")
TRACER = Cause("tracer", "tracing", "running mitrace's probes", "tracer")
BEHIND_TRACER = Cause("behind_tracer", "behind mitrace", "queued behind mitrace", "runqueue")


def ledger_of(subject: Subject) -> Ledger:
    if subject.ledger is None:
        subject.ledger = Ledger(_settled(subject), partial(ledgers_by, subject, BY_POOL))
    return subject.ledger


def ledgers_by(subject: Subject, table: str) -> dict[str, Ledger]:
    """Those of its pools or its threads."""
    return {name: ledger_of(it) for name, it in subject.divided(table).items()}


def kernel_share(usage: ThreadUsage) -> float:
    return ratio(usage.kernel_ticks_ns, usage.kernel_ticks_ns + usage.user_ticks_ns)


def _settled(subject: Subject) -> list[Row]:
    usage = subject.usage
    running_ns = min(usage.cpu_ns, usage.wall_ns)
    queued_ns = min(usage.waiting_ns, usage.wall_ns - running_ns)
    asleep_ns = usage.wall_ns - running_ns - queued_ns
    ticked_ns = round(running_ns * kernel_share(usage))
    rows, empty = _claimed(subject)
    _give_one_owner(rows)
    if usage.kernel_ticks_ns:
        rows = _within_ticks(rows, ticked_ns)
    running, asleep = _fitted(rows, "running", running_ns), _fitted(rows, "asleep", asleep_ns)

    # Ticks are coarse, so they only divide the running time that no probe has claimed.
    unclaimed_ns = running_ns - total_ns(running)
    in_kernel_ns = total_ns(row for row in running if row.cause.part not in ("user", "steal"))
    kernel_ns = min(unclaimed_ns, max(0, ticked_ns - in_kernel_ns))
    throttled_ns = min(usage.throttled_ns, queued_ns)
    behind_ns = min(usage.behind_tracer_ns, queued_ns - throttled_ns)
    queued = _fitted(rows, "queued", queued_ns - throttled_ns - behind_ns)
    looked = any(about(probe).sees_sleep for probe in subject.header.probes)
    return [
        *running,
        Row(USER, "running", unclaimed_ns - kernel_ns, samples=_profile(subject, "user")),
        Row(KERNEL, "running", kernel_ns, samples=_profile(subject, "kernel")),
        Row(cpu.THROTTLED, "queued", throttled_ns, samples=_profile(subject, "cpu_throttled")),
        Row(BEHIND_TRACER, "queued", behind_ns),
        *queued,
        Row(cpu.QUEUED, "queued", queued_ns - throttled_ns - behind_ns - total_ns(queued)),
        *asleep,
        Row(unclear.MISSED if looked else unclear.UNSEEN, "asleep", asleep_ns - total_ns(asleep)),
        *(row for row in rows if row.whose != "thread"),
        *empty,
    ]


def _claimed(subject: Subject) -> tuple[list[Row], list[Row]]:
    """The rows to settle, and those that only say that their part was measured."""
    probes = subject.header.probes
    overhead_ns = sum(subject.of_probe(probe).overhead_ns for probe in probes)
    rows, empty = [Row(TRACER, "running", max(0, overhead_ns), basis="modelled")], []
    if subject.context(USAGE, {"counts_steal": bool}):
        stolen = Row(cpu.STOLEN, "asleep", max(0, subject.usage.stolen_ns), basis="estimated")
        in_cpu_time_ns = max(0, subject.usage.stolen_cpu_ns)
        rows += [stolen, stolen._replace(state="running", time_ns=in_cpu_time_ns)]
    for probe in probes:
        for row in reporting(probe).rows(subject):
            if row.time_ns or row.longest_ns or row.cause.counted_with:
                rows.append(row._replace(time_ns=max(0, row.time_ns), probe=probe))
            else:
                empty.append(row)
    return rows, empty


def _give_one_owner(rows: list[Row]) -> None:
    """Rows take over in turn, the more general first, so that time can pass through several."""
    takers = [at for at, row in enumerate(rows) if row.takes_over and row.time_ns]
    general = {name for at in takers for name in rows[at].takes_over}
    for at in sorted(takers, key=lambda it: rows[it].cause.name not in general):
        taker, wanted_ns = rows[at], rows[at].time_ns
        for name in taker.takes_over:
            wanted_ns -= _give_up(rows, name, taker, wanted_ns)
        if taker.basis == "inferred":
            rows[at] = taker._replace(time_ns=taker.time_ns - wanted_ns)


def _give_up(rows: list[Row], cause: str, taker: Row, wanted_ns: int) -> int:
    """Takes up to so much from the other probes' rows of this cause, and says how much it got."""
    givers = [
        at
        for at, row in enumerate(rows)
        if row.cause.name == cause and row.probe != taker.probe and taker.covers(row.object)
    ]
    had_ns = total_ns(rows[at] for at in givers)
    left_ns = max(0, had_ns - wanted_ns)
    for at in givers:
        row = rows[at]
        # The longest wait goes with most of the time.
        longest_ns = row.longest_ns * (2 * left_ns > had_ns)
        rows[at] = row._replace(
            time_ns=row.time_ns * left_ns // max(1, had_ns), longest_ns=longest_ns
        )
    return had_ns - left_ns


def _within_ticks(rows: list[Row], kernel_ns: int) -> list[Row]:
    """Scaled time in the kernel is no surer than the ticks, and must leave the program its own."""
    running = [row for row in rows if row.state == "running"]
    room_ns = max(0, kernel_ns - total_ns(row for row in running if row.basis == "timed"))
    share = ratio(room_ns, total_ns(row for row in running if row.basis == "scaled"))
    return [
        row._replace(time_ns=int(row.time_ns * share)) if row.basis == "scaled" else row
        for row in rows
    ]


def _fitted(rows: list[Row], state: State, room_ns: int) -> list[Row]:
    """The rows of threads in this state. Those that are equally sure give way alike."""
    fitted, in_state = [], [it for it in rows if it.state == state and it.whose == "thread"]
    for basis in get_args(Basis):
        alike = [row for row in in_state if row.basis == basis]
        if (claimed_ns := total_ns(alike)) > room_ns:
            alike = [it._replace(time_ns=it.time_ns * room_ns // claimed_ns) for it in alike]
        room_ns -= total_ns(alike)
        fitted += alike
    return fitted


def _profile(subject: Subject, part: Part) -> Callable[[], Samples]:
    profiles = filter(None, (reporting(probe).profile for probe in subject.header.probes))
    return next((partial(profile, subject, part) for profile in profiles), dict)
