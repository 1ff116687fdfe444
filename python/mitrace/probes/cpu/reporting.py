"""What the engine reports, compares and exports of this probe."""

from __future__ import annotations

from collections.abc import Iterator

from mitrace.analysis.compare.events import Events, Metric
from mitrace.metrics.catalogue import Catalogue
from mitrace.probe import Reporting
from mitrace.probes.cpu import figures, panels, rules


class CpuEvents(Events):
    probe, noun = "cpu", "waits for a CPU"
    count_path, time_path = "cpu.samples", "waiting_ns"
    decides = False

    def extra_metrics(self) -> Iterator[Metric]:
        yield self.metric("gc_ns", "load", figures.gc_ns)
        yield self.metric("throttled_ns", "load", lambda it: it.usage.throttled_ns)


REPORTING = Reporting(
    figures=figures.figures,
    judge=rules.judge,
    all_clear=rules.all_clear,
    panels=panels.panels,
    events=CpuEvents(),
    metrics=Catalogue(
        lost={"runqueue": "cpu.runqueue_ns", "throttled": "cpu.throttled_ns", "gc": "cpu.gc_ns"},
        verdicts=("cpu.hot", "cpu.gc"),
    ),
    spent=figures.spent,
    coverage=rules.coverage,
)
