"""Judging a server by what its users feel: how slow its requests are, and what makes them so."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from mitrace.analysis.bookkeeping import ledger_of
from mitrace.analysis.causes import phrases, request_phrases, requests, scales
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.ledger import Row, total_ns
from mitrace.analysis.service import Division, Service, service_of
from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts import tempering
from mitrace.model.norms import HOLD_NS, Norms
from mitrace.model.report import Hit, Level, Verdict, gravest, mildest
from mitrace.units import ratio

MEMORY = ("faults", "thp", "memory_throttled")
IS_MEANT = "That is no alarm, because of `--ignore`."


class Harm:
    """Of some processes that serve together. One of them alone has too few requests to go by."""

    def __init__(self, group: Subject) -> None:
        self._group, self._norms = group, Norms.of(group.header)
        self._service = service_of(group)

    def verdicts(self, subject: Subject, findings: Sequence[Finding]) -> list[Verdict]:
        """For the group or one of its members, given the findings on the time of its threads."""
        tempered = []
        for finding in filter(None, map(self._tempered, findings)):
            tempered.append(verdict := finding.verdict())
            if tempering.is_waste(finding.lead) and verdict.reaches("warning"):
                verdict.requests = tempering.share_of_requests(subject, verdict)
        if subject is not self._group:
            return tempered
        of_threads = {it.lead.cause.verdict: it for it in findings}
        felt = [_with_evidence(*it, of_threads.get(it[1].id)) for it in self._felt]
        # One verdict speaks for both, at the graver level.
        levels = {it.id: it.level for it in tempered}
        felt = [replace(it, level=gravest(it.level, levels.get(it.id, "ok"))) for it in felt]
        return felt + tempered

    @cached_property
    def _felt(self) -> list[tuple[Finding, Verdict]]:
        return list(self._judged(self._service)) if self._service else []

    def _judged(self, service: Service) -> Iterator[tuple[Finding, Verdict]]:
        slow_ns = self._norms.slow_ns
        level, from_ns = _slowness(service, slow_ns)
        if level != "ok":
            yield from self._explained(service, service.divide(from_ns), level, from_ns)
        if service.longest_open_ns >= max(slow_ns, scales.STALL_NS.critical):
            yield from self._explained(service, service.unanswered(), "warning", None)
        if service.holds.count >= scales.SEVERAL:
            held = service.divide(HOLD_NS)
            rows = [it for it in held.rows if it.cause.verdict == requests.BLOCKED_LOOP.verdict]
            if rows and total_ns(rows) >= scales.MUCH * held.time_ns:
                yield self._verdict(service, held, rows, "warning", HOLD_NS)

    def _explained(
        self, service: Service, slow: Division, level: Level, from_ns: int | None
    ) -> Iterator[tuple[Finding, Verdict]]:
        """The largest cause gets the level, and so does any other that explains much."""
        groups: defaultdict[tuple[str, bool], list[Row]] = defaultdict(list)
        for row in slow.rows:
            if row.cause.verdict and row.time_ns:
                groups[row.cause.verdict, self._is_meant(row)].append(row)
        for place, rows in enumerate(sorted(groups.values(), key=total_ns, reverse=True)):
            share, lead = ratio(total_ns(rows), slow.time_ns), max(rows, key=_time_ns)
            if place and share < phrases.NOTABLE:
                break
            is_alarm = (not place or share >= scales.MUCH) and not self._is_meant(lead)
            at_most = _ceiling(service, lead, from_ns) if is_alarm else "info"
            if from_ns is not None or at_most != "info":
                graded = mildest(level, at_most)
                yield self._verdict(service, slow, rows, graded, from_ns, leads=not place)

    def _verdict(
        self,
        service: Service,
        slow: Division,
        rows: list[Row],
        level: Level,
        from_ns: int | None,
        leads: bool = True,
    ) -> tuple[Finding, Verdict]:
        lead, group = max(rows, key=_time_ns), self._group
        finding = Finding(group, ledger_of(group), rows, lead, level, None)
        verdict = finding.without_summary()
        hit = max(slow.reach[it.cause.name, it.object].requests for it in rows)
        hit = max(1, min(hit, slow.requests))
        everyone = service.latency.count + slow.requests * (from_ns is None)
        verdict.requests = Hit(ratio(hit, everyone), round(total_ns(rows) / hit))
        # Even time that is not understood is known to be lost.
        verdict.lost_ns = total_ns(rows)
        words = [
            request_phrases.symptom(group.name, service, slow, from_ns) * leads,
            request_phrases.who(group.name, slow, hit, leads),
            request_phrases.blame(
                slow, rows, lead, hit, verdict.cause.function if verdict.cause else None
            ),
            finding.explanation,
            IS_MEANT * self._is_meant(lead),
        ]
        verdict.summary = " ".join(filter(None, words))
        return finding, verdict

    def _is_meant(self, row: Row) -> bool:
        return bool(row.object) and self._norms.ignores_peer(row.object)

    def _tempered(self, finding: Finding) -> Finding | None:
        if self._is_meant(finding.lead):
            return replace(finding, level="info", excuse=IS_MEANT)
        alarms = [verdict for _, verdict in self._felt if verdict.reaches("warning")]
        return tempering.tempered(finding, self._service, alarms) if self._service else finding


def _slowness(service: Service, slow_ns: int) -> tuple[Level, int]:
    """How grave the slow requests are, and from what length they are to be explained."""
    if _are_many(service, slow_ns):
        is_most = 2 * service.count_from(scales.VERY_SLOW * slow_ns) >= service.latency.count
        return "critical" if is_most else "warning", slow_ns
    if service.latency.max_ns >= (stall_ns := max(slow_ns, scales.STALL_NS.critical)):
        return "warning", round(scales.NEARLY * stall_ns)
    if service.count_from(slow_ns):
        return "info", slow_ns
    nearly_ns = round(scales.NEARLY * slow_ns)
    return "info" if _are_many(service, nearly_ns) else "ok", nearly_ns


def _are_many(service: Service, from_ns: float) -> bool:
    """The one more is for the slow request that the end of the trace cut off."""
    slow = service.count_from(from_ns)
    return slow >= scales.SEVERAL and slow + 1 >= scales.TAIL * service.latency.count


def _ceiling(service: Service, lead: Row, from_ns: int | None) -> Level:
    if lead.cause.standing == "idle":
        return "info"
    if lead.cause.holds_up:
        return "critical"
    # A long poll now and then looks just the same.
    return "warning" if from_ns and service.is_its_work and _are_many(service, from_ns) else "info"


def _with_evidence(felt: Finding, verdict: Verdict, of_threads: Finding | None) -> Verdict:
    """The threads' own finding knows more: who holds the CPU, or which setting to change."""
    cause = felt.lead.cause
    is_a_wait = felt.lead.state == "asleep" and cause.part not in MEMORY
    if (
        of_threads
        and cause.scale
        and (of_threads.lead.whose not in tempering.OF_WORKERS or not is_a_wait)
    ):
        known = replace(of_threads, excuse="").verdict()
        return replace(
            verdict,
            summary=f"{verdict.summary} {known.summary}",
            facts=known.facts,
            remedies=known.remedies,
        )
    more = cause.say(felt) if cause.say and not cause.scale else ""
    return replace(verdict, summary=f"{verdict.summary} {more}".rstrip())


def _time_ns(row: Row) -> int:
    return row.time_ns
