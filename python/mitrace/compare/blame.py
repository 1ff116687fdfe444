"""A change in the account: the rows that it went to, and those in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

from mitrace.compare import doubts
from mitrace.compare.doubts import MORE_CALLS
from mitrace.compare.series import HELD_UP, WORKING, Scope, Series
from mitrace.model.account import Part
from mitrace.model.comparison import UNCOUNTED, Doubt, amount, change, span
from mitrace.model.remedy import Remedy
from mitrace.model.report import Culprit
from mitrace.model.tally import OTHER_ROWS
from mitrace.units import duration, percent

NAMED_SHARE = 0.25  # of its part's growth, for a function or an object to stand for the part
ALL, NEARLY_ALL = 0.995, 0.9
NOTABLE_QUEUEING = 0.5  # of the working time before

TO_TRY = {
    "user": "Look at what changed in that code, or in what calls it.",
    "lock": "Hold that lock for less of the work, or split it. `mitrace waits` names its holder.",
    "queue": "Run more workers, or make their work quicker. `mitrace requests` says what they do.",
    "disk": "Take that I/O out of the work or batch it. If it is not new, look at the disk.",
    "cpu_throttled": "Raise the quota again, or find what now needs more CPU with `mitrace cpu`.",
}
ASK_LESS = "It asks more often. Batch those calls, or move them out of their loop."
ASK_THE_PEER = "It asks no more often, so compare the peer's own captures, or look at the path."
WIDEN = "Look for a pool that is too small, or a lock that is held during that call."
NEW_SLEEP = "See what that code waits for. If it is a pool, make it larger or hold it for less."


class Blame(NamedTuple):
    """A part that changed, with the object and the function that stand for it."""

    scope: Scope
    part: Series
    on: Series | None
    code: Series | None

    @property
    def row(self) -> Series:
        """The narrowest, whose figures are quoted."""
        return self.on or self.code or self.part

    @property
    def culprit(self) -> Culprit:
        on, code = (it.label.name if it else None for it in (self.on, self.code))
        return Culprit(cast(Part, self.part.key.part), on, code)

    @property
    def doing(self) -> str:
        words = (self.on or self.part).label.words
        if not self.code:
            is_spread = not self.on and _named(self.scope.of("code", self.part.key.part))
            return words + ", spread over many functions" * bool(is_spread)
        return f"{words}, in {self.code.label.text}" if self._is_all_in_code else words

    @property
    def within(self) -> str:
        """The sentence that follows the figures, where those are not all the function's."""
        if not self.code or self._is_all_in_code:
            return ""
        return some_of_it(self.code.impact_ns / self.row.impact_ns, self.code.label.text)

    @property
    def _is_all_in_code(self) -> bool:
        """A function's time is of its whole part, so it may be only some of an object's."""
        return bool(self.code and self.code.impact_ns / self.row.impact_ns >= ALL)

    @property
    def remedy(self) -> Remedy | None:
        part, on = self.part.key.part, self.on
        if part == "network" and on and on.after.calls:
            return Remedy(ASK_LESS if _is_more_often(on) else ASK_THE_PEER)
        text = NEW_SLEEP if part in UNCOUNTED else TO_TRY.get(part)
        return Remedy(text) if text else None


def blamed(scope: Scope, change: Series) -> list[Blame]:
    """For a sum, the parts that moved as it did, the largest first. For a row, its own."""
    if change.key.view == "waits":
        return [Blame(scope, scope.part(change.key.part), change, None)]
    parts = doubts.parts_of(scope, change) if change.key.view == "sum" else [change]
    alike = [it for it in parts if it.impact_ns * change.size_ns > 0]
    alike.sort(key=lambda it: -abs(it.impact_ns))
    unexcused = [it for it in alike if not doubts.excuse(scope, it)]
    return [_within(scope, it) for it in [it for it in alike if it.changed] or unexcused[:1]]


def _within(scope: Scope, part: Series) -> Blame:
    def foremost(rows: Iterable[Series], whole: Series) -> Series | None:
        large = [it for it in _named(rows) if it.impact_ns / whole.impact_ns >= NAMED_SHARE]
        return max(large, key=lambda it: abs(it.impact_ns), default=None)

    on = foremost(scope.of("object", part.key.part), part)
    return Blame(scope, part, on, foremost(scope.of("code", part.key.part), on or part))


def _named(rows: Iterable[Series]) -> list[Series]:
    return [it for it in rows if it.key.name != OTHER_ROWS]


def summary(scope: Scope, lead: Series) -> str:
    """It starts from the cause where only that is beyond doubt."""
    blame = next(iter(blamed(scope, lead)), None)
    if blame and lead.key.view == "waits":
        return f"{movement(lead)}. {_capital(_how(blame))}."
    if blame and (lead.note == Doubt.BY_CAUSE or lead.key.view == "part"):
        row, total = blame.row, lead if lead.key.view == "sum" else None
        doing = blame.doing + "," * bool(blame.code and not blame.within)
        moved = f"the time spent {doing} went from {_times(row)} a {_unit(row)}{_range(row)}."
        moved += blame.within
        if total:
            return f"{moved} In all, {movement(total, with_range=False)}."
        return f"{moved} Throughput fell with it, so that is no idle time."
    return f"{movement(lead)}. {share_of(lead, blame) if blame else ''}".rstrip()


def movement(series: Series, with_range: bool = True) -> str:
    work, size = series.work, _range(series) * with_range
    before, after = (duration(it.mean) for it in (series.before, series.after))
    who = work.comm or "the target"
    each = f"each {_unit(series)} {'to' if work.counter else 'of'} {who}"
    if series.key.view == "waits":
        who, rate = (who, " a second") if work.per == "second" else (each, "")
        return f"{who} spends {after}{rate} {series.label.words}, where it spent {before}{size}"
    if work.per == "second":
        what = "is held up" if series.key == HELD_UP else "works"
        return f"{who} {what} for {after} a second, where it was {before}{size}"
    return f"{each} takes {after}, where it took {before}{size}"


def share_of(total: Series, blame: Blame) -> str:
    share = blame.row.impact_ns / total.impact_ns if total.impact_ns else 1
    how_much = "All" if share >= ALL else percent(share)
    whole = "growth" if blame.row.impact_ns > 0 else "saving"
    return f"{how_much} of the {whole} is {blame.doing}: {_how(blame)}.{blame.within}"


def some_of_it(share: float, function: str) -> str:
    how_much = "Nearly all" if share >= NEARLY_ALL else "Most" if share >= 1 / 2 else "Some"
    return f" {how_much} of that is in {function}."


def held_to_a_limit(waits: Series) -> str:
    """For the waits that `doubts.bottleneck` found."""
    before, after = (amount("", it) for it in waits.at_once)
    return (
        f"throughput fell {load(waits)}. Calls to {waits.label.text} are not the cause, but "
        f"something holds them to {after} at a time, where there were {before}, and never lets up. "
        f"That is how requests queue for a pool or a lock."
    )


def left_out(scope: Scope) -> Iterator[str]:
    """What grew, and is no part of the working time."""
    for part in scope.of("part"):
        each = f"{_times(part)} a {_unit(part)}"
        if part.note == Doubt.IDLE and part.key.part != "idle" and part.impact_ns > 0:
            blame = _within(scope, part)
            yield (
                f"More time is spent {blame.doing}: from {each}.{blame.within} "
                "That is left out, since it may be idle time."
            )
        is_notable = abs(part.impact_ns) >= NOTABLE_QUEUEING * scope.series[WORKING].before.mean
        if part.note == Doubt.NEIGHBOURS and is_notable:
            yield (
                f"Waiting for a CPU went from {each}. "
                "That is left out, since other work on the host decides it."
            )


def load(series: Series) -> str:
    before, after = series.work.each_second
    rates = f"{amount('', before)} to {amount('', after)} {series.work.per}s a second"
    return f"from {rates} ({change(after / before)})"


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]


def _unit(series: Series) -> str:
    return "unit of work" if series.work.per == "unit" else series.work.per


def _times(series: Series) -> str:
    return f"{duration(series.before.mean)} to {duration(series.after.mean)}"


def _range(series: Series) -> str:
    was_ns = series.before.mean
    if was_ns < series.cushion or not series.after.mean:
        return ""
    low, high = (1 + end_ns / was_ns for end_ns in series.growth_interval)
    return f": {change(series.after.mean / was_ns)} (95% interval {span(low, high)})"


def _is_more_often(row: Series) -> bool:
    return row.after.calls > MORE_CALLS * row.before.calls


def _how(blame: Blame) -> str:
    """More waits, or slower ones? Their lengths are their own, as a report gives them."""
    row = blame.row
    before, after, each = row.before, row.after, f"a {_unit(row)}"
    fewer, more = sorted((before.calls, after.calls))
    if not (blame.on and fewer) or min(before.mean, after.mean) < row.cushion:
        was = duration(before.mean) if round(before.mean) else "none"
        return f"{duration(after.mean)} {each}, where there was {was}"
    noun = "round trip" if row.key.part == "network" else "wait"
    # Slower answers leave time for fewer of them, and that is not what grew.
    if more > MORE_CALLS * fewer and (after.calls - before.calls) * row.impact_ns > 0:
        now, was = (amount("", it.calls) for it in (after, before))
        were = "was" if was == "1" else "were"
        return f"{now} {noun}{'s' * (now != '1')} {each}, where there {were} {was}"
    (p50, p99), (old_p50, old_p99) = (
        map(duration, it.lengths.quantiles([0.5, 0.99])) for it in (after, before)
    )
    return f"a {noun} takes {p50} (p99 {p99}), where it took {old_p50} (p99 {old_p99})"
