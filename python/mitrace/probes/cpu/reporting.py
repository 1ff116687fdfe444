"""What the engine reports, compares and exports of this probe."""

from __future__ import annotations

from mitrace.metrics.catalogue import Catalogue
from mitrace.probe import Reporting
from mitrace.probes.cpu import figures, ledger, panels, rules
from mitrace.probes.cpu.compare import CpuEvents

REPORTING = Reporting(
    figures=figures.figures,
    rows=ledger.rows,
    profile=ledger.profile,
    topics=("CPU limits",),
    signs=rules.signs,
    all_clear=rules.all_clear,
    panels=panels.panels,
    lost_words="waiting for a CPU",
    stacks_title="Running time, by code",
    events=CpuEvents(),
    metrics=Catalogue(
        lost={"runqueue": "cpu.runqueue_ns", "throttled": "cpu.throttled_ns", "gc": "cpu.gc_ns"},
        verdicts=("cpu.hot", "cpu.gc", "cpu.interrupts"),
    ),
    coverage=rules.coverage,
)
