"""The name and meaning of each metric, and where in a report's JSON its figure comes from.

No label takes its values from the traced processes, so no workload can add a series.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mitrace.analysis.subject import Subject
from mitrace.model.histogram import Histogram
from mitrace.model.tally import Json
from mitrace.units import US


class Metric(NamedTuple):
    name: str  # without `mitrace_` and `_total`
    figure: str  # a path in a process's JSON; one that ends in `_ns` is exported in seconds
    help: str


class Distribution(NamedTuple):
    name: str
    figure: str  # its sum
    help: str
    histogram: Callable[[Subject], Histogram]


@dataclass(frozen=True)
class Catalogue:
    """What one probe exports."""

    lost: Mapping[str, str]  # by cause: the figure behind `mitrace_lost_seconds_total`
    # These are 0 from the start, so that their first rise is a change and not a new series.
    verdicts: Sequence[str]
    counters: Sequence[Metric] = ()
    histograms: Sequence[Distribution] = ()
    accounts: Sequence[Metric] = ()  # as ACCOUNTS
    # For the figures that are exported otherwise than the JSON has them.
    overrides: Mapping[str, Callable[[Subject], int]] = field(default_factory=dict)
    # Those that the JSON lacks. Paths find them as if they were in the probe's part of it.
    more_figures: Callable[[Subject], Json] = lambda _: {}


OF_ANY_PROBE = Catalogue(
    lost={},
    verdicts=(
        "cpu.waiting",
        "cpu.throttled",
        "cpu.steal",
        "cpu.defences",
        "unclear",
        "unexplained",
        "no-data",
    ),
    counters=(
        Metric("target_cpu_seconds", "cpu_ns", "CPU time that the target used."),
        Metric("target_cpu_wait_seconds", "waiting_ns", "Time that the target waited for a CPU."),
    ),
)

# Each has a series for each part of the account.
ACCOUNTS = (
    Metric(
        "thread_seconds",
        "account.parts_ns.{}",
        "All the time of the target's threads, in parts that add up.",
    ),
    Metric(
        "working_seconds",
        "account.working_parts_ns.{}",
        "The same, without the sleep in which nothing was held up.",
    ),
)

# From 1 µs to 10 s.
BOUNDS_NS = [round(step * US * 10**decade) for decade in range(8) for step in (1, 2.5, 5)][:-2]

# Those that a patch or a setting changes, and that then hold still.
HOST_FACTS = (
    "kernel",
    "arch",
    "cpu_model",
    "microcode",
    "hypervisor",
    "pti",
    "pcid",
    "invpcid",
    "clocksource",
    "thp_enabled",
    "thp_defrag",
    "tcp_sack",
)
