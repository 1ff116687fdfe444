"""The tables that the formats of a comparison share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Optional

from mitrace.model.account import REQUEST_PARTS
from mitrace.model.comparison import (
    CHANGED,
    ON_CPU,
    AccountChange,
    Change,
    Comparison,
    Doubt,
    RequestsChange,
    Row,
    Shift,
    SideSummary,
    amount,
    change,
    setting,
    span,
)
from mitrace.model.stacks import PATH_FRAMES
from mitrace.render.panels.panel import Cell, Figure, Panel, duration_cell
from mitrace.units import duration, number, percent, plural

LABEL_WIDTH = 28
MOVED_SHARE = 0.05  # of a request
# In place of the result, where there is no room for both.
IN_BRIEF = {
    Doubt.CHANCE: "may be chance",
    Doubt.TOO_SMALL: "too small",
    Doubt.DRIFT: "may be drift",
    Doubt.STARVED: "busy host",
    Doubt.OFFSET: "total is level",
    Doubt.HELD_BACK: "only held back",
    Doubt.LOAD: "follows the load",
    Doubt.QUEUEING: "follows the load",
    Doubt.BACKGROUND: "background work",
    Doubt.NEIGHBOURS: "up to the host",
    Doubt.TRACING: "may be tracing",
    Doubt.OVERLAP: "waits overlap",
    Doubt.IDLE: "may be idle",
}
PART_WORDS = {"working": "working time", "held_up": "held up"}
PART_WORDS |= {str(part): words for part, words in REQUEST_PARTS.items()}

# Its words, its value before and after, and how to write those.
WaitFigure = tuple[str, Optional[float], Optional[float], Callable[[Optional[float]], str]]


def headline(comparison: Comparison) -> str:
    return f"Before: {_side(comparison.before)} · After: {_side(comparison.after)}"


def footer(comparison: Comparison) -> str:
    return f"* primary: decides the result · totals are per {comparison.per} · less is better"


def captures(comparison: Comparison) -> Panel:
    rows: list[list[Cell]] = [
        [name, it.name, it.host, it.target, it.started, duration_cell(it.duration_ns)]
        for name, side in (("Before", comparison.before), ("After", comparison.after))
        for it in side.sources
    ]
    return Panel("Captures", rows, ["Side", "Capture", "Host", "Target", "Started", "Length"])


def brief_account(account: AccountChange, changes: Iterable[Change], shares: bool) -> Panel:
    """A part's objects and functions are set in below it."""
    rows: list[list[Cell]] = [
        [
            f"  {_shortened(it.label)}" if it.label else PART_WORDS[it.part],
            *_times(it),
            *[_share_cell(account, it)] * shares,
            _outcome(it),
        ]
        for it in changes
    ]
    title = f"Time a {account.per}"
    return Panel(title, rows, [title, "Before", "After", "Change", *["Share"] * shares, "Result"])


def request_time(
    requests: RequestsChange | None, rows: int | None = None, shares: bool = True
) -> list[Panel]:
    """Each part above its objects and functions. With a limit, only those that moved most."""
    if not requests:
        return []
    whole = Shift("unknown", "", "", requests.before_ns, requests.after_ns)
    every = [*requests.parts, *requests.objects, *requests.code]
    least_ns = MOVED_SHARE * max(whole.before_ns, whole.after_ns) * bool(rows)
    moved = [
        it
        for it in every
        if abs(it.growth_ns) >= least_ns
        or (not it.name and max(it.before_ns, it.after_ns) >= least_ns)
    ]
    shown = sorted(moved, key=lambda it: -abs(it.growth_ns))[:rows]

    def cells(words: str, it: Shift) -> list[Cell]:
        share = it.growth_ns / whole.growth_ns if whole.growth_ns else None
        return [words, *_times(it), *[Figure(share, _share)] * shares]

    table = [cells("in all", whole)]
    for part in (it for it in shown if not it.name):
        table.append(cells(PART_WORDS[part.part], part))
        below = (it for it in every if it.name and it.part == part.part and it in shown)
        table += [cells(f"  {_shortened(it.name) if rows else it.name}", it) for it in below]
    title = f"Latency {requests.each}"
    return [Panel(title, table, [title, "Before", "After", "Change", *["Share"] * shares])]


def full_account(comparison: Comparison) -> list[tuple[Panel, list[Change]]]:
    """Each table with what its rows are made from."""
    account = comparison.account
    if not account:
        return []
    parts = [it for it in account.parts if it.before_ns or it.after_ns]
    tables = [
        ("Parts of the time", [], sums(account) * account.is_whole + parts),
        ("Peers, locks and files", ["On"], account.objects),
        ("Code", ["Function"], account.code),
    ]
    figures = ["Before", "After", "Change", "95% interval", "Share", "Result", "Note"]
    found = [
        (
            Panel(
                f"{title}, for each {account.per}",
                [_account_cells(account, it) for it in changes],
                [*named, "Part", *figures],
            ),
            changes,
        )
        for title, named, changes in tables
        if changes
    ]
    return found + [(full_waits(account), account.waits)] * bool(account.waits)


def sums(account: AccountChange) -> list[Change]:
    return [account.working, *filter(None, [account.held_up])]


def brief_waits(account: AccountChange, waits: Change) -> Panel:
    """The waits' own figures, which an event loop's sleep does not show."""
    figures: list[WaitFigure] = [
        (f"time a {account.per}", waits.before_ns, waits.after_ns, duration)
    ]
    rows: list[list[Cell]] = [
        [words, Figure(old, write), Figure(new, write), _change_cell(_ratio(old, new), new or 0)]
        for words, old, new, write in [*figures, *_wait_figures(account, waits)]
    ]
    title = f"Waits on {_shortened(waits.label)}"
    return Panel(title, rows, [title, "Before", "After", "Change"])


def full_waits(account: AccountChange) -> Panel:
    rows: list[list[Cell]] = [
        [
            it.label,
            *_times(it),
            *(
                _sorted_by(new, f"{write(old)} → {write(new)}")
                for _, old, new, write in _wait_figures(account, it)
            ),
            it.result,
        ]
        for it in account.waits
    ]
    columns = ["On", "Before", "After", "Change", "Waits", "p50", "p99", "Result"]
    return Panel(f"The length of the waits, for each {account.per}", rows, columns)


def _wait_figures(account: AccountChange, waits: Change) -> list[WaitFigure]:
    lengths = zip(("p50", "p99"), *waits.lengths or ())
    return [
        (f"waits a {account.per}", waits.count_before, waits.count_after, partial(amount, "")),
        *((words, old, new, duration) for words, old, new in lengths),
    ]


def _ratio(before: float | None, after: float | None) -> float | None:
    return after / before if before and after is not None else None


def by_name(rows: Iterable[Row]) -> dict[str, list[Row]]:
    named: dict[str, list[Row]] = {}
    for row in rows:
        named.setdefault(row.comm or "Whole target", []).append(row)
    return named


def brief_metrics(name: str, rows: Sequence[Row]) -> Panel:
    columns = [name, "Before", "After", "Change", "95% interval", "Result"]
    return Panel(name, [[*_cells(row), _outcome(row)] for row in rows], columns)


def cpu_by_name(rows: Sequence[Row]) -> list[Panel]:
    cells: list[list[Cell]] = [[row.comm, *_cells(row)[1:], _outcome(row)] for row in rows]
    columns = ["CPU time of", "Before", "After", "Change", "95% interval", "Result"]
    return [Panel("CPU time", cells, columns)] if rows else []


def full_metrics(name: str, rows: Sequence[Row]) -> Panel:
    columns = ["Metric", "Before", "After", "Change", "95% interval", "Result"]
    cells: list[list[Cell]] = [
        [
            *_cells(row)[:-1],
            _sorted_by(row.low, str(_cells(row)[-1])),
            row.result,
            _sorted_by(row.n_after, f"{row.n_before} / {row.n_after}"),
            _sorted_by(
                row.events_after, f"{number(row.events_before)} / {number(row.events_after)}"
            )
            if row.events_before is not None
            else "",
            row.note.value if row.note else "",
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


def _shortened(label: str) -> str:
    """The end says most: a file's own name, or a function's place."""
    return label if len(label) <= LABEL_WIDTH else f"…{label[1 - LABEL_WIDTH :]}"


def _outcome(row: Row | Change) -> str:
    return IN_BRIEF[row.note] if row.note and row.result not in CHANGED else row.result


def _cells(row: Row) -> list[Cell]:
    return [
        row.name.removesuffix("_ns") + " *" * row.primary,
        Figure(row.before, partial(amount, row.name)),
        Figure(row.after, partial(amount, row.name)),
        _change_cell(row.ratio, row.after),
        "" if row.low is None else span(row.low, row.high),
    ]


def _change_cell(ratio: float | None, after: float) -> Figure:
    """What is new has grown by more than any ratio, and sorts so."""
    if ratio is None:
        return _sorted_by(sys.float_info.max, "new") if after else _sorted_by(None, "")
    return Figure(ratio, change)


def _sorted_by(value: float | None, text: str) -> Figure:
    return Figure(value, lambda _: text)


def _times(it: Change | Shift) -> list[Cell]:
    return [
        duration_cell(it.before_ns),
        duration_cell(it.after_ns),
        _change_cell(_ratio(it.before_ns, it.after_ns), it.after_ns),
    ]


def _account_cells(account: AccountChange, it: Change) -> list[Cell]:
    low, high = (f"{'+' * (ns > 0)}{duration(ns)}" for ns in (it.low_ns, it.high_ns))
    return [
        *[it.label] * bool(it.label),
        PART_WORDS[it.part],
        *_times(it),
        _sorted_by(it.low_ns, f"{low} to {high}"),
        _share_cell(account, it),
        it.result,
        it.note.value if it.note else "",
    ]


def _share_cell(account: AccountChange, it: Change) -> Figure:
    """Of the growth in the sum that the verdict quotes."""
    total = account.total
    is_outside = total is not account.working and it.part in ("working", *ON_CPU)
    has_share = it.share is not None and total.growth_ns and not is_outside
    return Figure(it.growth_ns / total.growth_ns if has_share else None, _share)


def _share(share: float | None) -> str:
    """What shrank while the whole grew has a share below 0."""
    return "" if share is None else "-" * (share <= -0.001) + percent(abs(share))
