"""The panels that lead a report of several probes."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.render.panels.common import Panel


def panels(report: Report) -> list[Panel]:
    return []
