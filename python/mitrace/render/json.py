"""The report as JSON."""

from __future__ import annotations

import json

from mitrace.model.report import Report


def render(report: Report) -> str:
    return json.dumps(report.to_json(), indent=2) + "\n"
