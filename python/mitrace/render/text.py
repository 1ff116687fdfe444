"""The one-screen report: the verdict first, then as much of the detail as fits."""

from __future__ import annotations

from dataclasses import replace

from rich.text import Text

from mitrace.model.report import Report, Verdict
from mitrace.render.names import printable, printable_lines
from mitrace.render.panels import account, details
from mitrace.render.panels.common import footer, headline, notes
from mitrace.render.terminal import Page, bars_block, labelled, panel_block, plain, verdict_block

SCREEN_LINES = 39  # and one for the prompt
SHOWN_VERDICTS = 4
ALL_CLEAR = "All clear: nothing that was traced takes enough time to matter."
NOT_THESE = "These probes found no cause. They do not see what threads sleep on: `waits` does."


def render(report: Report) -> str:
    page = Page()
    top = [page.lines(plain(headline(report), "bold")), *_verdicts(page, report)]
    top += _account(page, report)
    remarks = labelled((Text("Note", "dim"), plain(note)) for note in notes(report))
    bottom = [page.lines(remarks), page.lines(plain(footer(report), "dim"))]

    room = SCREEN_LINES + 1 - sum(len(block) + 1 for block in top + bottom if block)
    middle: list[list[str]] = []
    for panel in details(report, brief=True):
        block = page.lines(panel_block(panel))
        if len(block) < room or not (middle or report.account):
            middle.append(block)
            room -= len(block) + 1
    return page.join(top + middle + bottom + _companions(report))


def _account(page: Page, report: Report) -> list[list[str]]:
    if not report.account:
        return []
    blocks = [page.lines(bars_block(account.working_time(report, report.account)))]
    if len(report.header.probes) > 1 and (cleared := account.not_the_cause(report)):
        blocks.append(page.lines(plain(f"Not the cause: {cleared}.")))
    return blocks


def _companions(report: Report) -> list[list[str]]:
    """These were asked for, so they follow in full, beyond the screen."""
    return [
        [f"$ {printable(it['command'])}", *printable_lines(it["output"])]
        for it in report.ending.companions
        if it["output"]
    ]


def _verdicts(page: Page, report: Report) -> list[list[str]]:
    """The worst verdict with its advice, then a line or two for each of the others."""
    first, *rest = report.verdicts
    if len(report.header.probes) > 1 and first.level == "ok":
        first = _all_clear(report)
    evidence = first.level == "ok" or (not report.account and _needs_evidence(first))
    where = report.account is not None
    blocks = [page.lines(verdict_block(first, evidence=evidence, where=where, action=True))]
    found = [verdict for verdict in rest if verdict.level != "ok"]
    cleared = [verdict for verdict in rest if verdict.level == "ok"]
    shown = found[: SHOWN_VERDICTS - 1] + (cleared if len(report.header.probes) == 1 else [])
    others = page.lines(*map(verdict_block, shown))
    if found[SHOWN_VERDICTS - 1 :]:
        more = f"{len(found) - SHOWN_VERDICTS + 1} more verdicts are in --format markdown."
        others += page.lines(labelled([(Text(), Text(more))]))
    return [*blocks, others]


def _all_clear(report: Report) -> Verdict:
    """Only if a probe saw what the threads slept on."""
    first = report.verdicts[0]
    if not (report.account and "idle" in report.account.parts_ns):
        return replace(first, summary=NOT_THESE, evidence=[first.summary], action="")
    last = next(it for it in report.verdicts if it.probe == report.header.probes[-1])
    return replace(first, summary=ALL_CLEAR, evidence=[last.summary, *last.evidence], action="")


def _needs_evidence(verdict: Verdict) -> bool:
    """For most verdicts, the panels below are the evidence."""
    return verdict.id in ("cpu.waiting", "no-data")
