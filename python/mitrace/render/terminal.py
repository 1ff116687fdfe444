"""Drawing verdicts and panels with rich. Every string goes in as `Text`, never as markup."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Sequence

from rich.bar import Bar
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from mitrace.model.report import Verdict
from mitrace.render.names import printable
from mitrace.render.panels.panel import Figure, Panel

WIDTH = 80
MAX_WIDTH = 120
LABEL_WIDTH = 9
BAR_LABEL_WIDTH, BAR_WIDTH = 12, 42
RANKED_ROWS = 5
LEVEL_STYLES = {
    "ok": "bold green",
    "info": "bold cyan",
    "warning": "bold yellow",
    "critical": "bold red",
}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def labelled(rows: Iterable[tuple[Text, Text]]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(min_width=LABEL_WIDTH, no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(label, value)
    return grid


def verdict_block(
    verdict: Verdict, *, evidence: bool = False, where: bool = False, action: bool = False
) -> Table:
    level = Text(verdict.level.upper(), LEVEL_STYLES[verdict.level])
    rows = [(level, plain(verdict.summary, "bold"))]
    if evidence:
        rows += [(Text(), plain(line)) for line in verdict.evidence]
    elif where and verdict.where:
        rows.append((Text("Where", "bold"), plain("  ".join(verdict.where))))
    if action and verdict.action:
        advice = plain(verdict.action)
        advice.highlight_regex(r"`[^`]+`", "cyan")
        rows.append((Text("Try", "bold"), advice))
    return labelled(rows)


def panel_block(panel: Panel) -> Table:
    rows = panel.text_rows(RANKED_ROWS)
    if not panel.columns:
        return labelled((plain(label, "bold"), plain(value)) for label, value in rows)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name, figures in zip(panel.columns, panel.figure_columns()):
        if figures:
            table.add_column(plain(name), justify="right", no_wrap=True)
        else:
            table.add_column(plain(name), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def bars_block(panel: Panel) -> Group:
    """For a panel whose rows are a name, a figure, and its share of the whole."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(min_width=BAR_LABEL_WIDTH, no_wrap=True)
    grid.add_column()
    grid.add_column(min_width=8, justify="right", no_wrap=True)
    grid.add_column(min_width=5, justify="right", no_wrap=True)
    for name, figure, share in panel.rows:
        length = (share.value or 0) if isinstance(share, Figure) else 0
        bar = Bar(1, 0, length, width=BAR_WIDTH, color="cyan")
        grid.add_row(plain(str(name)), bar, plain(str(figure)), plain(str(share)))
    return Group(plain(panel.title, "bold"), grid)


class Page:
    """Blocks with a blank line between them, in colour only if standard output is a terminal."""

    def __init__(self) -> None:
        screen = Console(file=sys.stdout)
        self._console = Console(
            file=io.StringIO(),
            width=min(screen.width, MAX_WIDTH) if screen.is_terminal else WIDTH,
            force_terminal=screen.is_terminal,
            color_system="standard" if screen.color_system and not screen.no_color else None,
        )

    def lines(self, *blocks: RenderableType) -> list[str]:
        with self._console.capture() as captured:
            for block in blocks:
                self._console.print(block)
        return [line.rstrip() for line in captured.get().splitlines()]

    @staticmethod
    def join(blocks: Sequence[list[str]]) -> str:
        return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"
