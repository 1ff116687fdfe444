"""A subject's requests, in figures."""

from __future__ import annotations

from mitrace.analysis.figures import percentiles
from mitrace.analysis.service import WholeRequest
from mitrace.analysis.subject import Subject
from mitrace.model.account import REQUEST_PARTS
from mitrace.model.histogram import Histogram
from mitrace.model.norms import Norms
from mitrace.model.tally import Json
from mitrace.probes.requests import service, tally
from mitrace.probes.requests.ledger import Causes
from mitrace.probes.requests.tally import Listener, Requests, Span, Story, Way

LISTED_LISTENERS, LISTED_SLOWEST = 16, 5
MOST_SLOWEST = 50


def figures(subject: Subject) -> Json:
    kept, timed = subject.view(Requests), service.timed(subject)
    slow_ns = Norms.of(subject.header).slow_ns
    listeners = [it for it in kept.listeners.ranked() if it[1].count or it[1].shared_turns]
    return {
        "count": sum(it.count for it in timed.values()),
        "open": service.count_open(subject),
        **percentiles(service.latency(timed.values())),
        "slow_ns": slow_ns,
        "by_listener": [_listener(*it) for it in listeners[subject.listed(LISTED_LISTENERS)]],
        "all": _mean(subject, timed, 0),
        "slow": _mean(subject, timed, slow_ns),
        "slowest": [
            _story(subject, it)
            for it in slowest(subject, timed)[: MOST_SLOWEST if subject.in_full else LISTED_SLOWEST]
        ],
    }


def slowest(subject: Subject, timed: dict[str, Listener]) -> list[Story]:
    rows = subject.view(Requests).slowest.ranked()
    return [
        it for it in tally.stories([it.story for _, it in rows if it.story]) if it["local"] in timed
    ]


def whole_requests(subject: Subject, most: int) -> list[WholeRequest]:
    timed, found = service.timed(subject), []
    for key in subject.keys:
        found += [(key, it, True) for it in slowest(subject.part([key]), timed)]
        found += [(key, it, False) for it in service.unanswered(subject.part([key]))]
    found.sort(key=lambda it: (it[2], -it[1]["duration_ns"]))
    return [WholeRequest(key, _story(subject, it), answered) for key, it, answered in found[:most]]


def _listener(local: str, listener: Listener) -> Json:
    is_shared = service.is_shared(listener)
    return {
        "local": local,
        "count": None if is_shared else listener.count,
        **percentiles(Histogram() if is_shared else listener.latency),
        "shared": is_shared,
    }


def _mean(subject: Subject, timed: dict[str, Listener], from_ns: int) -> Json:
    division = service.divide(subject, timed.values(), from_ns)
    if not (count := division.requests):
        return {"count": 0, "mean_ns": None, "parts_ns": {}}
    times_ns = service.parts_ns(division)
    parts_ns = {it: round(times_ns[it] / count) for it in REQUEST_PARTS if times_ns[it] >= count}
    return {"count": count, "mean_ns": sum(parts_ns.values()), "parts_ns": parts_ns}


def _story(subject: Subject, story: Story) -> Json:
    causes = Causes(subject)
    return {**story, "spans": [span_figures(causes, it) for it in story["spans"]]}


def span_figures(causes: Causes, span: Span) -> Json:
    way = Way.parse(span["way"])
    rows = causes.rows(way, span["object"], span["duration_ns"], ())
    part = "queue" if way.unread else max(rows, key=lambda it: it.time_ns).cause.part
    return {
        "part": part,
        "object": span["object"] or None,
        "function": span["function"] or None,
        "where": span["where"] or None,
        "duration_ns": span["duration_ns"],
    }
