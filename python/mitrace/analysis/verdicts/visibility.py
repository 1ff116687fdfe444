"""`no-data`: mitrace could not see the target, which must never pass for an all-clear."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.model.report import Verdict
from mitrace.units import number, percent

# Fewer faults than this prove nothing: exec alone takes a few that fire no event.
MIN_FAULTS = 200
MIN_SEEN_SHARE = 0.5

UNSEEN_FAULTS = (
    "Faults that the kernel takes on a process's behalf (mlock, MAP_POPULATE, direct I/O) fire no "
    "event, and running a setuid program ends per-thread tracing."
)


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


def seen_share(subject: Subject) -> float | None:
    """Our count of faults over the kernel's own; None if ours was scaled up to the kernel's."""
    count = subject.tally("faults").counters["count"]
    if "faults" not in subject.header.probes or (count and subject.traced_share("faults") < 1):
        return None
    return count / subject.usage["faults"] if subject.usage["faults"] else None


def blind_probe(target: Subject, probe: str) -> Verdict | None:
    if target.trace.lost[f"{probe}_probe"]:
        summary = f"The {probe} probe stopped before the trace ended, so its figures are too low."
        return Verdict("no-data", "warning", probe, target.pids, 0, summary, action="Trace again.")
    if target.trace.lost["bpftrace"]:
        summary = f"bpftrace dropped events or filled a map, so {probe} figures may be too low."
        action = "Trace fewer processes, or for less time, or use --backend core."
        return Verdict("no-data", "warning", probe, target.pids, 0, summary, action=action)
    seen = seen_share(target) if probe == "faults" else None
    if seen is None or seen >= MIN_SEEN_SHARE or target.usage["faults"] < MIN_FAULTS:
        return None
    return Verdict(
        "no-data",
        "warning",
        probe,
        target.pids,
        0,
        f"mitrace saw only {percent(seen)} of the {number(target.usage['faults'])} page faults "
        f"that the kernel counted for {target.name}.",
        [UNSEEN_FAULTS],
        "After a setuid exec, attach again with -p, or use --comm. "
        f"For the other faults, `perf top {target.selector}` shows the time in the kernel.",
    )
