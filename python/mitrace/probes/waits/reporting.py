"""What the engine reports, compares and exports of this probe."""

from __future__ import annotations

from mitrace.metrics.catalogue import Catalogue
from mitrace.probe import Reporting
from mitrace.probes.waits import disk_causes, figures, leaks, ledger, panels, programs, rules
from mitrace.probes.waits.compare import WaitsEvents
from mitrace.probes.waits.kinds import KINDS

REPORTING = Reporting(
    figures=figures.figures,
    rows=ledger.rows,
    topics=("locks", "disk", "peers"),
    signs=rules.signs,
    all_clear=rules.all_clear,
    panels=panels.panels,
    lost_words="asleep in the middle of work",
    stacks_title="Time asleep, whether or not it held work up, by code",
    events=WaitsEvents(),
    metrics=Catalogue(
        lost={
            part: f"waits.held_up_ns.{part}" for part in ("lock", "pool", "disk", "network", "pipe")
        },
        verdicts=[
            cause.verdict for cause in (*KINDS.values(), programs.SHORT_PROGRAMS) if cause.verdict
        ]
        + [leaks.ID, disk_causes.THROTTLED],
    ),
    sleeps=KINDS,
    coverage=rules.coverage,
    explains=rules.explains,
)
