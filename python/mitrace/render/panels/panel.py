"""A table of a report. Its cells are values, and each format decides how to show how many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Union

from mitrace import units


class Figure(NamedTuple):
    """A number with its unit. It is None if it could not be measured."""

    value: float | None
    unit: Callable[[float | None], str]  # such as `units.duration`

    def __str__(self) -> str:
        return self.unit(self.value)


def duration_cell(ns: float | None) -> Figure:
    return Figure(ns, units.duration)


def percent_cell(share: float | None) -> Figure:
    return Figure(share, units.percent)


def number_cell(count: float | None) -> Figure:
    return Figure(count, units.number)


Cell = Union[str, Figure]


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
