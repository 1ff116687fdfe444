"""From divided requests to what a capture keeps of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from mitrace.analysis.causes.phrases import calling_frame
from mitrace.model.stacks import OTHER_STACKS, Stack, innermost
from mitrace.probes.requests.division import Piece
from mitrace.probes.requests.records import Request
from mitrace.probes.requests.tally import SHARES, Requests, Span, Story, Way, last_frame

# Below so many halvings of what is slow, all requests are in one band.
QUICK_BANDS = 7
OBJECTS_PER_WAY = 8
# A smaller share of a request is in no span of its own.
LEAST_SPAN = 0.005


def band_of(length_ns: int, slow_ns: int) -> int:
    """The least length of its band."""
    least_ns = max(1, slow_ns >> QUICK_BANDS)
    if length_ns >= slow_ns:
        return slow_ns << (length_ns // slow_ns).bit_length() - 1
    return slow_ns >> ((slow_ns - 1) // length_ns).bit_length() if length_ns >= least_ns else 0


def add(kept: Requests, local: str, band_ns: int, request: Request, pieces: list[Piece]) -> None:
    weight, listener = request.stands_for, kept.listeners[local]
    band, shares = listener.bands[str(band_ns)], round(weight * SHARES)
    band.requests += shares
    band.cost_ns += round(weight * request.length_ns)
    listener.work.add(max(0, request.length_ns - request.queued_ns), shares)
    kept.workers[str(request.tid)].count += 1
    for (way, name), alike in _merged(pieces).items():
        spent = band.on[str(way)][name]
        spent.cost_ns += round(weight * sum(it.time_ns for it in alike))
        spent.requests += shares
        spent.waits += shares * sum(it.waits for it in alike)
        last = last_frame(way, band_ns)
        for stack, time_ns in _stacks(alike).items():
            kept.stacks[(*stack, last)] += round(weight * time_ns)


def trim(kept: Requests) -> None:
    for _, listener in kept.listeners.items():
        for _, band in listener.bands.items():
            for way in band.ways():
                band.on[way].limit(OBJECTS_PER_WAY)


def story(local: str, start_ns: int, request: Request, pieces: list[Piece]) -> Story:
    """Like pieces are one span, in the place of the first. The spans add up to the request."""
    spans: list[Span] = []
    in_order = sorted(pieces, key=lambda it: (not it.way.unread, it.at_ns))
    for (way, name), alike in _merged(in_order).items():
        if (time_ns := int(sum(it.time_ns for it in alike))) >= LEAST_SPAN * request.length_ns:
            stacks = _stacks(alike)
            del stacks[OTHER_STACKS,]
            stack = max(stacks, key=stacks.__getitem__, default=())
            function = frame.name if (frame := calling_frame(stack)) else ""
            where = innermost(stack)
            spans.append(
                Span(way=str(way), object=name, function=function, where=where, duration_ns=time_ns)
            )
    if spans:
        longest = max(spans, key=lambda it: it["duration_ns"])
        longest["duration_ns"] += request.length_ns - sum(it["duration_ns"] for it in spans)
    return Story(
        start_ns=start_ns, duration_ns=request.length_ns, local=local, tid=request.tid, spans=spans
    )


def _merged(pieces: Iterable[Piece]) -> dict[tuple[Way, str], list[Piece]]:
    alike = defaultdict(list)
    for piece in pieces:
        alike[piece.way, piece.object].append(piece)
    return alike


def _stacks(pieces: list[Piece]) -> Counter[Stack]:
    stacks: Counter[Stack] = Counter()
    for piece in pieces:
        samples = piece.stacks or {(OTHER_STACKS,): 1}
        each_ns = piece.time_ns / max(1, sum(samples.values()))
        for stack, weight in samples.items():
            stacks[stack] += round(weight * each_ns)
    return stacks
