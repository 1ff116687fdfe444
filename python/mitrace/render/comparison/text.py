"""The one-screen comparison: the verdict first, then as many of the metrics as fit."""

from __future__ import annotations

from rich.text import Text

from mitrace.model.comparison import CHANGED, Comparison, Row
from mitrace.render.comparison import panels
from mitrace.render.terminal import Page, labelled, panel_block, plain, verdict_block
from mitrace.render.text import SCREEN_LINES

SHOWN_STACKS = 2
SHOWN_NOTES = 3
MIN_ROWS = 4


def render(comparison: Comparison) -> str:
    page = Page()
    top = [page.lines(plain(panels.headline(comparison), "bold"))]
    top += [page.lines(verdict_block(it, evidence=True, action=True)) for it in comparison.verdicts]
    grown = (
        panels.grown_stacks(comparison, SHOWN_STACKS) if comparison.result == "regressed" else []
    )
    notes = labelled((Text("Note", "dim"), plain(it)) for it in comparison.notes[:SHOWN_NOTES])

    def screen(rows: list[Row]) -> str:
        kept = panels.by_name(row for row in comparison.metrics if row in rows)
        tables = [panels.brief_metrics(*named) for named in kept.items()] + grown
        footer = [panels.footer(comparison)]
        if len(rows) < len(comparison.metrics) or comparison.notes[SHOWN_NOTES:]:
            footer.append("The rest is in --format markdown.")
        middle = [page.lines(panel_block(table)) for table in tables]
        bottom = [page.lines(notes), page.lines(*(plain(line, "dim") for line in footer))]
        return page.join(top + middle + bottom)

    rows = sorted(comparison.metrics, key=_interest, reverse=True)[:SCREEN_LINES]
    while (excess := screen(rows).count("\n") - SCREEN_LINES) > 0 and len(rows) > MIN_ROWS:
        del rows[max(MIN_ROWS, len(rows) - (excess + 1) // 2) :]
    return screen(rows)


def _interest(row: Row) -> tuple[bool, bool, bool]:
    changed = row.result in CHANGED
    return changed and row.primary, row.primary and row.ratio is not None, changed
