"""What the requests probe says beside the verdicts on slow requests."""

from __future__ import annotations

from mitrace.analysis.causes import scales
from mitrace.analysis.subject import Subject
from mitrace.model.norms import Norms
from mitrace.model.report import Verdict
from mitrace.probe import Coverage
from mitrace.probes.requests import service
from mitrace.probes.requests.tally import Requests
from mitrace.units import duration, plural

NO_UDP = "Requests over UDP, as in QUIC, are not seen."
NO_UNIX = "Before Linux 6.3, requests on Unix sockets are not seen."


def all_clear(subject: Subject) -> Verdict | None:
    served, slow_ns = service.service(subject), Norms.of(subject.header).slow_ns
    if not (served and served.latency.count):
        return None
    if served.count_from(slow_ns) or served.longest_open_ns >= scales.STALL_NS.critical:
        return None
    p50, p99 = map(duration, served.latency.quantiles([0.5, 0.99]))
    summary = (
        f"{subject.name} answered {plural(served.latency.count, 'request')}, none of them in "
        f"{duration(slow_ns)} or more: p50 {p50}, p99 {p99}."
    )
    return Verdict("requests.ok", "ok", Requests.name, subject.pids, 0, summary, [NO_UDP])


def coverage(target: Subject) -> Coverage:
    kept = target.view(Requests)
    if shared := {local: it for local, it in kept.listeners.ranked() if service.is_shared(it)}:
        protocol = next(filter(None, (it.protocol for it in shared.values())), "HTTP/2")
        return Coverage(
            note=f"Requests on {', '.join(list(shared)[:3])} share a connection, as in {protocol}, "
            "and cannot be told apart. They are not timed, and its threads are judged instead."
        )
    sees_unix = target.context(Requests.name, {"sees_unix_sockets": bool}).get("sees_unix_sockets")
    # A quick health check over TCP must not vouch for the real work on a Unix socket.
    if sees_unix is False and all_clear(target):
        return Coverage(note=NO_UNIX)
    if kept.count or target.header.options.get("focus") != Requests.name:
        return Coverage()
    note = f"{target.name} answered no requests, so its threads are judged instead."
    return Coverage(note=note if sees_unix else f"{note} {NO_UNIX}")
