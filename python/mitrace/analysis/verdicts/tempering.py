"""What a server's threads lose is only evidence, unless it is waste, a long stall or a deadlock."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mitrace.analysis.causes import scales, unclear
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.ledger import Row, total_ns
from mitrace.analysis.service import Service, service_of
from mitrace.analysis.subject import Subject
from mitrace.model.report import Hit, Verdict, gravest, mildest
from mitrace.units import percent, ratio

OF_WORKERS = ("thread", "goroutine")
STUCK = "waits.stuck"

ARE_QUICK = "That is no alarm, since its requests are quick."
IS_ELSEWHERE = "That is not what makes its requests slow."
NOBODY_WAITS = "It has no requests that wait for that, so it may be a long poll."


def tempered(finding: Finding, service: Service, alarms: Sequence[Verdict]) -> Finding | None:
    """`alarms` are those on its requests. None if it is not worth saying of a server."""
    lead = finding.lead
    if service.is_idle and _may_be_a_long_poll(lead):
        return replace(finding, level="info", excuse=NOBODY_WAITS)
    if not service.is_its_work or lead.whose not in OF_WORKERS or _is_other_work(finding, service):
        return finding
    if is_waste(lead):
        return _as_waste(finding, service)
    # What is not understood in the requests may be just this.
    may_explain = any(it.id == unclear.ID for it in alarms) and lead.state != "asleep"
    if lead.cause.verdict == STUCK or (may_explain and finding.level == "critical"):
        return finding
    if finding.is_usual or lead.cause.verdict == unclear.ID:
        return None
    limits = lead.cause.scale.longest_ns if lead.cause.scale else None
    by_length = limits.grade(max(row.longest_ns for row in finding.rows)) if limits else "ok"
    level = mildest(finding.level, gravest("info", by_length))
    if level == finding.level:
        return finding
    excuse = (IS_ELSEWHERE if alarms else ARE_QUICK) * (level == "info" and not may_explain)
    return replace(finding, level=level, excuse=excuse)


def _is_other_work(finding: Finding, service: Service) -> bool:
    """Such as a consumer's beside a health check: far more time, in about as many waits."""
    waits = sum(it.lengths.count for it in finding.rows if it.lengths and it.cause.holds_up)
    is_beyond = finding.lost_ns * scales.MUCH > service.time_ns
    return is_beyond and waits >= scales.SEVERAL and scales.MUCH * service.latency.count < waits


def _may_be_a_long_poll(row: Row) -> bool:
    is_long = not row.lengths or not row.lengths.count or row.longest_ns >= scales.LONG_POLL_NS
    return row.cause.name == "answer" and is_long


def is_waste(row: Row) -> bool:
    return row.cause.is_waste or (row.state == "running" and row.cause.part != "user")


def _as_waste(finding: Finding, service: Service) -> Finding:
    """With CPUs to spare it is an alarm only if it takes half of a request."""
    if (scale := finding.lead.cause.scale) and finding.level != "info":
        ceiling = scale.ceiling(finding.subject)
        if (level := mildest(finding.level, ceiling.for_a_server)) != finding.level:
            finding = replace(finding, level=level, excuse=ceiling.why * (level == "info"))
    if finding.level != "info" or not finding.excuse:
        return finding
    every = service.divide(0)
    wasted = [it for it in every.rows if it.cause.verdict == finding.lead.cause.verdict]
    if 2 * total_ns(wasted) < every.time_ns or not wasted:
        return finding
    excuse = f"That is {percent(ratio(total_ns(wasted), every.time_ns))} of each request."
    return replace(finding, level="warning", excuse=excuse)


def share_of_requests(subject: Subject, verdict: Verdict) -> Hit | None:
    """Waste is spread over all of them."""
    service = service_of(subject)
    if not (service and service.latency.count):
        return None
    every = service.divide(0)
    wasted_ns = total_ns(it for it in every.rows if it.cause.verdict == verdict.id)
    return Hit(1, wasted_ns // every.requests) if wasted_ns >= every.requests else None
