"""The account of time: where the working time went, in all and by pool and thread."""

from __future__ import annotations

from collections.abc import Mapping

from mitrace.analysis.account import accounts_by
from mitrace.model.account import PARTS, Account, Part
from mitrace.model.capture import BY_POOL, BY_THREAD
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.render.panels.panel import Breakdown, Cell, Figure, Panel, duration_cell, percent_cell
from mitrace.render.panels.steps import Steps, of_target
from mitrace.units import duration, plural, ratio

MOST_PARTS = 5
MIN_SHARE = 0.01


def working_time(report: Report, account: Account) -> Panel:
    threads = plural(max(1, round(account.thread_ns / max(1, report.duration_ns))), "thread")
    title = f"Working time, {duration(account.working_ns)} over {threads}{_the_rest(account)}"
    if not account.working_ns:
        title = f"No working time: {threads}{_the_rest(account)}"
    return bars(title, {PARTS[part]: ns for part, ns in account.working_parts_ns.items()})


def bars(title: str, times_ns: Mapping[str, int]) -> Panel:
    all_ns = sum(times_ns.values())
    largest = sorted(times_ns, key=times_ns.__getitem__, reverse=True)[:MOST_PARTS]
    shown = {it: times_ns[it] for it in largest if times_ns[it] > MIN_SHARE * all_ns}
    if (other_ns := all_ns - sum(shown.values())) > MIN_SHARE * all_ns:
        shown["other"] = other_ns
    rows: list[list[Cell]] = [
        [words, duration_cell(ns), percent_cell(ratio(ns, all_ns))] for words, ns in shown.items()
    ]
    return Panel(
        title, rows or [["none", duration_cell(0), percent_cell(0)]], ["Part", "Time", "Share"]
    )


def _the_rest(account: Account) -> str:
    times_ns = {"unclear": account.unclear_ns, "idle": account.idle_ns}
    least_ns = MIN_SHARE * account.thread_ns
    rest = [f"{words} for {duration(ns)}" for words, ns in times_ns.items() if ns > least_ns]
    return f" ({', '.join(rest)})" if rest else ""


def accounted_share(account: Account) -> float:
    return 1 - ratio(account.parts_ns["unknown"], account.thread_ns)


def threads(report: Report) -> list[Panel]:
    """Each only if it tells more than the whole does."""
    account, target = report.total["account"], of_target(report)
    by_pool = target.map(lambda it: accounts_by(it, BY_POOL))
    by_thread = target.map(lambda it: accounts_by(it, BY_THREAD))
    pools = [
        _row(it["name"], it, by_pool, it["name"])
        for it in account["pools"]
        if it["working_ns"] or report.in_full
    ]
    alone = [
        _row(f"{it['comm']} ({it['tid']})", it, by_thread, str(it["tid"]))
        for it in account["threads"]
        if it["working_ns"] or report.in_full
    ]
    columns = ["Working", "All its time, by part"]
    return [
        Panel("Pools of threads", pools if pools[1:] else [], ["Pool", *columns], ranked=True),
        Panel("Threads", alone if alone[1:] else [], ["Thread", *columns], ranked=True),
    ]


def _row(name: str, account: Json, table: Steps[dict[str, Account]], key: str) -> list[Cell]:
    own = table.map(lambda accounts: accounts.get(key))

    def part_cell(part: Part) -> Figure:
        spent = own.fitted(lambda it: it.parts_ns.get(part))
        return duration_cell(account["parts_ns"][part], spent)

    return [
        name,
        duration_cell(account["working_ns"], own.fitted(lambda it: it.working_ns)),
        Breakdown({part: part_cell(part) for part in account["parts_ns"]}),
    ]
