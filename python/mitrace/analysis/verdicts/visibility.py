"""`no-data`: mitrace could not see the target, which must never pass for an all-clear."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.model.report import Verdict
from mitrace.probes import reporting


def nothing_seen(target: Subject) -> Verdict:
    return Verdict(
        "no-data",
        "warning",
        "any",
        [],
        0,
        f"No process of {target.header.target['name']} was seen during the trace.",
        action="Check the name or PID with `ps`, and that the process runs while mitrace does.",
    )


def blind_probe(target: Subject, probe: str) -> Verdict | None:
    if target.trace.dropped[f"{probe}_probe"]:
        summary = f"The {probe} probe stopped before the trace ended, so its figures are too low."
        return Verdict("no-data", "warning", probe, target.pids, 0, summary, action="Trace again.")
    if target.trace.dropped["bpftrace"]:
        summary = f"bpftrace dropped events or filled a map, so {probe} figures may be too low."
        action = "Trace fewer processes, or for less time, or use --backend core."
        return Verdict("no-data", "warning", probe, target.pids, 0, summary, action=action)
    return reporting(probe).coverage(target).blind
