"""The list of rows, worst first, and the lines above and below every screen."""

from __future__ import annotations

from collections.abc import Sequence

from rich.segment import Segment
from rich.style import Style

from mitrace.render.terminal import (
    KINDS_OF_PART,
    LABEL_WIDTH,
    LEVEL_STYLES,
    Page,
    advice_block,
    verdict_block,
)
from mitrace.top.lines import Line, bar, cell, drawn, in_words, span, sparkline, spread, swatch
from mitrace.top.rows import Row
from mitrace.top.view import View
from mitrace.units import SECOND, duration, number, percent, plural, utc

PANE_LINES = 4  # or more, if the list leaves room
MIN_ROWS = 5
TIMELINE = "Time lost "
MIN_HEIGHT_FOR_A_PANE = 12
PLAIN_ROWS = 10
NARROW = 80  # below it, the bar and the history make way
REQUESTS = "REQ/s    P50    P99 "
MARKS = {"ok": "   ", "info": "   ", "warning": " ! ", "critical": "!! "}
NOBODY = "No process of the target was seen in these seconds."


class Columns:
    def __init__(self, width: int, requests: bool) -> None:
        self.requests = requests
        # One letter less of a name leaves room for the longest verdict.
        is_tight, width = requests and width <= NARROW, width - requests * (len(REQUESTS) + 2)
        spare = max(0, width - NARROW)
        self.name = 15 - is_tight + min(17, spare // 3)
        self.bar = (10 + min(20, spare // 3)) * (width >= NARROW - 10)
        self.history = (8 + min(52, spare // 3)) * (width >= NARROW)


def title(view: View, width: int, state: str) -> Line:
    seconds = f"{duration(view.window.duration_ns)} up to {utc(view.moment_ns)[11:19]} UTC"
    right = [span(f" {seconds}")] * bool(view.moment_ns)
    if dropped := sum(view.window.dropped.values()):
        right.append(span(f" · dropped {number(dropped)}", "yellow"))
    right += [span(" · "), span(state, "bold")] * bool(state)
    name = view.tape.header.target["name"]
    room = width - Segment.get_line_length(right) - len("mitrace top · ")
    return spread(
        [span("mitrace top", "bold"), span(" · "), cell(name, max(1, room))], right, width
    )


def timeline(view: View, width: int) -> Line:
    """All that can be moved through, with a mark after the moment that is shown."""
    rates = [it.total for it in view.tape.losses]
    step = -(-len(rates) // max(1, width - len(TIMELINE) - 1)) or 1
    line = sparkline([max(rates[at : at + step]) for at in range(0, len(rates), step)])
    line.insert(view.place // step + 1, span("┃", "bold cyan"))
    return [span(TIMELINE, "dim"), *line] if rates else []


def body(page: Page, view: View, height: int) -> list[str]:
    has_pane = height >= MIN_HEIGHT_FOR_A_PANE
    room = max(1, height - 1 - has_pane * (PANE_LINES + 2))
    view.page_lines = room = min(room, max(MIN_ROWS, len(view.rows)))
    first = view.cursor // room * room
    lines = _table(view, view.rows[first : first + room], page.width, view.row)
    lines += [[]] * (room + 1 - len(lines))
    if not has_pane:
        return drawn(page, lines)
    places = f"{first + 1}–{min(first + room, len(view.rows))} of {len(view.rows)}"
    legend = _legend() if _columns(view, page.width).bar else []
    lines.append(spread(legend, [span(places, "dim")] * (len(view.rows) > room), page.width))
    lines.append(_rule(view.row, page.width))
    return drawn(page, lines) + _pane(page, view.row, height - len(lines))


def plain_frame(page: Page, view: View) -> str:
    rows = view.rows[:PLAIN_ROWS]
    lines = drawn(page, [title(view, page.width, ""), *_table(view, rows, page.width, None)])
    if len(view.rows) > PLAIN_ROWS:
        lines.append(f" … and {len(view.rows) - PLAIN_ROWS} more")
    alarms = [row.verdict for row in rows if row.verdict.reaches("warning")]
    lines += page.lines(*(verdict_block(verdict, where=True) for verdict in alarms))
    return "\n".join(lines) + "\n\n"


def _columns(view: View, width: int) -> Columns:
    return Columns(width, any(it.answered for it in view.rows))


def _table(view: View, rows: Sequence[Row], width: int, chosen: Row | None) -> list[Line]:
    columns = _columns(view, width)
    headings = [cell(f" {view.by.upper()}", columns.name + 1), span("     PID LOST/s CPU% ")]
    headings += [span(REQUESTS)] * columns.requests
    headings += [cell("ACCOUNT", columns.bar + 1)] * bool(columns.bar)
    headings += [cell("HISTORY", columns.history + 1)] * bool(columns.history)
    heading = Segment.adjust_line_length([*headings, span("   VERDICT")], width)
    lines = [list(Segment.apply_style(heading, Style(reverse=True)))]
    lines += [_row(view, row, columns, row is chosen) for row in rows]
    return lines if rows else [*lines, [span(f" {NOBODY}", "dim")]]


def _row(view: View, row: Row, columns: Columns, chosen: bool) -> Line:
    verdict, duration_ns = row.verdict, max(1, view.window.duration_ns)
    line = [
        span("▶" if chosen else " ", "bold cyan"),
        cell(row.name, columns.name, "bold reverse" if chosen else ""),
        span(f"{row.detail:>8}", "dim"),
        span(
            f"{_seconds_a_second(row.lost_ns / duration_ns):>7}",
            "bold" * verdict.reaches("warning"),
        ),
        span(f"{100 * row.cpu_ns / duration_ns:>5.0f} "),
    ]
    if columns.requests:
        line.append(span(_requests(row, duration_ns)))
    if columns.bar:
        line += [*bar(row.account, duration_ns, columns.bar), span(" ")]
    if columns.history:
        past = view.tape.losses[max(0, view.place + 1 - columns.history) : view.place + 1]
        rates = [sum(it.by_process.get(key, 0) for key in row.subject.keys) for it in past]
        line += [span(" " * (columns.history - len(rates))), *sparkline(rates), span(" ")]
    if verdict.level == "ok":
        return [*line, span(MARKS["ok"] + "ok", "dim")]
    return [*line, span(MARKS[verdict.level] + verdict.id, LEVEL_STYLES[verdict.level])]


def _requests(row: Row, duration_ns: int) -> str:
    if not (row.service and row.answered):
        return " " * len(REQUESTS)
    rate = row.answered * SECOND / duration_ns
    brief = f"{rate / 1000:.0f}k" if rate >= 99_999.5 else f"{rate:.{int(rate < 9.95)}f}"
    p50, p99 = map(_briefly, row.service.latency.quantiles([0.5, 0.99]))
    return f"{brief:>5}{p50:>7}{p99:>7} "


def _briefly(time_ns: int | None) -> str:
    """In six columns."""
    figure, _, unit = duration(time_ns).partition(" ")
    digits = min(len(figure), 5 - len(unit))
    if len(figure) > digits and "." in figure:
        figure = f"{float(figure):.{int(float(figure) < 9.95 and digits >= 3)}f}"
    return f"{figure} {unit}"


def _seconds_a_second(rate: float) -> str:
    if rate < 0.9995:
        return f"{rate * 1000:.0f} ms" if rate >= 0.0005 else "0"
    return duration(rate * 1e9)


def _legend() -> Line:
    return [
        it for kind in reversed(KINDS_OF_PART) for it in (swatch(kind), span(f" {kind}  ", "dim"))
    ]


def _rule(row: Row | None, width: int) -> Line:
    words = ""
    if row and (parts := in_words(row.account)):
        words = f"── Working time, {duration(row.account.working_ns)}: {parts} "
    return [span(words.ljust(width, "─"), "dim")]


def _pane(page: Page, row: Row | None, height: int) -> list[str]:
    if row is None:
        return []
    if row.verdict.level == "ok":
        threads = round(row.account.thread_ns / max(1, row.subject.duration_ns))
        share = percent(row.lost_ns / max(1, row.account.thread_ns))
        words = f"No verdict. It loses {share} of the time of {plural(max(1, threads), 'thread')}."
        words = words if row.lost_ns else "No verdict, and no time lost."
        if row.service and row.answered:
            longest = duration(row.service.latency.max_ns)
            words = (
                f"No verdict. It answered {plural(row.answered, 'request')}, in up to {longest}."
            )
        return drawn(page, [[span("OK        ", LEVEL_STYLES["ok"]), span(words)]])
    lines = page.lines(verdict_block(row.verdict, where=True))
    remedy = page.lines(advice_block(row.verdict.remedies[:1]))
    if page.height(lines + remedy) <= height:
        return lines + remedy
    if len(lines) == height:
        return lines
    more = "What to try: press Enter." if len(lines) < height else "… Enter shows the rest."
    return lines[: height - 1] + drawn(page, [[span(" " * (LABEL_WIDTH + 1) + more, "dim")]])
