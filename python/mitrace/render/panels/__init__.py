"""What a report shows, as plain tables that the text, Markdown and HTML formats all draw."""

from __future__ import annotations

from collections.abc import Callable

from mitrace.model.report import Report
from mitrace.render.panels import faults, overview, syscalls, tcp, thp
from mitrace.render.panels.common import Panel

# The most telling panel comes first: those that do not fit the screen are left out of it.
PANELS: dict[str, Callable[[Report], list[Panel]]] = {
    "faults": faults.panels,
    "thp": thp.panels,
    "syscalls": syscalls.panels,
    "tcp": tcp.panels,
}


def panels(report: Report) -> list[Panel]:
    probes = report.header.probes
    if len(probes) == 1:
        found = PANELS[probes[0]](report)
    else:
        blamed = [verdict.probe for verdict in report.verdicts if verdict.probe in probes]
        found = overview.panels(report)
        for probe in dict.fromkeys(blamed + probes):
            found += PANELS[probe](report)
    return [panel for panel in found if panel.rows]
