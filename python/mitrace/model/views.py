"""Typed views of a tally, in which a misspelt name is a type error and not a silent 0.

    class Faults(TallyView):
        name = "faults"
        major = Count()
        cause_ns = CountBy[Cause]("cause.{}")

    faults = Faults(tally)
    faults.cause_ns["io"] += 1

An attribute's name, or the pattern that it is given, is what a capture stores. So it cannot change.
A table says what its keys hold, and a fact with text in it what that holds: see holds.py.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from types import MappingProxyType
from typing import ClassVar, Generic, NamedTuple, TypeVar, overload

from mitrace.model import shapes
from mitrace.model.histogram import Histogram
from mitrace.model.holds import Form, Holds, Text
from mitrace.model.stacks import Stack
from mitrace.model.tally import Tally

Key = TypeVar("Key", bound=str)
Value = TypeVar("Value")
View = TypeVar("View", bound="TallyView")


class _Field:
    def __init__(self, name: str = "") -> None:
        self.name = name

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = self.name or name


class Count(_Field):
    """A number that adds up across intervals."""

    @overload
    def __get__(self, view: None, owner: type) -> Count: ...
    @overload
    def __get__(self, view: TallyView, owner: type) -> int: ...
    def __get__(self, view: TallyView | None, owner: type) -> Count | int:
        return self if view is None else view.tally.counters.get(self.name, 0)

    def __set__(self, view: TallyView, amount: int) -> None:
        view.tally.counters[self.name] = amount

    def of(self, view: TallyView) -> int:
        """For code that is told which counter to read."""
        return view.tally.counters[self.name]

    def add(self, view: TallyView, amount: int) -> None:
        view.tally.counters[self.name] += amount

    def is_in(self, view: TallyView) -> bool:
        """Was it measured, if only as 0?"""
        return self.name in view.tally.counters


class Counts(Generic[Key]):
    def __init__(self, counters: Counter[str], pattern: str) -> None:
        self._counters, self._pattern = counters, pattern

    def __getitem__(self, key: Key) -> int:
        return self._counters.get(self._pattern.format(key), 0)

    def __setitem__(self, key: Key, amount: int) -> None:
        self._counters[self._pattern.format(key)] = amount

    def present(self) -> dict[str, int]:
        head, tail = self._pattern.split("{}")
        return {
            name.removeprefix(head).removesuffix(tail): amount
            for name, amount in self._counters.items()
            if name.startswith(head) and name.endswith(tail)
        }


class CountBy(_Field, Generic[Key]):
    """A counter for each key."""

    def __get__(self, view: TallyView, owner: type) -> Counts[Key]:
        return Counts(view.tally.counters, self.name)


class Times(_Field):
    """A histogram of durations."""

    def __get__(self, view: TallyView, owner: type) -> Histogram:
        return view.tally.histograms[self.name]


class Histograms(Generic[Key]):
    def __init__(self, histograms: defaultdict[str, Histogram], pattern: str) -> None:
        self._histograms, self._pattern = histograms, pattern

    def __getitem__(self, key: Key) -> Histogram:
        return self._histograms[self._pattern.format(key)]


class TimesBy(_Field, Generic[Key]):
    """A histogram for each key."""

    def __get__(self, view: TallyView, owner: type) -> Histograms[Key]:
        return Histograms(view.tally.histograms, self.name)


class Rows(Generic[View]):
    def __init__(self, tally: Tally, table: str, row_type: type[View]) -> None:
        self._tally, self._table, self._row_type = tally, table, row_type

    def __getitem__(self, key: str) -> View:
        """The row, made if need be."""
        return self._row_type(self._tally.tables[self._table][key])

    def __len__(self) -> int:
        return len(self._tally.tables.get(self._table, ()))

    def get(self, key: str) -> View | None:
        return self[key] if key in self._tally.tables.get(self._table, ()) else None

    def items(self) -> Iterator[tuple[str, View]]:
        rows: dict[str, Tally] = self._tally.tables.get(self._table) or {}
        return ((key, self._row_type(row)) for key, row in rows.items())

    def ranked(self) -> list[tuple[str, View]]:
        """Heaviest first, and the remainder last."""
        return [(key, self._row_type(row)) for key, row in self._tally.ranked(self._table)]

    def limit(self, rows: int) -> None:
        self._tally.limit_rows(self._table, rows)


class Table(_Field, Generic[View]):
    """Rows by name, such as threads or connections."""

    def __init__(
        self, row_type: type[View], name: str = "", *, keys: Text | Form = Text.UNDECLARED
    ) -> None:
        super().__init__(name)
        self.row_type, self.keys = row_type, keys

    def __get__(self, view: TallyView, owner: type) -> Rows[View]:
        return Rows(view.tally, self.name, self.row_type)


class Tables(Generic[Key, View]):
    def __init__(self, tally: Tally, pattern: str, row_type: type[View]) -> None:
        self._tally, self._pattern, self._row_type = tally, pattern, row_type

    def __getitem__(self, key: Key) -> Rows[View]:
        return Rows(self._tally, self._pattern.format(key), self._row_type)


class TableBy(_Field, Generic[Key, View]):
    """A table for each key."""

    def __init__(
        self, row_type: type[View], pattern: str, *, keys: Text | Form = Text.UNDECLARED
    ) -> None:
        super().__init__(pattern)
        self.row_type, self.keys = row_type, keys

    def __get__(self, view: TallyView, owner: type) -> Tables[Key, View]:
        return Tables(view.tally, self.name, self.row_type)


class Fact(_Field, Generic[Value]):
    """A value of which the latest holds. One of another type raises `InvalidError` when read."""

    def __init__(self, kind: type[Value], holds: Holds = Text.UNDECLARED) -> None:
        super().__init__()
        self.kind, self.holds = kind, holds

    def __get__(self, view: TallyView, owner: type) -> Value | None:
        value: Value | None = view.tally.facts.get(self.name)
        shapes.check(value, self.kind, f"the fact {self.name}")
        return value

    def __set__(self, view: TallyView, value: Value | None) -> None:
        view.tally.facts[self.name] = value


class TallyView:
    """What all probes, and the rows of their tables, name alike."""

    name: ClassVar[str]  # of the tally in a process: the probe's

    count = Count()  # of events
    latency = Times()  # how long they took
    cost_ns = Count()  # the time that they took from the process, by which it and its rows rank
    overhead_ns = Count()  # about how much CPU time tracing them added

    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    @property
    def stacks(self) -> Counter[Stack]:
        return self.tally.stacks


class Kept(NamedTuple):
    """All that a probe puts in a capture."""

    process: type[TallyView]
    system: type[TallyView] = TallyView
    context: Holds = MappingProxyType({})
