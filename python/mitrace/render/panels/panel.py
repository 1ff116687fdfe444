"""A table of a report. Its cells are values, and each format decides how to show how many."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Union

from mitrace import units
from mitrace.model.account import PARTS, Part
from mitrace.render.panels.steps import Formula

MIN_PART_SHARE = 0.01  # as in web/assets/figures.js


class Figure(NamedTuple):
    """A number with its unit. It is None if it could not be measured."""

    value: float | None
    unit: Callable[[float | None], str]  # such as `units.duration`
    formula: Formula | None = None  # without one, it is known only for the whole trace

    def __str__(self) -> str:
        return self.unit(self.value)


def duration_cell(ns: float | None, formula: Formula | None = None) -> Figure:
    return Figure(ns, units.duration, formula)


def percent_cell(share: float | None, formula: Formula | None = None) -> Figure:
    return Figure(share, units.percent, formula)


def number_cell(count: float | None, formula: Formula | None = None) -> Figure:
    return Figure(count, units.number, formula)


class Wording(NamedTuple):
    """Words that depend on what was seen, such as the name of a lock's holder."""

    text: str
    formula: Formula | None = None  # without one, they are known only for the whole trace

    def __str__(self) -> str:
        return self.text


class Phrase:
    """Words with figures in them. Each `{}` stands for one of `values`, which is where names go."""

    def __init__(self, template: str, *values: str | Figure | Wording | Phrase) -> None:
        first, *rest = template.split("{}")
        self.pieces: list[str | Figure | Wording] = [first]
        for value, words in zip(values, rest):
            self.pieces += [*(value.pieces if isinstance(value, Phrase) else [value]), words]

    def __str__(self) -> str:
        return "".join(map(str, self.pieces))


def joined(phrases: Sequence[str | Phrase], between: str = ", ") -> Phrase:
    return Phrase(between.join(["{}"] * len(phrases)), *phrases)


class Breakdown(NamedTuple):
    """An account of time in one cell."""

    parts: Mapping[Part, Figure]

    def __str__(self) -> str:
        parts_ns = Counter({part: round(it.value or 0) for part, it in self.parts.items()})
        whole_ns = sum(parts_ns.values())
        return ", ".join(
            f"{PARTS[part]} {units.percent(ns / whole_ns)}"
            for part, ns in parts_ns.most_common(3)
            if ns > MIN_PART_SHARE * whole_ns
        )


Cell = Union[str, Figure, Wording, Phrase, Breakdown]


@dataclass
class Panel:
    """Without `columns` it is a list of labels and values. Text is not yet escaped."""

    title: str
    rows: Sequence[Sequence[Cell]]
    columns: Sequence[str] = ()
    ranked: bool = False  # the worst row comes first, so a format may show only the first few

    def text_rows(self, most_ranked: int | None) -> list[list[str]]:
        return [list(map(str, row)) for row in self.rows[: most_ranked if self.ranked else None]]

    def figure_columns(self) -> list[bool]:
        """For each column, whether it holds only figures, which are set flush right."""
        return [
            all(isinstance(row[at], Figure) or not row[at] for row in self.rows)
            for at in range(len(self.columns))
        ]
