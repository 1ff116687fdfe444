"""Where a report comes from: the host's facts, and how the trace was taken."""

from __future__ import annotations

from collections.abc import Iterator

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.render.panels.common import Panel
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
    return [Panel("Host facts", list(_rows(header.host))), Panel("Trace", list(_rows(trace)))]


def _rows(facts: Json, prefix: str = "") -> Iterator[list[str]]:
    """Facts keep the names that they have in the JSON."""
    for name, value in facts.items():
        if isinstance(value, dict):
            yield from _rows(value, f"{prefix}{name}.")
        else:
            yield [prefix + name, _words(value)]


def _words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_words, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return UNAVAILABLE if value is None else str(value)
