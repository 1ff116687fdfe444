"""The first screen: what is wrong, where, what to try, and then as much of the evidence as fits."""

from __future__ import annotations

from dataclasses import dataclass, replace

from rich.text import Text

from mitrace.model.remedy import Remedy
from mitrace.model.report import Report, Verdict
from mitrace.registry import about
from mitrace.render.names import printable, printable_lines
from mitrace.render.panels import account, details, symptom
from mitrace.render.panels.common import footer, headline, notes
from mitrace.render.panels.panel import Panel
from mitrace.render.terminal import (
    RANKED_ROWS,
    Page,
    advice_block,
    labelled,
    panel_block,
    plain,
    prose,
    verdict_block,
)
from mitrace.units import percent, percent_range, plural

SCREEN_LINES = 39  # and one for the prompt
LEAST_SCREEN_LINES = 23  # a terminal that is shorter still has to scroll
FOREMOST = 3  # so many other verdicts, and notes, come before the first verdict's later advice
# What stands for the account in a report that has none.
WALL_TIME, RULED_OUT = "Wall time", "Ruled out"
ALL_CLEAR = "All clear: nothing that was traced takes enough time to matter."
NOT_THESE = "These probes found no cause. They do not see what threads sleep on: `waits` does."
SAME_ADVICE = [Remedy("The same as above.")]

LEFT_OUT, BRIEF, WITH_WHERE, WITH_A_REMEDY, WHOLE = range(5)


@dataclass(eq=False)
class _Block:
    """A part of the screen, in its versions from LEFT_OUT to WHOLE."""

    versions: list[list[str]]
    shown: int = LEFT_OUT

    @classmethod
    def all_or_nothing(cls, lines: list[str]) -> _Block:
        return cls([[], *[lines] * WHOLE])

    @property
    def lines(self) -> list[str]:
        return self.versions[self.shown]


def render(report: Report) -> str:
    page = Page()
    advised = _with_advice(report)
    verdicts = [_verdict(page, report, it) for it in advised]
    said = [line for it in advised[:1] if _shows_evidence(report, it) for line in it.evidence]
    said += [*report.budget_notes.sampling, *report.budget_notes.overrun]
    remarks = [_Block.all_or_nothing(_note(page, it)) for it in notes(report) if it not in said]
    panels, in_full = _telling_panels(report), _beyond_where(report, tables(report))
    evidence = [_Block.all_or_nothing(page.lines(panel_block(panel))) for panel in panels]
    time = [_Block.all_or_nothing(lines) for lines in _account(page, report)]
    top, last = title(page, report), _budget(page, report) + _footer(page, report)
    room = max(LEAST_SCREEN_LINES, min(SCREEN_LINES, page.rows - 1)) if page.rows else SCREEN_LINES

    def screen() -> list[list[str]]:
        shown = [panel for panel, table in zip(panels, evidence) if table.shown]
        below = [line for remark in remarks for line in remark.lines]
        below += _more(page, verdicts, remarks, time, shown, in_full)
        return [top, *(it.lines for it in (*verdicts, *time, *evidence)), below, last]

    def show_what_fits(blocks: list[_Block], version: int) -> None:
        for block in blocks:
            before, block.shown = block.shown, max(block.shown, version)
            if page.height(page.join(screen()).splitlines()) > room:
                block.shown = before
                return

    first, *others = verdicts
    # Advice on what is not known to cost anything would only crowd the evidence out.
    urgent = [it for it, of in zip(others, advised[1:]) if of.lost_ns or of.reaches("warning")]
    alarms = [it for it, of in zip(others, advised[1:]) if of.reaches("warning")]
    first.shown = WITH_A_REMEDY
    # A note can change what all the rest means.
    show_what_fits(remarks[:FOREMOST], WHOLE)
    show_what_fits(alarms[:FOREMOST], BRIEF)
    for part in time:
        show_what_fits([part], WHOLE)
    show_what_fits(others[:FOREMOST], BRIEF)
    show_what_fits([it for it in others[:FOREMOST] if it in urgent], WITH_A_REMEDY)
    show_what_fits(others[:FOREMOST], WITH_WHERE)
    show_what_fits([first], WHOLE)
    show_what_fits(others, BRIEF)
    show_what_fits(remarks, WHOLE)
    show_what_fits([it for it in urgent if it.shown], WITH_A_REMEDY)
    for table in evidence:
        show_what_fits([table], WHOLE)
    return page.join([*screen(), *companions(report)])


def findings(page: Page, report: Report) -> list[list[str]]:
    """Each verdict with all its evidence and advice, and then the account."""
    verdicts = [
        page.lines(verdict_block(verdict, evidence=True, where=True, action=True))
        for verdict in _with_advice(report)
    ]
    return [*verdicts, *_account(page, report)]


def closing(page: Page, report: Report) -> list[list[str]]:
    return [[line for note in notes(report) for line in _note(page, note)], _footer(page, report)]


def title(page: Page, report: Report) -> list[str]:
    return page.lines(plain(headline(report), "bold"), *map(panel_block, symptom(report)[:1]))


def _footer(page: Page, report: Report) -> list[str]:
    return page.lines(plain(footer(report), "dim"))


def _budget(page: Page, report: Report) -> list[str]:
    """One line for all the notes on it, which nearly every trace of a busy process has."""
    shares = {probe: it for probe, it in report.quality["traced_share"].items() if it < 1}
    parts = ["over budget"] * bool(report.budget_notes.overrun)
    if shares:
        low, high = min(shares.values()), max(shares.values())
        which = plural(len(shares), "probe") if len(shares) > 1 else next(iter(shares))
        how_much = percent_range(low, high) if low < high else percent(low)
        parts.append(f"totals are estimates: {which} traced {how_much} of the time")
    line = " · ".join(parts)
    return page.lines(plain(line[0].upper() + line[1:], "dim")) if line else []


def _note(page: Page, note: str) -> list[str]:
    return page.lines(labelled([(Text("Note", "dim"), prose(note))]))


def _with_advice(report: Report) -> list[Verdict]:
    """Those to show. Of several probes, the ones that found nothing share one line below."""
    verdicts = report.verdicts
    if len(report.header.probes) > 1:
        verdicts = [it for it in verdicts if it.level != "ok"] or [_all_clear(report)]
    given = [verdict.remedies for verdict in verdicts]
    return [
        replace(it, remedies=SAME_ADVICE) if it.remedies and it.remedies in given[:at] else it
        for at, it in enumerate(verdicts)
    ]


def _shows_evidence(report: Report, verdict: Verdict) -> bool:
    """For most verdicts, the account or the tables are the evidence."""
    needs_evidence = not report.account and verdict.id in ("cpu.waiting", "no-data")
    leads = verdict is report.verdicts[0] or report.verdicts[0].level == "ok"
    return leads and (verdict.level == "ok" or needs_evidence)


def _verdict(page: Page, report: Report, verdict: Verdict) -> _Block:
    evidence = _shows_evidence(report, verdict)
    what_and_where = page.lines(verdict_block(verdict, evidence=evidence, where=True))
    advised = [page.lines(advice_block(it)) for it in (verdict.remedies[:1], verdict.remedies)]
    brief = page.lines(verdict_block(verdict))
    return _Block([[], brief, what_and_where, *(what_and_where + lines for lines in advised)])


def _all_clear(report: Report) -> Verdict:
    """Only if a probe saw what the threads slept on."""
    first = report.verdicts[0]
    vouching = [it for it in report.verdicts if it.probe in report.header.probes]
    for it in sorted(vouching, key=lambda it: not about(it.probe).needs):
        if about(it.probe).sees_sleep or about(it.probe).needs:
            return replace(first, summary=ALL_CLEAR, facts=[it.summary, *it.facts], where=None)
    return replace(first, summary=NOT_THESE, facts=[first.summary], where=None)


def _account(page: Page, report: Report) -> list[list[str]]:
    if report.account:
        bars = symptom(report)[1:] or [account.working_time(report, report.account)]
    else:
        bars = [panel for panel in details(report) if panel.title == WALL_TIME]
    blocks = [page.lines(panel_block(panel)) for panel in bars]
    if len(report.header.probes) > 1 and report.ruled_out:
        blocks.append(page.lines(plain(f"Not the cause: {', '.join(report.ruled_out)}.")))
    return blocks


def tables(report: Report, *, brief: bool = False) -> list[Panel]:
    """Those that follow the account."""
    return [it for it in details(report, brief=brief) if it.title not in (WALL_TIME, RULED_OUT)]


def _telling_panels(report: Report) -> list[Panel]:
    """None that points at other code than "Where" does. Several probes have too many to take in."""
    panels, first = _beyond_where(report, tables(report, brief=True)), report.verdicts[0]
    if first.where:
        panels = [it for it in panels if _paths(it)[:1] in ([], [first.where.path])]
    if len(report.header.probes) == 1:
        return panels
    return panels[:1] if first.level != "ok" and first.probe in report.header.probes else []


def _beyond_where(report: Report, panels: list[Panel]) -> list[Panel]:
    """Without one that only repeats a verdict's "Where"."""
    wheres = [[it.where.path] for it in report.verdicts if it.where]
    return [panel for panel in panels if _paths(panel) not in wheres]


def _paths(panel: Panel) -> list[str]:
    return [str(row[-1]) for row in panel.rows] if "Where" in panel.columns else []


def _more(
    page: Page,
    verdicts: list[_Block],
    remarks: list[_Block],
    time: list[_Block],
    shown: list[Panel],
    of: list[Panel],
) -> list[str]:
    counts = {
        "more verdict": sum(not it.shown for it in verdicts),
        "more note": sum(not it.shown for it in remarks),
        "more table": len(of) - len(shown) + sum(not it.shown for it in time),
    }
    missing = [plural(count, what) for what, count in counts.items() if count]
    if any(it.shown and it.lines != it.versions[WHOLE] for it in verdicts):
        missing.insert(0, "more advice")
    if any(len(panel.text_rows(RANKED_ROWS)) < len(panel.rows) for panel in shown):
        missing.append("all rows")
    words = " and ".join(filter(None, [", ".join(missing[:-1]), *missing[-1:]]))
    row = Text("More", "dim"), prose(f"Add `--full` for {words}.")
    return page.lines(labelled([row])) if missing else []


def companions(report: Report) -> list[list[str]]:
    """These were asked for, so they follow in full, beyond the screen."""
    return [
        [f"$ {printable(it['command'])}", *printable_lines(it["output"])]
        for it in report.ending.companions
        if it["output"]
    ]
