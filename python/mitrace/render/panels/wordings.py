"""Names that depend on the stretch, each with the formula by which the page finds it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

from mitrace.analysis.subject import Subject
from mitrace.model.report import Report
from mitrace.model.views import TallyView
from mitrace.render.panels.panel import Wording
from mitrace.render.panels.steps import Formula, Steps, cpu_ns, of_processes

Amounts = TypeVar("Amounts", bound=Mapping[str, int])


class Facts:
    """A process's latest fact holds, and among several processes the heaviest one's."""

    def __init__(self, report: Report) -> None:
        self._processes = [(steps, _weights(steps)) for _, steps in of_processes(report)]

    def latest(
        self, text: str, of: Callable[[Subject], str | None], otherwise: str = ""
    ) -> Wording:
        """`of` gives None for a process that has no such fact in a step."""

        def formula() -> list[object]:
            told = [(steps.map(of).each, weights) for steps, weights in self._processes]
            told = [(each, weights) for each, weights in told if set(each) != {None}]
            are_alike = len({it for each, _ in told for it in each} - {None}) == 1
            terms = [
                [["last", *each], *(it() for it in weights if not are_alike)]
                for each, weights in told
            ]
            return ["of_heaviest", otherwise, *terms]

        return Wording(text, formula)

    def total(self, of: Callable[[Subject], int | None]) -> Formula:
        """Of each process's latest."""

        def formula() -> list[object]:
            told = (steps.map(of).each for steps, _ in self._processes)
            return ["plus", *(["last", *each] for each in told if any(each))]

        return formula


def largest(text: str, amounts: Steps[Amounts], if_more: str = "") -> Wording:
    """The name with the largest amount. `if_more` follows it where there are others."""

    def formula() -> list[object]:
        names = sorted({name for step in amounts.each for name in step or ()})
        if len(names) == 1 and not if_more:
            return ["text", names[0]]
        return ["largest", if_more, *([it, _of(amounts, it)()] for it in names)]

    return Wording(text, formula)


def leading(
    text: str,
    amounts: Mapping[str, Formula],
    unit: Callable[[float | None], str],
    *,
    most: int,
    least: float = 0,
    least_of_first: float = 0,
) -> Wording:
    """A list of the `most` largest, each as its name and its amount."""

    def formula() -> list[object]:
        terms = ([name, amount()] for name, amount in amounts.items())
        return ["leading", unit.__name__, most, least, least_of_first, *terms]

    return Wording(text, formula)


def listing(text: str, amounts: Mapping[str, Formula], most: int, things: str) -> Wording:
    """Those that have an amount, the largest first. More than `most` are only counted."""
    terms = amounts.items()
    return Wording(text, lambda: ["listing", most, things, *([it, of()] for it, of in terms)])


def noun(word: str, count: float, formula: Formula) -> Wording:
    """In the plural, unless there is one."""
    return Wording(word + "s" * (count != 1), lambda: ["noun", word, formula()])


def _of(amounts: Steps[Amounts], name: str) -> Formula:
    return amounts.sum(lambda it: it.get(name))


def _weights(steps: Steps[Subject]) -> list[Formula]:
    """Those by which `heaviest_first` in analysis/fold.py ranks."""
    views = steps.map(lambda it: [TallyView(tally) for tally in it.process.tallies.values()])
    return [
        views.sum(lambda every: sum(it.cost_ns for it in every)),
        views.sum(lambda every: sum(it.count for it in every)),
        cpu_ns(steps),
    ]
