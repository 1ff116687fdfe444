"""The requests of each step of a trace, as the page shows them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from mitrace.analysis.fold import whole_target
from mitrace.analysis.subject import Subject
from mitrace.model.account import REQUEST_PARTS, Part
from mitrace.model.histogram import Histogram, bucket_middle
from mitrace.model.norms import Norms
from mitrace.model.report import Report
from mitrace.model.stacks import OTHER_STACKS, Frame, Stack, innermost
from mitrace.probes.requests import figures, service
from mitrace.probes.requests.ledger import Causes
from mitrace.probes.requests.panels import NAMED_LISTENERS, ports, short_name
from mitrace.probes.requests.tally import QUEUE, Listener, Requests, Story, Way, last_frame
from mitrace.render.panels.common import where
from mitrace.render.panels.latency import (
    LISTED_SLOWEST,
    Choice,
    Group,
    Latency,
    Request,
    Span,
    Speeds,
)
from mitrace.render.panels.panel import (
    Cell,
    Figure,
    Panel,
    Phrase,
    duration_cell,
    number_cell,
    percent_cell,
)
from mitrace.render.panels.steps import Formula, Steps, of_target, per_second, share
from mitrace.render.panels.wordings import listing
from mitrace.units import SECOND, ratio

Times = Counter[tuple[Part, str]]  # by part and object


class Served:
    """A subject's requests, on the listeners that are timed over the whole trace."""

    def __init__(self, subject: Subject, timed: Collection[str]) -> None:
        self.subject, self.slow_ns = subject, Norms.of(subject.header).slow_ns
        listeners = subject.view(Requests).listeners.ranked()
        self.listeners = {local: it for local, it in listeners if local in timed and it.count}
        self._times_ns = {it: self._divided(it) for it in (0, self.slow_ns)}

    def lengths(self, from_ns: int, local: str | None = None) -> Histogram:
        every = service.latency(it for name, it in self.listeners.items() if local in (None, name))
        kept = {at: n for at, n in every.buckets.items() if n and bucket_middle(at) >= from_ns}
        return Histogram(kept, every.max_ns if kept else 0)

    def times_ns(self, from_ns: int) -> Times:
        """Of all requests, or of the slow ones."""
        return self._times_ns[from_ns]

    def speeds(self) -> Speeds:
        every, slow = (_by_part(self.times_ns(it)) for it in (0, self.slow_ns))
        count, slow_count = (self.lengths(it).count for it in (0, self.slow_ns))
        quick = Group(count - slow_count, every - slow if count > slow_count else {})
        return Speeds(quick, Group(slow_count, slow))

    def slowest(self) -> list[Request]:
        causes = Causes(self.subject)
        stories = figures.slowest(self.subject, self.listeners)[:LISTED_SLOWEST]
        return [
            Request(
                it["start_ns"],
                it["duration_ns"],
                it["local"],
                it["tid"],
                list(self._spans(causes, it)),
            )
            for it in stories
        ]

    def _divided(self, from_ns: int) -> Times:
        times_ns = Times()
        for row in service.divide(self.subject, self.listeners.values(), from_ns).rows:
            times_ns["queue" if row.is_unread else row.cause.part, row.object] += row.time_ns
        return times_ns

    def _spans(self, causes: Causes, story: Story) -> Iterator[Span]:
        bands = _bands(self.listeners[story["local"]])
        band_ns = max((it for it in bands if it <= story["duration_ns"]), default=0)
        for span in story["spans"]:
            way, part = Way.parse(span["way"]), figures.span_figures(causes, span)["part"]
            words = REQUEST_PARTS[part]
            if way.unread and way.doing != QUEUE:
                read = span.copy()
                read["way"] = str(way._replace(unread=False))
                ahead = REQUEST_PARTS[figures.span_figures(causes, read)["part"]]
                words += f", behind {'its event loop' if way.holds_loop else 'a worker'}: {ahead}"
            stack = self._stack(last_frame(way, band_ns), span["where"])
            names = words, span["object"], span["function"]
            yield Span(part, *names, span["duration_ns"], stack, span["where"])

    def _stack(self, end: Frame, path: str) -> Stack:
        """A story keeps only the innermost frames. The rest is that of the requests like it."""
        stacks = self.subject.view(Requests).stacks
        alike = (it for it in stacks if it[-1] is end and it[0] is not OTHER_STACKS)
        same = (it for it in alike if innermost(it[:-1]) == path)
        return max(same, key=stacks.__getitem__, default=())[:-1]


def latency(report: Report) -> Latency | None:
    target = whole_target(report.header, report.trace)
    if not (report.in_full and (timed := service.timed(target))):
        return None
    whole = Served(target, timed)
    each = [Served(it, timed) for it in of_target(report).each if it]
    return Latency(
        slow_ns=whole.slow_ns,
        lengths=[it.lengths(0) for it in each],
        whole=whole.speeds(),
        speeds=[it.speeds() for it in each],
        slowest=[it.slowest() for it in each],
        of_all=_choice(report, whole, Steps(each), 0),
        of_slow=_choice(report, whole, Steps(each), whole.slow_ns),
    )


def _choice(report: Report, whole: Served, steps: Steps[Served], from_ns: int) -> Choice:
    count, *lengths = _figures(whole, steps, from_ns)
    counted, traced_ns = (
        steps.sum(lambda it: it.lengths(from_ns).count),
        steps.sum(lambda it: it.subject.duration_ns),
    )
    rate = (count.value or 0) * SECOND / max(1, report.duration_ns)
    asked = [it for it in whole.listeners if whole.lengths(from_ns, it).count]

    def cost(local: str) -> Formula:
        some = steps.map(
            lambda it: it.listeners[local] if it.lengths(from_ns, local).count else None
        )
        return some.sum(Listener.cost_ns.of)

    line = Phrase(
        "{} on {} ({}/s)   p50 {}   p99 {}   max {}",
        count,
        listing(
            ports(asked), {short_name(it): cost(it) for it in asked}, NAMED_LISTENERS, "sockets"
        ),
        number_cell(rate, per_second(counted, traced_ns)),
        *lengths,
    )
    listeners: list[list[Cell]] = [[it, *_figures(whole, steps, from_ns, it)] for it in asked]
    if not from_ns:
        shared = (it for it in report.total[Requests.name]["by_listener"] if it["shared"])
        listeners += [[it["local"], number_cell(None), *[duration_cell(None)] * 3] for it in shared]
    keeps = _of_requests_from(whole, from_ns)
    columns = ["Listener", "Requests", "p50", "p99", "Longest"]
    panels = [
        _objects(whole, steps, from_ns),
        Panel("Listeners", listeners, columns, ranked=True),
        where(report, Requests.name, keeps),
    ]
    return Choice(line, panels, keeps)


def _figures(
    whole: Served, steps: Steps[Served], from_ns: int, local: str | None = None
) -> list[Figure]:
    """The count, p50, p99 and the longest."""
    lengths, each = whole.lengths(from_ns, local), steps.map(lambda it: it.lengths(from_ns, local))
    p50, p99 = lengths.quantiles([0.5, 0.99])
    times_ns = {"p50": p50, "p99": p99, "max": lengths.max_ns or None}
    return [
        number_cell(lengths.count, each.sum(lambda it: it.count)),
        *(duration_cell(ns, each.latency(name, lambda it: it)) for name, ns in times_ns.items()),
    ]


def _objects(whole: Served, steps: Steps[Served], from_ns: int) -> Panel:
    times_ns, each = whole.times_ns(from_ns), steps.map(lambda it: it.times_ns(from_ns))
    all_ns = each.fitted(lambda it: sum(it.values()))

    def row(part: Part, name: str, ns: int) -> list[Cell]:
        spent = each.fitted(lambda it: it.get((part, name)))
        of_all = percent_cell(ratio(ns, sum(times_ns.values())), share(spent, all_ns))
        return [REQUEST_PARTS[part], name, duration_cell(ns, spent), of_all]

    rows = [row(part, name, ns) for (part, name), ns in times_ns.most_common() if name and ns]
    return Panel("What they waited for", rows, ["Part", "On", "Time", "Share"], ranked=True)


def _of_requests_from(whole: Served, from_ns: int) -> Callable[[Stack], bool]:
    """A band goes up to twice its least length, and one that `--slow` divides is kept whole."""
    ends = {
        last_frame(Way.parse(way), band_ns)
        for listener in whole.listeners.values()
        for band_ns in _bands(listener)
        for way in listener.bands[str(band_ns)].ways()
        if 2 * band_ns > from_ns
    }
    return lambda stack: not from_ns or stack[-1] in ends


def _bands(listener: Listener) -> list[int]:
    return [int(key) for key, _ in listener.bands.items() if key.isdecimal()]


def _by_part(times_ns: Times) -> Counter[Part]:
    parts_ns: Counter[Part] = Counter()
    for (part, _), ns in times_ns.items():
        parts_ns[part] += ns
    return parts_ns
