"""The one shape in which every probe reports, so that merging and storing are written once."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mitrace.model.histogram import Histogram, add_up
from mitrace.model.stacks import Stack

Json = dict[str, Any]

OTHER_ROWS = "(other)"

# An empty Counter, without its constructor, which is in Python. An hour has 200,000 tallies.
_counter: Callable[[], Counter[Any]] = partial(Counter.__new__, Counter)


@dataclass
class Tally:
    """What one probe saw of one process, or of one row of it, such as a thread or a connection.

    Only code that treats all names alike uses it directly. The rest uses a `TallyView`.
    """

    counters: Counter[str] = field(default_factory=_counter)
    histograms: defaultdict[str, Histogram] = field(default_factory=partial(defaultdict, Histogram))
    tables: defaultdict[str, defaultdict[str, Tally]] = field(
        default_factory=partial(defaultdict, lambda: defaultdict(Tally))
    )
    stacks: Counter[Stack] = field(default_factory=_counter)  # weighted in nanoseconds
    facts: Json = field(default_factory=dict)  # not added up: the latest holds

    @property
    def weight(self) -> tuple[int, int]:
        return self.counters.get("cost_ns", 0), self.counters.get("count", 0)

    def merge(self, other: Tally) -> None:
        """Adds `other` to this one, sharing nothing with it that a later merge would change."""
        add_up(self.counters, other.counters)
        # Most tallies are rows that have nothing else.
        if other.stacks:
            add_up(self.stacks, other.stacks)
        if other.histograms:
            for name, histogram in other.histograms.items():
                self.histograms[name].merge(histogram)
        if other.tables:
            for name, rows in other.tables.items():
                table = self.tables[name]
                for key, row in rows.items():
                    table[key].merge(row)
        if other.facts:
            self.facts.update(other.facts)

    def copy(self) -> Tally:
        copy = Tally()
        copy.merge(self)
        return copy

    def scaled(self, factor: float, exceptions: Mapping[str, float]) -> Tally:
        """A copy with `factor` times as many events. Some counters have a factor of their own."""
        copy = Tally(facts=dict(self.facts))
        for name, amount in self.counters.items():
            copy.counters[name] = round(amount * exceptions.get(name, factor))
        for stack, weight_ns in self.stacks.items() if factor else ():
            copy.stacks[stack] = round(weight_ns * factor)
        for name, histogram in self.histograms.items():
            copy.histograms[name] = histogram.scaled(factor)
        for name, rows in self.tables.items():
            copy.tables[name].update(
                {key: row.scaled(factor, exceptions) for key, row in rows.items()}
            )
        return copy

    def ranked(self, table: str) -> list[tuple[str, Tally]]:
        """A table's rows, heaviest first, and its remainder last."""
        rows = sorted(self.tables.get(table, {}).items(), key=lambda row: row[0])
        return sorted(rows, key=lambda row: (row[0] != OTHER_ROWS, row[1].weight), reverse=True)

    def limit_rows(self, table: str, limit: int) -> None:
        """Keeps the table's heaviest rows, and sums the rest in OTHER_ROWS."""
        rows = self.tables.get(table)
        if rows is None or len(rows) - (OTHER_ROWS in rows) <= limit:
            return
        for key, row in self.ranked(table)[limit:]:
            if key != OTHER_ROWS:
                rows[OTHER_ROWS].merge(row)
                del rows[key]
        rows[OTHER_ROWS].facts.clear()
