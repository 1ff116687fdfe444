"""What a probe's folder offers the engine. docs/design.md says how to add one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from mitrace.analysis.ledger import Cause, Row, Samples
    from mitrace.analysis.service import Service, WholeRequest
    from mitrace.analysis.subject import Subject
    from mitrace.compare.events import Events
    from mitrace.metrics.catalogue import Catalogue
    from mitrace.model.account import Part, Topic
    from mitrace.model.report import Report, Verdict
    from mitrace.model.tally import Json, Tally
    from mitrace.render.panels.latency import Latency
    from mitrace.render.panels.panel import Panel

# The kernel's own counters of trouble, as in model/kernel_counts.py.
Trouble = Literal[
    "memory_stall_ns", "io_stall_ns", "oom_kills", "retransmits", "out_of_order", "listen_overflows"
]


class Probe(NamedTuple):
    """What must be known before anything slow is imported."""

    summary: str  # its command's line in --help
    # Whether its own command keeps to a budget unasked, as it must if its events can be frequent.
    budgeted: bool = False
    opens_account: bool = False  # whether a report with this probe has the account of time
    sees_sleep: bool = False  # whether it tells idle from blocked, as an all-clear must
    # Those that must run beside it. Its own command runs all, since any may have the explanation.
    needs: tuple[str, ...] = ()
    stacks_are_code: bool = True
    pprof_alias: str | None = None  # Go's name for its profile, which scrapers ask for by default


class ThreadTime(NamedTuple):
    """The rows of the ledger that `time_ns` in the JSON puts down to a probe."""

    words: str
    includes: Callable[[Row], bool]


class Coverage(NamedTuple):
    """A probe's events, held against the kernel's own count of them."""

    seen_share: float | None = None
    note: str | None = None  # if it saw noticeably fewer
    blind: Verdict | None = None  # if it saw too few to judge by


class Reporting(NamedTuple):
    """All that turns a probe's tallies into a report. None of it needs root or the extension."""

    figures: Callable[[Subject], Json]  # its part of a process's JSON
    rows: Callable[[Subject], Iterable[Row]]  # the time that it saw, for the ledger
    topics: tuple[Topic, ...]  # what it measures
    # Its `ok`, for when those are all ruled out. None if it has nothing to vouch for.
    all_clear: Callable[[Subject], Verdict | None]
    panels: Callable[[Report], list[Panel]]  # the most telling first
    events: Events  # for `compare`
    metrics: Catalogue  # for `export`
    system: Callable[[Subject], Json] | None = None  # figures that belong to no one process
    # Keys that it adds to a process's JSON, beside its own.
    more_figures: Callable[[Subject], Json] = lambda _: {}
    thread_time: ThreadTime | None = None
    # The time lost that its verdicts speak of. Unlike `cost_ns`, it may overlap another probe's.
    lost_ns: Callable[[Tally], int] = lambda it: it.counters["cost_ns"]
    lost_words: str = "lost"  # what follows that time in a caption
    stacks_title: str = "Time, by code"  # of its flame graph
    # What is worth saying though it puts no figure on any lost time.
    signs: Callable[[Subject], Iterable[Verdict]] = lambda _: ()
    # The code that ran in a part which the kernel's own counters measure.
    profile: Callable[[Subject, Part], Samples] | None = None
    # The requests that the subject serves, by which all its time is then judged.
    service: Callable[[Subject], Service | None] = lambda _: None
    # So many of the slowest of those requests, with any that are slow and still unanswered.
    whole_requests: Callable[[Subject, int], list[WholeRequest]] | None = None
    # The panels that lead a report: the symptom, and then the bars that stand for the account.
    symptom: Callable[[Report], list[Panel]] = lambda _: []
    # What the page leads with, from a report in full. None if no request was timed.
    latency: Callable[[Report], Latency | None] = lambda _: None
    # Is every length in its tally's `latency` that of a real event? If not, the timeline has none.
    has_true_lengths: Callable[[Subject], bool] = lambda _: True
    sleeps: Mapping[str, Cause] = {}  # the kinds of wait that it tells apart
    coverage: Callable[[Subject], Coverage] = lambda _: Coverage()
    # How much of each of the kernel's counters its own figures account for.
    explains: Callable[[Subject], Mapping[Trouble, int]] = lambda _: {}
