"""The panels of the waits probe."""

from __future__ import annotations

from collections.abc import Callable

from mitrace.analysis.causes.phrases import named
from mitrace.analysis.subject import Subject
from mitrace.model.account import PARTS
from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.probes.waits.kinds import KINDS
from mitrace.probes.waits.tally import Held, Waits
from mitrace.render.panels.common import latency_cell, where
from mitrace.render.panels.panel import (
    Cell,
    Panel,
    Phrase,
    Wording,
    duration_cell,
    number_cell,
)
from mitrace.render.panels.steps import (
    Steps,
    of_target,
    plus,
)
from mitrace.render.panels.wordings import Facts

DISK_COLUMNS = ["Disk", "Held by a limit", "Queued", "In service", "Also used by"]
LISTED_USERS = 2


def panels(report: Report) -> list[Panel]:
    waits, steps = report.total["waits"], of_target(report).view(Waits)
    facts = Facts(report)
    # What holds work up stands apart, however long an idle thread has waited for its pipe.
    held = [_object(it, steps, facts) for it in waits["on"] if KINDS[it["kind"]].holds_up]
    others = [_object(it, steps, facts) for it in waits["on"] if not KINDS[it["kind"]].holds_up]
    figures = ["Count", "Time", "Longest"]
    peers = [_peer(it, steps, facts) for it in waits["peers"] if it["requests"]]
    return [
        Panel("Waits", held, ["Wait", "On, and held by", *figures], ranked=True),
        Panel("Disks", list(map(_disk, waits["disks"])), DISK_COLUMNS, ranked=True),
        Panel("Peers", peers, ["Peer", "Requests", "Time", "p50", "p99"], ranked=True),
        Panel("Other sleep", others, ["Other sleep", "On", *figures], ranked=True),
        where(report, "waits"),
    ]


def _held(name: str, figures: Json, facts: Facts, find: Callable[[Waits], Held | None]) -> Phrase:
    def holder(subject: Subject) -> str | None:
        held = find(subject.view(Waits))
        return f", {named(held.holder)}" if held and held.holder else None

    words = f", {named(figures['holder'])}" if figures["holder"] else ""
    return Phrase("{}{}", name, facts.latest(words, holder))


def _object(wait: Json, steps: Steps[Waits], facts: Facts) -> list[Cell]:
    waited = steps.map(lambda it: it.on[wait["kind"]]).row(wait["object"])

    def still_open(subject: Subject) -> int | None:
        own = subject.view(Waits).on[wait["kind"]].get(wait["object"])
        return own.open if own else None

    count = plus(waited.sum(Waits.count.of), facts.total(still_open))
    reason, words = wait["reason"], KINDS[wait["kind"]].words
    is_timed = wait["count"] is not None
    return [
        words if words == PARTS[reason] else f"{reason}: {words}",
        _held(wait["object"], wait, facts, lambda it: it.on[wait["kind"]].get(wait["object"])),
        number_cell(wait["count"], count if is_timed else None),
        duration_cell(
            wait["total_ns"], steps.sum(lambda it: it.time_on_ns(wait["kind"], wait["object"]))
        ),
        latency_cell("max", wait, waited) if is_timed else duration_cell(None),
    ]


def _disk(disk: Json) -> list[Cell]:
    times = (duration_cell(disk[f"{it}_ns"]) for it in ("held", "queued", "in_service"))
    others = ", ".join(it["comm"] for it in disk["others"][:LISTED_USERS])
    return [disk["name"], *times, others and Wording(others)]


def _peer(peer: Json, steps: Steps[Waits], facts: Facts) -> list[Cell]:
    asked = steps.map(lambda it: it.peers).row(peer["remote"])
    return [
        _held(peer["remote"], peer, facts, lambda it: it.peers.get(peer["remote"])),
        number_cell(peer["requests"], asked.sum(Waits.count.of)),
        duration_cell(peer["total_ns"], asked.sum(Waits.cost_ns.of)),
        latency_cell("p50", peer, asked),
        latency_cell("p99", peer, asked),
    ]
