"""How a figure is made from the steps of a trace, so that the page can give it for any stretch."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from functools import cache, wraps
from itertools import chain
from typing import Generic, TypeVar

from mitrace.analysis.bookkeeping import ledger_of
from mitrace.analysis.subject import Subject
from mitrace.model.capture import ProcessKey, Usage
from mitrace.model.histogram import Histogram
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.model.views import Rows, View

Thing = TypeVar("Thing")
Other = TypeVar("Other")

# Gives an operation and its terms, which web/assets/figures.js works out. Only the page calls it.
Formula = Callable[[], list[object]]


class Steps(Generic[Thing]):
    """One thing in each step of the trace, or None where the step does not have it."""

    def __init__(self, each: Iterable[Thing | None]) -> None:
        self.each = list(each)

    def map(self, pick: Callable[[Thing], Other | None]) -> Steps[Other]:
        return Steps(None if it is None else pick(it) for it in self.each)

    def view(self: Steps[Subject], view_type: type[View]) -> Steps[View]:
        return self.map(lambda subject: subject.view(view_type))

    def row(self: Steps[Rows[View]], key: str) -> Steps[View]:
        return self.map(lambda rows: rows.get(key))

    def sum(self, of: Callable[[Thing], float | None]) -> Formula:
        return cache(lambda: ["sum", *(round(it or 0) for it in self.map(of).each)])

    def fitted(self, of: Callable[[Thing], float | None]) -> Formula:
        """For a time that is fitted to its step's totals, so that several add up only nearly."""
        summed = self.sum(of)
        return lambda: ["fitted", *summed()[1:]]

    def latency(self, figure: str, of: Callable[[Thing], Histogram]) -> Formula:
        """`figure` is `max`, or a percentile such as `p99`."""

        def terms() -> list[object]:
            histograms = [it or Histogram() for it in self.map(of).each]
            longest: list[object] = ["max", *(it.max_ns for it in histograms)]
            if figure == "max":
                return longest
            buckets = (list(chain(*sorted(it.buckets.items()))) for it in histograms)
            return ["quantile", int(figure[1:]) / 100, longest, *buckets]

        return terms


def quotient(amount: Formula, count: Formula) -> Formula:
    return lambda: ["quotient", amount(), count()]


def plus(one: Formula, other: Formula) -> Formula:
    return lambda: ["plus", one(), other()]


def share(part: Formula, whole: Formula) -> Formula:
    return lambda: ["share", part(), whole()]


def to_tenths(amount: Formula) -> Formula:
    return lambda: ["to_tenths", amount()]


def rest(part: Formula) -> Formula:
    """Of a share."""
    return lambda: ["rest", part()]


def product(amount: Formula, factor: Formula) -> Formula:
    return lambda: ["product", amount(), factor()]


def per_second(count: Formula, time_ns: Formula) -> Formula:
    return lambda: ["per_second", count(), time_ns()]


def _once_a_report(make: Callable[[Report], Thing]) -> Callable[[Report], Thing]:
    """A subject keeps its sums and its ledger, which every panel would otherwise work out again."""
    made: dict[int, Thing] = {}

    @wraps(make)
    def shared(report: Report) -> Thing:
        if id(report) not in made:
            made[id(report)] = make(report)
            weakref.finalize(report, made.pop, id(report))
        return made[id(report)]

    return shared


@_once_a_report
def of_target(report: Report) -> Steps[Subject]:
    return Steps(Subject(report.header, step, list(step.processes)) for step in report.steps)


def of_processes(report: Report) -> list[tuple[Json, Steps[Subject]]]:
    def alone(key: ProcessKey) -> Steps[Subject]:
        return Steps(
            Subject(report.header, step, [key]) if key in step.processes else None
            for step in report.steps
        )

    return list(zip(report.processes, map(alone, report.process_keys)))


def cpu_ns(subject: Steps[Subject]) -> Formula:
    return subject.view(Usage).sum(Usage.cpu_ns.of)


def own_cpu_ns(subject: Steps[Subject]) -> Formula:
    return subject.fitted(lambda it: ledger_of(it).own_cpu_ns)


def lifetime_ns(subject: Steps[Subject]) -> Formula:
    traced, lived = (
        subject.sum(lambda it: it.duration_ns),
        subject.view(Usage).sum(Usage.lifetime_ns.of),
    )
    return lambda: ["least", traced(), lived()]
