"""The rows of requests, each with the cause that the ledger of their threads has for such time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial

from mitrace.analysis.bookkeeping import ledger_of
from mitrace.analysis.causes import cpu, requests
from mitrace.analysis.causes.phrases import calling_frame
from mitrace.analysis.causes.scales import BUSY
from mitrace.analysis.ledger import Cause, Row, Samples, total_ns
from mitrace.analysis.subject import Subject
from mitrace.model.stacks import OTHER_STACKS, Frame, Stack, own_frame, up_to_what_they_share
from mitrace.probes.requests import tally
from mitrace.probes.requests.tally import Requests, Way
from mitrace.registry import probe_names, reporting
from mitrace.units import ratio

UNSEEN = requests.not_understood("waiting inside its runtime")
ON_A_CONDITION = requests.not_understood("asleep until another thread wakes it")
UNREAD = requests.not_understood("unread", "queue")
LOSS = Cause("loss", "packet loss", "recovering from loss", "network", verdict="tcp.loss")
COMPACTION = "thp.compaction"
WHATEVER_ITS_THREADS_DO = "threads"  # in place of a way, for a server that reads no requests

# The rows of its threads among which each kind of time is divided, and the part if it has none.
RUNNING_ROWS: dict[str, tuple[Callable[[Row], bool], Cause]] = {
    tally.RUNNING: (lambda it: it.cause.name != "gc", requests.HOT),
    "code": (lambda it: it.cause.name == "user", requests.HOT),
    "gc": (lambda it: it.cause.name == "gc", requests.HOT),
    "kernel": (
        lambda it: it.cause.part in ("kernel", "entry_exit", "tracer"),
        requests.HOT_IN_KERNEL,
    ),
    "faulting": (
        lambda it: it.cause.part in ("faults", "thp") and it.cause.verdict != COMPACTION,
        requests.HOT_IN_KERNEL,
    ),
    "interrupted": (lambda it: it.cause.part == "interrupts", requests.HOT_IN_KERNEL),
    "compacting": (lambda it: it.cause.verdict == COMPACTION, requests.HOT_IN_KERNEL),
}
# In a request, these sleeps are known to hold work up, and are as good as the others.
AS_GOOD_AS = {"unasked": "answer", "pipe_read": "pipe_write", "semaphore": "mutex"}
# What holds an event loop up by the program's own choice. Any other cause is the more specific.
BLOCKING = {
    requests.HOT.verdict,
    requests.SLEEP.verdict,
    requests.CHILD.verdict,
    "waits.dependency",
}


@cache
def _sleeps() -> dict[str, Cause]:
    known = {name: it for probe in probe_names() for name, it in reporting(probe).sleeps.items()}
    held = {
        name: known[name]._replace(
            standing="held",
            topics=known[like].topics,
            verdict=known[like].verdict,
            scale=known[like].scale,
            advise=known[like].advise,
        )
        for name, like in AS_GOOD_AS.items()
    }
    unclear = {
        name: requests.not_understood(it.doing, "unknown" if it.part == "idle" else it.part)
        for name, it in known.items()
        if not it.holds_up
    }
    return {
        **known,
        **unclear,
        **held,
        "condition": ON_A_CONDITION,
        "timer": requests.SLEEP,
        "child": requests.CHILD,
        tally.CLIENT: requests.CLIENT,
        tally.QUEUE: requests.QUEUE,
    }


class Causes:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._kept = subject, subject.view(Requests)

    def rows(self, way: Way, name: str, time_ns: float, ends: Iterable[Frame]) -> Iterator[Row]:
        """`ends` are the last frames of that time's stacks."""
        samples = cache(partial(self._samples, frozenset(ends)))
        for row, share in self._shares(way.doing, name):
            cause = row.cause
            if cause is cpu.QUEUED:
                cause = cause._replace(doing="waiting for a CPU")
            if way.holds_loop and self._kept.delayed and cause.verdict in BLOCKING:
                cause = requests.BLOCKED_LOOP._replace(part=cause.part)
                row = row._replace(probe="", holder=None)
            yield row._replace(
                cause=cause,
                time_ns=round(share * time_ns),
                samples=_known(samples, row.samples, cause.verdict == requests.HOT.verdict),
                whose="request",
                longest_ns=0,
            )

    @cached_property
    def _of_threads(self) -> list[Row]:
        return [it for it in ledger_of(self._subject).rows if it.time_ns]

    def _shares(self, doing: str, name: str) -> list[tuple[Row, float]]:
        if doing in RUNNING_ROWS:
            return self._running(doing)
        if doing == tally.RUNQUEUE:
            return self._queued()
        if doing == tally.RUNNABLE:
            in_turn = self._like(lambda it: it.state == "queued" or _is_on_a_cpu(it), requests.HOT)
            return [(_as_hot(row), share) for row, share in in_turn]
        if doing == WHATEVER_ITS_THREADS_DO:
            return self._at_work()
        if doing == tally.LOSS:
            return self._loss()
        if doing == tally.BRIEF:
            return self._like(
                lambda it: it.state == "asleep" and it.is_lost and not _is_on_a_cpu(it),
                UNSEEN,
                name,
            )
        return self._asleep(_sleeps().get(doing, UNSEEN), doing, name)

    def _running(self, doing: str) -> list[tuple[Row, float]]:
        fits, otherwise = RUNNING_ROWS[doing]
        found = self._like(
            lambda it: _is_on_a_cpu(it) and it.cause is not cpu.STOLEN and fits(it), otherwise
        )
        # A hypervisor stops whatever runs.
        on_cpu = self._like(_is_on_a_cpu, otherwise)
        stolen = [it for it in on_cpu if it[0].cause is cpu.STOLEN]
        left = 1 - sum(share for _, share in stolen)
        return [
            *((_as_hot(row._replace(state="running")), share * left) for row, share in found),
            *stolen,
        ]

    def _queued(self) -> list[tuple[Row, float]]:
        """Time behind its own threads belongs to the code that they ran."""
        rivals = [it for _, it in self._subject.usage.neighbours.items()]
        own_ns = sum(it.cost_ns for it in rivals if it.pid in self._subject.pids)
        own = ratio(own_ns, sum(it.cost_ns for it in rivals))
        found = []
        for row, share in self._like(lambda it: it.state == "queued", cpu.QUEUED):
            behind_own = own * (row.cause is cpu.QUEUED)
            found.append((row, share * (1 - behind_own)))
            for ran, part in self._running(tally.RUNNING) if behind_own else ():
                cause = ran.cause._replace(part="runqueue")
                found.append((ran._replace(cause=cause), share * behind_own * part))
        return found

    def _at_work(self) -> list[tuple[Row, float]]:
        """Nothing, unless they have enough to do to keep one thread from its sockets."""
        is_busy = (
            ledger_of(self._subject).account.working_ns >= BUSY.warning * self._subject.duration_ns
        )
        working = self._like(
            lambda it: is_busy and it.whose == "thread" and it.cause.holds_up, UNREAD
        )
        return [(_as_hot(row), share) for row, share in working]

    def _loss(self) -> list[tuple[Row, float]]:
        return self._like(lambda it: it.cause.verdict in (LOSS.verdict, "tcp.no-sack"), LOSS)

    def _asleep(self, cause: Cause, kind: str, name: str) -> list[tuple[Row, float]]:
        """Where another probe has taken some of such sleep over, it takes as much of this."""
        alike = [it for it in self._of_threads if it.cause.name == kind and not it.takes_over]
        takers = [it for it in self._of_threads if kind in it.takes_over]
        takers = [it for it in takers if kind == tally.CLIENT or it.covers(name)]
        alike = [it for it in alike if not takers or any(t.covers(it.object) for t in takers)]
        all_ns = total_ns(alike) + total_ns(takers)
        if takers and kind == tally.CLIENT:  # which no thread need sleep through
            all_ns = max(all_ns, self._for_clients_ns)
        same = next((it for it in alike if it.object == name), None)
        own = Row(cause, "asleep", 0, name)
        if same:
            is_special = same.cause.holds_up and same.cause.verdict == cause.verdict
            own = same._replace(cause=same.cause if is_special else cause)
            if not same.cause.holds_up:  # most of it may be idle, and in other code
                own = own._replace(samples=partial(self._in_open_requests, same.samples))
        found = [(own, 1 - ratio(total_ns(takers), all_ns))]
        for taker in takers:
            parts = [(taker, 1.0)] if taker.cause.verdict else self._loss()
            found += [(row, share * taker.time_ns / all_ns) for row, share in parts]
        return found

    @cached_property
    def _for_clients_ns(self) -> int:
        """About how long all requests together waited for their clients."""
        total = 0.0
        for _, listener in self._kept.listeners.items():
            spent: Counter[bool] = Counter()
            for _, band in listener.bands.items():
                for way in band.ways():
                    time_ns = sum(it.cost_ns for _, it in band.on[way].items())
                    spent[Way.parse(way).doing == tally.CLIENT] += time_ns
            total += listener.cost_ns * ratio(spent[True], sum(spent.values()))
        return round(total)

    def _like(
        self, fits: Callable[[Row], bool], otherwise: Cause, name: str = ""
    ) -> list[tuple[Row, float]]:
        rows = list(filter(fits, self._of_threads))
        all_ns = total_ns(rows)
        return [(it, it.time_ns / all_ns) for it in rows] or [
            (Row(otherwise, "asleep", 0, name), 1)
        ]

    def _in_open_requests(self, samples: Callable[[], Samples]) -> Samples:
        """Those have no stacks of their own, but only the names of their functions."""
        processes = (self._subject.part([it]).view(Requests) for it in self._subject.keys)
        stories = (story for it in processes for story in tally.stories(it.unanswered))
        names = {span["function"] for it in stories for span in it["spans"]}

        def is_named(stack: Stack) -> bool:
            # An older capture may name the C library's call, and not its caller.
            return any(it and it.name in names for it in (calling_frame(stack), own_frame(stack)))

        return {it: ns for it, ns in samples().items() if is_named(it)}

    @cached_property
    def _stacks_by_end(self) -> dict[Frame, list[tuple[Stack, int]]]:
        found = defaultdict(list)
        for stack, time_ns in self._kept.stacks.items():
            if stack[0] is not OTHER_STACKS:
                found[stack[-1]].append((stack, time_ns))
        return found

    def _samples(self, ends: frozenset[Frame]) -> Samples:
        stacks: Counter[Stack] = Counter()
        for end in ends:
            stacks.update(dict(self._stacks_by_end.get(end, ())))
        return stacks


def _is_on_a_cpu(row: Row) -> bool:
    """Some kernels leave what was taken from a running thread out of its CPU time."""
    is_taken = row.state == "asleep" and row.cause.part in ("steal", "interrupts", "kernel")
    return row.state == "running" or is_taken


def _as_hot(row: Row) -> Row:
    """The program's ordinary work has no verdict until it makes requests slow."""
    hot = {"user": requests.HOT, "kernel": requests.HOT_IN_KERNEL}.get(row.cause.part)
    return row._replace(cause=hot, probe="") if hot and not row.cause.verdict else row


def _known(
    own: Callable[[], Samples], of_threads: Callable[[], Samples], is_hot: bool
) -> Callable[[], Samples]:
    def samples() -> Samples:
        found = own() or of_threads()
        return up_to_what_they_share(found) if is_hot else found

    return cache(samples)
