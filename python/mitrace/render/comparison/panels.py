"""The tables that the formats of a comparison share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from mitrace.model.comparison import Comparison, Row, SideSummary, amount, change, setting
from mitrace.model.stacks import PATH_FRAMES
from mitrace.render.panels.panel import Cell, Figure, Panel, duration_cell
from mitrace.units import duration, number, plural


def headline(comparison: Comparison) -> str:
    return f"Before: {_side(comparison.before)} · After: {_side(comparison.after)}"


def footer(comparison: Comparison) -> str:
    return f"* primary: decides the result · totals are per {comparison.per} · less is better"


def by_name(rows: Iterable[Row]) -> dict[str, list[Row]]:
    named: dict[str, list[Row]] = {}
    for row in rows:
        named.setdefault(row.comm or "Whole target", []).append(row)
    return named


def brief_metrics(name: str, rows: Sequence[Row]) -> Panel:
    columns = [name, "Before", "After", "Change", "95% interval", "Result"]
    return Panel(name, [_cells(row) for row in rows], columns)


def full_metrics(name: str, rows: Sequence[Row]) -> Panel:
    columns = ["Metric", "Before", "After", "Change", "95% interval", "Result"]
    cells: list[list[Cell]] = [
        [
            *_cells(row),
            f"{row.n_before} / {row.n_after}",
            f"{number(row.events_before)} / {number(row.events_after)}"
            if row.events_before is not None
            else "",
            row.note or "",
        ]
        for row in rows
    ]
    return Panel(name, cells, [*columns, "Captures", "Events", "Note"])


def host_changes(comparison: Comparison) -> list[Panel]:
    rows = [
        [
            it.name,
            setting(it.before),
            setting(it.after),
            "confounder"
            if it.confounder
            else ", ".join(dict.fromkeys(name.partition(".")[0] for name in it.explains)),
        ]
        for it in comparison.host_changes
    ]
    columns = ["Setting", "Before", "After", "Could explain"]
    return [Panel("What differs between the hosts", rows, columns)] if rows else []


def grown_stacks(comparison: Comparison, limit: int | None = None) -> list[Panel]:
    rows: list[list[Cell]] = []
    for growth in comparison.grown_stacks[:limit]:
        *frames, cause = growth.frames
        path = " ← ".join(reversed([growth.comm, *frames][-PATH_FRAMES:]))
        rows.append(
            [duration_cell(growth.before_ns), duration_cell(growth.after_ns), f"{cause} {path}"]
        )
    return [Panel("Stacks that grew most", rows, ["Before", "After", "Grew most"])] if rows else []


def _side(side: SideSummary) -> str:
    hosts = f" from {side.hosts} hosts" if side.hosts > 1 else ""
    return f"{plural(side.captures, 'capture')}{hosts}, {duration(side.duration_ns)}"


def _cells(row: Row) -> list[Cell]:
    return [
        row.name.removesuffix("_ns") + " *" * row.primary,
        Figure(row.before, partial(amount, row.name)),
        Figure(row.after, partial(amount, row.name)),
        Figure(row.ratio, change),
        _interval(row),
        row.result,
    ]


def _interval(row: Row) -> str:
    if row.low is None:
        return ""
    return (
        f"over {change(row.low)}"
        if row.high is None
        else f"{change(row.low)} to {change(row.high)}"
    )
