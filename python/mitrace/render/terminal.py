"""Drawing verdicts and panels with rich. Every string goes in as `Text`, never as markup."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import compress

from rich.bar import Bar
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text

from mitrace.model.account import REQUEST_PARTS, RUNNING, Part
from mitrace.model.remedy import Remedy
from mitrace.model.report import Verdict
from mitrace.render import advice
from mitrace.render.names import printable
from mitrace.render.panels.panel import Figure, Panel
from mitrace.units import percent

WIDTH = 80
MAX_WIDTH = 120
LABEL_WIDTH = 9
BAR_LABEL_WIDTH, BAR_WIDTH = 12, 42
RANKED_ROWS = 5

# Only the terminal's own colours, which its owner has chosen to suit its background.
LEVEL_STYLES = {
    "ok": "bold green",
    "info": "bold cyan",
    "warning": "bold yellow",
    "critical": "bold red",
}
# Parts that have one kind of cure share a colour.
KINDS_OF_PART: dict[str, tuple[str, tuple[Part, ...]]] = {
    "running": ("green", RUNNING),
    "no CPU": ("red", ("runqueue", "cpu_throttled", "steal", "interrupts", "stopped")),
    "memory, syscalls": ("magenta", ("faults", "thp", "memory_throttled", "entry_exit")),
    "locks": ("yellow", ("lock", "pool")),
    "disk": ("blue", ("disk",)),
    "peers": ("cyan", ("network", "pipe", "child", "timer")),
}
PART_COLOURS = {
    REQUEST_PARTS["queue"]: "red",
    **{REQUEST_PARTS[it]: colour for colour, parts in KINDS_OF_PART.values() for it in parts},
}

# A space at which no line breaks. No name holds it, as it is not printable.
GLUE = "\ue000"
UNBROKEN = re.compile(rf"{advice.MENTION}|(?:p50 |p99 )?\b[\d.,]+ (?:ns|µs|ms|s)\b|← ")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def prose(text: str, style: str = "") -> Text:
    """A figure stays on one line with its unit, and so does whatever is in backticks."""
    glued = Text(UNBROKEN.sub(lambda it: it[0].replace(" ", GLUE), printable(text)), style)
    glued.highlight_regex(advice.MENTION, "cyan")
    return glued


def labelled(rows: Iterable[tuple[Text, Text]]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(min_width=LABEL_WIDTH, no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(label, value)
    return grid


def verdict_block(
    verdict: Verdict, *, evidence: bool = False, where: bool = False, action: bool = False
) -> Group:
    level = Text(verdict.level.upper(), LEVEL_STYLES[verdict.level])
    rows = [(level, prose(verdict.summary, "bold"))]
    if evidence:
        rows += [(Text(), prose(line)) for line in (verdict.facts if where else verdict.evidence)]
    if where and (code := verdict.where):
        rows.append((Text("Where", "bold"), prose(f"{percent(code.share)}  {code.path}")))
    if where and verdict.holder:
        rows.append((Text("Holder", "bold"), prose(verdict.holder.path)))
    return Group(labelled(rows), advice_block(verdict.remedies if action else []))


def advice_block(remedies: Iterable[Remedy]) -> Group:
    """A command has its line to itself, so that a triple click selects nothing else."""
    blocks: list[RenderableType] = []
    for label, text, command in advice.steps(remedies):
        blocks.append(labelled([(Text(label, "bold"), prose(text or "Run"))]))
        if command:
            blocks.append(_Command(printable(command)))
    return Group(*blocks)


class _Command:
    """Never broken. A long one gives up its indent, and a longer one is the terminal's to wrap."""

    def __init__(self, command: str) -> None:
        self._command = command

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        indent = LABEL_WIDTH + 1
        fits = indent + Text(self._command).cell_len <= options.max_width
        yield Segment(" " * indent * fits)
        yield Segment(self._command, Style(color="cyan", bold=True))
        yield Segment.line()


def panel_block(panel: Panel, most_rows: int | None = RANKED_ROWS) -> RenderableType:
    rows = panel.text_rows(most_rows)
    if not panel.columns:
        return labelled((plain(label, "bold"), prose(value)) for label, value in rows)
    if list(panel.columns[1:]) == ["Time", "Share"]:
        return _bars(panel)
    table = Table(box=None, pad_edge=False, header_style="bold")
    filled = [any(cells) for cells in zip(*rows)]
    for name, figures in compress(zip(panel.columns, panel.figure_columns()), filled):
        # These tables are all alike but for their titles.
        heading = plain(panel.title if name == "Where" else name)
        if figures:
            table.add_column(heading, justify="right", no_wrap=True)
        else:
            table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, compress(row, filled)))
    if hidden := len(panel.rows) - len(rows):
        return Group(table, Text(f"… and {hidden} more", "dim"))
    return table


def _bars(panel: Panel) -> Group:
    """For a panel whose rows are a name, a time, and its share of the whole."""
    if not any(isinstance(share, Figure) and share.value for *_, share in panel.rows):
        return Group(plain(panel.title, "bold"))
    names = [plain(str(row[0])) for row in panel.rows]
    label_width = max([BAR_LABEL_WIDTH, *(name.cell_len for name in names)])
    grid = Table.grid(padding=(0, 1))
    grid.add_column(min_width=label_width, no_wrap=True)
    grid.add_column(max_width=BAR_WIDTH)
    grid.add_column(min_width=8, justify="right", no_wrap=True)
    grid.add_column(min_width=5, justify="right", no_wrap=True)
    for name, (_, figure, share) in zip(names, panel.rows):
        length = (share.value or 0) if isinstance(share, Figure) else 0
        bar = Bar(1, 0, length, color=PART_COLOURS.get(name.plain, "bright_black"))
        grid.add_row(name, bar, plain(str(figure)), plain(str(share)))
    return Group(plain(panel.title, "bold"), grid)


class Page:
    """Blocks with a blank line between them, in colour only if standard output is a terminal."""

    def __init__(self, width: int | None = None) -> None:
        screen = Console(file=sys.stdout)
        self.width = width or (min(screen.width, MAX_WIDTH) if screen.is_terminal else WIDTH)
        self.rows = screen.height if screen.is_terminal else None
        self._console = Console(
            file=io.StringIO(),
            width=self.width,
            force_terminal=screen.is_terminal,
            color_system="standard" if screen.color_system and not screen.no_color else None,
        )

    def lines(self, *blocks: RenderableType) -> list[str]:
        with self._console.capture() as captured:
            for block in blocks:
                self._console.print(block, crop=False)
        return [line.rstrip().replace(GLUE, " ") for line in captured.get().splitlines()]

    def height(self, lines: Iterable[str]) -> int:
        """On a terminal, which wraps a line that is too long."""
        return sum(max(1, -(-Text.from_ansi(line).cell_len // self.width)) for line in lines)

    @staticmethod
    def join(blocks: Sequence[list[str]]) -> str:
        return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"
