"""Processes, alone or in groups, ranked by harm to requests and by the time that they lose."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from mitrace.analysis import verdicts
from mitrace.analysis.account import account
from mitrace.analysis.analyse import analyse
from mitrace.analysis.bookkeeping import ledger_of
from mitrace.analysis.fold import heaviest_first
from mitrace.analysis.ledger import total_ns
from mitrace.analysis.service import Service, service_of
from mitrace.analysis.subject import Subject
from mitrace.model.account import Account
from mitrace.model.capture import Capture, Ending, Header, Interval, Process, ProcessKey, Usage
from mitrace.model.norms import Norms
from mitrace.model.report import Report, Verdict
from mitrace.model.views import TallyView
from mitrace.registry import about, reporting
from mitrace.units import MS

NO_UNIT = "(no unit)"
# Most of a host's processes lose less, and are not worth drawing up a ledger for.
NEGLIGIBLE_NS = MS


@dataclass
class Row:
    """Only the rows on the screen, and services that keep requests waiting, are ever judged."""

    id: str  # the same from one window to the next
    name: str
    detail: str  # its PID, or how many processes it has
    subject: Subject
    lost_ns: int
    cpu_ns: int
    service: Service | None

    @property
    def answered(self) -> int:
        """How many requests, of those that are judged."""
        return self.service.latency.count if self.service else 0

    @property
    def hurts_requests(self) -> bool:
        """Enough for an alarm. A stray slow request must not put it above a worker that hangs."""
        if not (self.service and self.service.is_its_work):
            return False
        may_hurt = bool(self.lost_ns or self.service.holds.count)
        return may_hurt and self.verdict.reaches("warning") and self.verdict.requests is not None

    @cached_property
    def account(self) -> Account:
        return account(self.subject)

    @cached_property
    def verdict(self) -> Verdict:
        return verdicts.judge(self.subject)[0]

    @cached_property
    def report(self) -> Report:
        trace = self.subject.trace
        own = replace(trace, processes={key: trace.processes[key] for key in self.subject.keys})
        return analyse(Capture(self.subject.header, [own], Ending("duration")))


def ranked(header: Header, window: Interval, by: str) -> list[Row]:
    groups: defaultdict[tuple[str, str, int], list[ProcessKey]] = defaultdict(list)
    for key in heaviest_first(window.processes):
        groups[_group(key, window.processes[key], by)].append(key)
    lost_ns = losses_ns(header, window)
    rows, apart = [], _seeing_apart(header)
    for (kind, name, pid), keys in groups.items():
        alone = len(keys) == 1 and keys[0].pid
        detail = str(keys[0].pid) if alone else f"×{len(keys)}" if keys[1:] else ""
        # Advice then names the row, and not all that is traced.
        target = {"kind": kind, "name": f"{name} ({detail})" if alone and kind == "pid" else name}
        if header.target["kind"] == "command":
            target["kind"] = "command"
        subject = Subject(replace(header, target=target), window, keys)
        cpu_ns = sum(window.processes[key].view(Usage).cpu_ns for key in keys)
        row_ns = sum(lost_ns.get(key, 0) for key in keys)
        may_serve = any(not apart.isdisjoint(window.processes[key].tallies) for key in keys)
        service = service_of(subject) if may_serve else None
        if service and service.is_its_work:
            row_ns = _felt_ns(subject, service)
        rows.append(Row(f"{kind} {name} {pid}", name, detail, subject, row_ns, cpu_ns, service))
    return sorted(rows, key=lambda row: (not row.hurts_requests, -row.lost_ns, -row.cpu_ns, row.id))


def losses_ns(header: Header, interval: Interval) -> dict[ProcessKey, int]:
    """By process, the working time in which it could not get on with its own work.

    If its slow requests took more than that, it is their time.
    """
    apart = _seeing_apart(header)

    def may_have_lost(process: Process) -> bool:
        costs_ns = sum(TallyView(tally).cost_ns for tally in process.tallies.values())
        is_seen_apart = not apart.isdisjoint(process.tallies)
        return is_seen_apart or costs_ns + process.view(Usage).waiting_ns >= NEGLIGIBLE_NS

    return {
        key: _lost_ns(Subject(header, interval, [key]))
        for key, process in interval.processes.items()
        if may_have_lost(process)
    }


def _seeing_apart(header: Header) -> set[str]:
    """The probes that see what is lost while threads do nothing, such as the time of clients."""
    return {
        it for it in header.probes if not (about(it).opens_account or reporting(it).thread_time)
    }


def _lost_ns(subject: Subject) -> int:
    service = service_of(subject)
    return max(ledger_of(subject).lost_ns, _felt_ns(subject, service) if service else 0)


def _felt_ns(subject: Subject, service: Service) -> int:
    """The time of its slow requests, and of the oldest that is slow and has no answer yet."""
    norms = Norms.of(subject.header)
    rows = service.divide(norms.slow_ns).rows if service.count_from(norms.slow_ns) else ()
    slow_ns = total_ns(it for it in rows if not norms.ignores_peer(it.object))
    open_ns = service.longest_open_ns * (service.longest_open_ns >= norms.slow_ns)
    return slow_ns + min(open_ns, subject.duration_ns)


def _group(key: ProcessKey, process: Process, by: str) -> tuple[str, str, int]:
    """The kind of target that it would be, its name, and what tells it from its namesakes."""
    if by != "unit":
        return "pid", process.comm, key.pid if by == "process" else 0
    usage = process.view(Usage)
    if usage.container:
        return "container", usage.container, 0
    return ("unit", usage.unit, 0) if usage.unit else ("pid", NO_UNIT, 0)
