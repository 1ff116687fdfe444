"""Where a change in latency went. Whether there is one has been decided by then."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from mitrace.analysis.causes import phrases
from mitrace.analysis.ledger import Row, by_stack
from mitrace.analysis.service import Service, service_of
from mitrace.compare.blame import ALL, NAMED_SHARE, some_of_it
from mitrace.compare.names import stable_function, stable_object
from mitrace.compare.series import Key, Series
from mitrace.model.account import Part
from mitrace.model.comparison import RequestsChange, Shift, rounded
from mitrace.model.norms import Norms
from mitrace.model.report import Culprit
from mitrace.units import duration, percent, ratio

LISTED_SHARE = 0.01  # of a request, on either side


def requests_change(latency: Series, decided: bool) -> RequestsChange:
    """Of the mean request or, for a percentile of the tail, of the mean one beyond that."""
    work, rank = latency.work, latency.quantile if latency.role == "tail" else None
    sides = [
        [it for run in side if (it := service_of(run.subject(work.comm)))] for side in work.runs
    ]
    rows = [list(_of_one_request(side, rank)) for side in sides]
    shared = {it.object for it, _ in rows[0]} & {it.object for it, _ in rows[1]}
    times_ns = Counter[Key](), Counter[Key]()
    heaviest: dict[Key, tuple[int, Part, str, str]] = {}
    for side_ns, side in zip(times_ns, rows):
        for row, each in side:
            for key, name, time_ns in _entries(row, shared):
                side_ns[key] += round(time_ns * each)
                shown = round(time_ns * each), row.cause.part, name, phrases.doing(row)
                heaviest[key] = max(heaviest.get(key, shown), shown)

    before_ns, after_ns = (sum(ns for it, ns in side.items() if not it.name) for side in times_ns)

    def listed(view: str) -> list[Shift]:
        found = (
            Shift(*shown[1:], times_ns[0][key], times_ns[1][key])
            for key, shown in sorted(heaviest.items())
            if key.view == view
        )
        least_ns = max(1, LISTED_SHARE * min(before_ns, after_ns) * (view != "part"))
        heavy = (it for it in found if max(it.before_ns, it.after_ns) >= least_ns)
        return sorted(heavy, key=lambda it: -it.growth_ns)

    slow_ns = Norms.of(work.runs[1][0].header).slow_ns
    slow_before, slow_after = (
        ratio(sum(it.count_from(slow_ns) for it in side), sum(it.latency.count for it in side))
        for side in sides
    )
    return RequestsChange(
        comm=work.comm,
        decided=decided,
        from_quantile=rank or 0,
        before_ns=before_ns,
        after_ns=after_ns,
        slow_ns=slow_ns,
        slow_share_before=rounded(slow_before),
        slow_share_after=rounded(slow_after),
        parts=listed("part"),
        objects=listed("object"),
        code=listed("code"),
    )


def blamed(change: RequestsChange, way: float) -> tuple[Culprit, str] | None:
    """What moved most in that direction, and a sentence on it."""
    part = max(change.parts, key=lambda it: it.growth_ns * way, default=None)
    growth_ns = change.after_ns - change.before_ns
    if not part or part.growth_ns * way <= 0 or growth_ns * way <= 0:
        return None

    def foremost(rows: Sequence[Shift]) -> Shift | None:
        own = (it for it in rows if it.part == part.part)
        large = (it for it in own if it.growth_ns / part.growth_ns >= NAMED_SHARE)
        return max(large, key=lambda it: abs(it.growth_ns), default=None)

    on, code = foremost(change.objects), foremost(change.code)
    row = on or code or part
    share = row.growth_ns / growth_ns
    was = duration(row.before_ns) if row.before_ns else "none"
    place = within = ""
    if code and code.growth_ns / row.growth_ns >= ALL:
        place = f", in {code.name}"
    elif code:
        within = some_of_it(code.growth_ns / row.growth_ns, code.name)
    words = (
        f"{'All' if share >= ALL else percent(share)} of the {'growth' if way > 0 else 'saving'} "
        f"is {row.doing}{place}: {duration(row.after_ns)} "
        f"{change.each}, where there was {was}.{within}"
    )
    return Culprit(part.part, on.name if on else None, code.name if code else None), words


def _of_one_request(side: Sequence[Service], rank: float | None) -> Iterator[tuple[Row, float]]:
    """Each row with its weight, so that every run counts alike."""
    for service in side:
        division = service.divide((service.latency.quantile(rank) or 0) if rank else 0)
        yield from ((it, 1 / max(1, division.requests) / len(side)) for it in division.rows)


def _entries(row: Row, shared: set[str]) -> Iterator[tuple[Key, str, int]]:
    """What it is matched by in each view, its name there, and its time."""
    part = row.cause.part
    yield Key("part", part), "", row.time_ns
    if row.object:
        name = row.object if row.object in shared else stable_object(row.object)
        yield Key("object", part, name), row.object, row.time_ns
    functions: Counter[str] = Counter()
    for stack, time_ns in by_stack([row]).items():
        if frame := phrases.calling_frame(stack):
            functions[stable_function(frame.name)] += time_ns
    yield from ((Key("code", part, name), name, ns) for name, ns in functions.items() if name)
