"""The requests that a subject serves. They are what its users feel, so they are what is judged."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mitrace.analysis.ledger import Row
from mitrace.analysis.subject import Subject
from mitrace.model.capture import ProcessKey
from mitrace.model.histogram import Histogram, bucket_middle
from mitrace.model.tally import Json
from mitrace.registry import reporting


class Reach(NamedTuple):
    requests: float  # that spent some time so
    waits: float


class Division(NamedTuple):
    """Where the time of some requests went. Their rows add up to it."""

    requests: int
    rows: Sequence[Row]
    reach: Mapping[tuple[str, str], Reach]  # by a row's cause and object

    @property
    def time_ns(self) -> int:
        return sum(row.time_ns for row in self.rows)


class WholeRequest(NamedTuple):
    process: ProcessKey
    figures: Json  # as one of `slowest` in the JSON
    is_answered: bool


class Service(NamedTuple):
    is_idle: bool  # it listens, and nobody has asked it anything
    latency: Histogram  # of the requests that were answered, but for those on an ignored port
    # Are requests what it is there for? A worker with a health check is judged by its threads.
    is_its_work: bool
    time_ns: int  # of all that were timed
    # Of those from some length on, with the time in a queue put down to what filled the queue.
    # Then the same for some that are slow and still have no answer.
    divide: Callable[[int], Division]
    unanswered: Callable[[], Division]
    longest_open_ns: int
    holds: Histogram  # of its event loop, if they made other requests wait
    workers: int
    worked: Callable[[], Division]  # all requests, without their time in a queue

    def count_from(self, length_ns: float) -> int:
        buckets = self.latency.buckets.items()
        return sum(count for at, count in buckets if bucket_middle(at) >= length_ns)

    def mean_below(self, length_ns: int) -> float | None:
        counts = [(bucket_middle(at), count) for at, count in self.latency.buckets.items()]
        below = [(ns, count) for ns, count in counts if ns < length_ns]
        requests = sum(count for _, count in below)
        return sum(ns * count for ns, count in below) / requests if requests else None


def service_of(subject: Subject) -> Service | None:
    """None if it is no server, or if its requests cannot be timed."""
    services = (reporting(probe).service(subject) for probe in subject.header.probes)
    return next(filter(None, services), None)
