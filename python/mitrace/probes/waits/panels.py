"""The panels of the waits probe."""

from __future__ import annotations

from mitrace.analysis.causes.phrases import named
from mitrace.model.account import PARTS
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.probes.waits.kinds import KINDS
from mitrace.probes.waits.tally import Waits
from mitrace.render.panels.common import latency_cell, where
from mitrace.render.panels.panel import (
    Cell,
    Panel,
    duration_cell,
    number_cell,
)
from mitrace.render.panels.steps import (
    Steps,
    of_target,
    plus,
)

DISK_COLUMNS = ["Disk", "Held by a limit", "Queued", "In service", "Also used by"]
LISTED_USERS = 2


def panels(report: Report) -> list[Panel]:
    waits, steps = report.total["waits"], of_target(report).view(Waits)
    # What holds work up stands apart, however long an idle thread has waited for its pipe.
    held = [_object(it, steps) for it in waits["on"] if KINDS[it["kind"]].holds_up]
    others = [_object(it, steps) for it in waits["on"] if not KINDS[it["kind"]].holds_up]
    figures = ["Count", "Time", "Longest"]
    peers = [_peer(it, steps) for it in waits["peers"] if it["requests"]]
    return [
        Panel("Waits", held, ["Wait", "On, and held by", *figures], ranked=True),
        Panel("Disks", list(map(_disk, waits["disks"])), DISK_COLUMNS, ranked=True),
        Panel("Peers", peers, ["Peer", "Requests", "Time", "p50", "p99"], ranked=True),
        Panel("Other sleep", others, ["Other sleep", "On", *figures], ranked=True),
        where(report, "waits"),
    ]


def _object(wait: Json, steps: Steps[Waits]) -> list[Cell]:
    waited = steps.map(lambda it: it.on[wait["kind"]]).row(wait["object"])
    count = plus(waited.sum(Waits.count.of), waited.last(lambda it: it.open))
    reason, words = wait["reason"], KINDS[wait["kind"]].words
    is_timed = wait["count"] is not None
    return [
        words if words == PARTS[reason] else f"{reason}: {words}",
        wait["object"] + (f", {named(wait['holder'])}" if wait["holder"] else ""),
        number_cell(wait["count"], count if is_timed else None),
        duration_cell(
            wait["total_ns"], steps.sum(lambda it: it.time_on_ns(wait["kind"], wait["object"]))
        ),
        latency_cell("max", wait, waited) if is_timed else duration_cell(None),
    ]


def _disk(disk: Json) -> list[Cell]:
    times = (duration_cell(disk[f"{it}_ns"]) for it in ("held", "queued", "in_service"))
    return [disk["name"], *times, ", ".join(it["comm"] for it in disk["others"][:LISTED_USERS])]


def _peer(peer: Json, steps: Steps[Waits]) -> list[Cell]:
    asked = steps.map(lambda it: it.peers).row(peer["remote"])
    return [
        peer["remote"] + (f", {named(peer['holder'])}" if peer["holder"] else ""),
        number_cell(peer["requests"], asked.sum(Waits.count.of)),
        duration_cell(peer["total_ns"], asked.sum(Waits.cost_ns.of)),
        latency_cell("p50", peer, asked),
        latency_cell("p99", peer, asked),
    ]
