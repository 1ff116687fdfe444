"""Where a report comes from: the host's facts, and how the trace was taken."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.render.panels.panel import Panel
from mitrace.units import UNAVAILABLE, duration, percent


def provenance(report: Report) -> list[Panel]:
    header = report.header
    budget = header.options.get("budget")
    trace = {
        "target": header.target["name"],
        "started": report.started,
        "length": duration(report.duration_ns),
        "probes": header.probes,
        "budget": percent(budget) if budget else "off",
        "backend": header.options.get("backend"),
        "mitrace": header.version,
    }
    groups = {name: it for name, it in header.host.items() if isinstance(it, dict) and it}
    facts = {name: it for name, it in header.host.items() if not isinstance(it, dict)}
    return [
        _panel("Host facts", facts),
        _panel("Trace", trace),
        *(_panel(name.capitalize(), group) for name, group in groups.items()),
    ]


def _panel(title: str, facts: Json) -> Panel:
    """Facts keep the names that they have in the JSON."""
    return Panel(title, [[name, _words(value)] for name, value in facts.items()])


def _words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_words, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return UNAVAILABLE if value is None else str(value)
