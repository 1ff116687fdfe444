"""The panels of the waits probe."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.probes.waits.kinds import KINDS
from mitrace.probes.waits.phrases import named
from mitrace.render.panels.common import where
from mitrace.render.panels.panel import Cell, Panel, duration_cell, number_cell


def panels(report: Report) -> list[Panel]:
    waits = report.total["waits"]
    return [_objects(waits), _peers(waits), where(report, "waits")]


def _objects(waits: Json) -> Panel:
    """What holds work up comes first, however long an idle thread has waited for its pipe."""
    listed = sorted(waits["on"], key=lambda it: not KINDS[it["kind"]].holds_up)
    rows: list[list[Cell]] = [
        [
            f"{it['reason']}: {KINDS[it['kind']].words}",
            it["object"] + (f", {named(it['holder'])}" if it["holder"] else ""),
            number_cell(it["count"]),
            duration_cell(it["total_ns"]),
            duration_cell(it["max_ns"]),
        ]
        for it in listed
    ]
    return Panel(
        "Waits", rows, ["Wait", "On, and held by", "Count", "Time", "Longest"], ranked=True
    )


def _peers(waits: Json) -> Panel:
    rows: list[list[Cell]] = [
        [
            it["remote"] + (f", {named(it['holder'])}" if it["holder"] else ""),
            number_cell(it["requests"]),
            *(duration_cell(it[key]) for key in ("total_ns", "p50_ns", "p99_ns")),
        ]
        for it in waits["peers"]
        if it["requests"]
    ]
    return Panel("Peers", rows, ["Peer", "Requests", "Time", "p50", "p99"], ranked=True)
