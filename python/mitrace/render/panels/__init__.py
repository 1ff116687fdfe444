"""What a report shows, as plain tables that the text, Markdown and HTML formats all draw."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.probes import reporting
from mitrace.render.panels import overview
from mitrace.render.panels.panel import Panel


def panels(report: Report) -> list[Panel]:
    """The most telling come first: those that do not fit the screen are left out of it."""
    probes = report.header.probes
    if len(probes) == 1:
        found = reporting(probes[0]).panels(report)
    else:
        blamed = [verdict.probe for verdict in report.verdicts if verdict.probe in probes]
        found = overview.panels(report)
        for probe in dict.fromkeys(blamed + probes):
            found += reporting(probe).panels(report)
    return [panel for panel in found if panel.rows]
