"""The waits probe's rows in the ledger: one for each kind of wait on each object."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from mitrace.analysis.causes import phrases, unclear
from mitrace.analysis.causes.scales import NEARLY, WAIT, Share
from mitrace.analysis.ledger import Cause, Holding, Ledger, Row, Samples, total_ns
from mitrace.analysis.subject import Subject
from mitrace.model.runtime_waits import CHANNEL
from mitrace.model.stacks import Stack
from mitrace.model.views import Rows
from mitrace.probes.waits import advice, leaks, long_polls, programs, stuck
from mitrace.probes.waits.disk_causes import divided
from mitrace.probes.waits.kinds import (
    BY_FRAMES,
    KINDS,
    Kind,
    cause_of,
    in_goroutines,
    without_plumbing,
)
from mitrace.probes.waits.tally import RUNNING, Asleep, Waited, Waits
from mitrace.units import ratio

UNTRACED_CHILD = unclear.sleep("child", "exit", "waiting for a child that is not traced", "child")
TURNS = unclear.sleep(
    "mutex", "mutex", "waiting for the mutex at {}, whose holder waits for new work", "lock"
)
# With a request out that has not been answered, so that nothing says whom the time is for.
FOR_ANY_PEER = KINDS["answer"]._replace(verdict="", scale=None)
MEASURED = list({cause.part: Row(cause, "asleep", 0) for cause in KINDS.values()}.values())


def rows(subject: Subject) -> Iterator[Row]:
    waits = subject.view(Waits)
    slept_ns = waits.time_ns.present()
    kinds = (kind for kind in KINDS if slept_ns.get(kind, 0) > 0)
    found = [
        row for kind in kinds for row in divided(subject, kind, _of_kind(subject, waits, kind))
    ]
    yield from stuck.marked(subject, long_polls.told_apart(waits, _with_requests(waits, found)))
    yield from _of_goroutines(waits) if waits.goroutines else ()
    yield from programs.rows(subject, partial(_samples, waits, "child"))
    yield from MEASURED


def _of_kind(subject: Subject, waits: Waits, kind: Kind) -> Iterator[Row]:
    cause, time_ns = KINDS[kind], waits.time_ns[kind]
    if kind == "child" and len(subject.trace.processes) == 1 and subject.usage.lifetime_ns:
        cause = UNTRACED_CHILD
    whole = Row(
        cause,
        "asleep",
        time_ns - waits.for_peers_ns * (kind == "event_loop"),
        samples=partial(_samples, waits, kind),
        threads=_shares(waits.by_thread, kind, time_ns),
        pools=_shares(waits.by_pool, kind, time_ns),
    )
    # The objects only divide the kind's time, from whose total they can stray on a budget.
    on = [(name, it) for name, it in waits.on[kind].items() if it.cost_ns > 0]
    timed_ns = max(time_ns, sum(it.cost_ns for _, it in on))
    in_turns = _taken_in_turns(subject) if kind == "mutex" else ()
    named = [
        whole._replace(
            cause=TURNS if name in in_turns else _with_flag(cause, waited.opened_with),
            time_ns=waited.cost_ns * whole.time_ns // timed_ns,
            object=name,
            holder=waited.holder,
            holding=_holding(waits, waited),
            lengths=waited.latency,
            longest_ns=waited.latency.max_ns,
        )
        for name, waited in on
    ]
    yield from named
    yield whole._replace(time_ns=whole.time_ns - total_ns(named))


def _beside_its_work(_: Subject, ledger: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    yield Share(total_ns(rows), total_ns(rows) + ledger.account.working_ns, "its working time")


IN_GOROUTINES = WAIT._replace(shares=_beside_its_work)


def _of_goroutines(waits: Waits) -> Iterator[Row]:
    for kind in BY_FRAMES.values():
        cause = KINDS[kind]._replace(scale=IN_GOROUTINES)
        samples = partial(_goroutine_samples, waits, kind)
        for name, it in waits.of_goroutines[kind].items():
            if name == CHANNEL and leaks.is_on_a_channel(waits):
                continue
            yield Row(
                cause,
                "asleep",
                it.cost_ns,
                name,
                holding=_holding(waits, it),
                samples=samples,
                whose="goroutine",
                basis="estimated",
            )


def _goroutine_samples(waits: Waits, kind: Kind) -> Samples:
    end = in_goroutines(kind)
    return {stack: ns for stack, ns in waits.stacks.items() if stack[-1] is end}


def _holding(waits: Waits, waited: Waited) -> Holding | None:
    """What its holders did for most of the time that others waited."""
    if not waited.tally.tables:
        return None
    seen = [(kind, *it) for kind in (RUNNING, *KINDS) for it in waited.holding[kind].items()]
    if not seen:
        return None
    kind, name, most = max(seen, key=lambda it: it[2].cost_ns)
    length_ns = most.length_ns // max(1, most.count)
    if kind == RUNNING:
        return Holding("running", "user", length_ns, most.stacks)
    peer = waits.peers.get(name)
    doing = phrases.doing(Row(KINDS[kind], "asleep", 0, name, peer.holder if peer else None))
    if kind == "condition":
        doing = "waiting for another thread"
    return Holding(doing, KINDS[kind].part, length_ns, most.stacks)


def _with_flag(cause: Cause, flag: str | None) -> Cause:
    return cause._replace(advise=partial(advice.synced_writes, flag)) if flag else cause


def _shares(table: Rows[Asleep], kind: Kind, time_ns: int) -> dict[str, float]:
    return {key: ratio(ns, time_ns) for key, it in table.items() if (ns := it.time_ns[kind])}


def _samples(waits: Waits, kind: Kind) -> Samples:
    """Each keeps the kernel's frames, which can tell why it slept."""
    cause = cause_of(kind)
    stacks: Counter[Stack] = Counter()
    for stack, weight_ns in waits.stacks.items():
        if stack[-1] is cause:
            in_kernel = (it for it in stack if it.kind == "kernel")
            stacks[(*without_plumbing(stack[:-1]), *in_kernel, cause)] += weight_ns
    return stacks


def _with_requests(waits: Waits, slept: list[Row]) -> list[Row]:
    """Gives each peer its requests' lengths, and its share of an event loop's sleep.

    The loop's is divided by the time of the requests that no thread slept on.
    """
    found = {(row.cause.name, row.object): row for row in slept if row.object}
    unslept_ns, calling = {}, partial(_goroutine_samples, waits, "answer")
    for name, peer in waits.peers.items():
        if (unasked := found.get(("unasked", name))) and peer.rest_asleep_ns > 0:
            rest_ns = min(unasked.time_ns, peer.rest_asleep_ns)
            found["unasked", name] = unasked._replace(time_ns=unasked.time_ns - rest_ns)
            rest = unasked._replace(cause=KINDS["answer"], time_ns=rest_ns)
            parts = list(filter(None, [found.get(("answer", name)), rest]))
            longer = max(parts, key=lambda it: it.time_ns)  # whose stacks stand for both
            found["answer", name] = longer._replace(time_ns=total_ns(parts))
        for kind, asked_ns, lengths in (
            ("answer", peer.cost_ns, peer.latency),
            ("connect", peer.connect_ns, peer.connects),
        ):
            row = found.get((kind, name)) or Row(KINDS[kind], "asleep", 0, name, samples=calling)
            # A thread that polls with a timeout sleeps many times on one request.
            if 2 * asked_ns > row.time_ns:
                holder = peer.holder or row.holder
                row = row._replace(lengths=lengths, longest_ns=lengths.max_ns, holder=holder)
                found[kind, name], unslept_ns[kind, name] = row, max(0, asked_ns - row.time_ns)
    loop_ns = left_ns = max(0, waits.for_peers_ns)
    all_unslept_ns = max(1, sum(unslept_ns.values()))
    for key, time_ns in unslept_ns.items():
        share_ns = loop_ns * time_ns // all_unslept_ns
        found[key] = found[key]._replace(time_ns=found[key].time_ns + share_ns)
        left_ns -= share_ns
    unnamed = (row for row in slept if not row.object)
    return [*found.values(), *unnamed, Row(FOR_ANY_PEER, "asleep", left_ns)]


def _taken_in_turns(subject: Subject) -> set[str]:
    """The mutexes whose queue is explained by one thread at a time waiting for work under them.

    Many servers let only one thread wait in `accept`, and the rest queue for their turn.
    """
    explained: dict[str, bool] = {}
    for key in subject.keys:
        process = subject.part([key])
        sum_fits = not key.pid and _pools_idle(process)
        for name, waited in process.view(Waits).on["mutex"].items():
            fits = _holders_idle(process, waited) if key.pid else sum_fits
            explained[name] = fits and explained.get(name, True)
    return {name for name, fits in explained.items() if fits}


def _holders_idle(process: Subject, mutex: Waited) -> bool:
    waits, holder = process.view(Waits), str(mutex.holder and mutex.holder["tid"])
    changed_hands = mutex.count > 0
    threads = dict(waits.by_thread.items())
    held_ns = sum(
        _idle_ns(it) for tid, it in threads.items() if it.time_ns["mutex"] or tid == holder
    )
    # Only the busiest threads are listed, and a holder that has never woken is not among them.
    if threads and holder.isdecimal() and holder not in threads and not changed_hands:
        held_ns += _idle_ns(waits) - sum(map(_idle_ns, threads.values()))
    return _explains(held_ns, mutex.cost_ns, process.usage.wall_ns, process.lifetime_ns)


def _pools_idle(group: Subject) -> bool:
    """A sum of light processes has no threads to go by, and holds the lifetimes of them all."""
    waits, usage = group.view(Waits), group.usage
    held_ns = sum(_idle_ns(it) for _, it in waits.by_pool.items() if it.time_ns["mutex"])
    return _explains(held_ns, waits.time_ns["mutex"], usage.wall_ns, usage.lifetime_ns)


def _idle_ns(asleep: Asleep) -> int:
    return asleep.time_ns["idle"] + asleep.time_ns["event_loop"]


def _explains(held_ns: int, queued_ns: int, thread_ns: int, lifetime_ns: int) -> bool:
    """One thread at a time holds it, and the others queue only meanwhile."""
    others = thread_ns / max(1, lifetime_ns) - 1
    return NEARLY * held_ns <= lifetime_ns and NEARLY * queued_ns <= others * held_ns
