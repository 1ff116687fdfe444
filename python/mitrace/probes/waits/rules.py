"""What the waits probe says beside the verdicts on its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from mitrace.analysis.bookkeeping import ledger_of
from mitrace.analysis.causes import phrases, remedies
from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts.visibility import no_data
from mitrace.model.account import PARTS
from mitrace.model.remedy import Remedy
from mitrace.model.report import Culprit, Verdict
from mitrace.probe import Coverage, Trouble
from mitrace.probes.waits import blind_spots, leaks
from mitrace.probes.waits.kinds import KINDS
from mitrace.probes.waits.tally import Waits
from mitrace.units import SECOND, duration, percent, ratio


def signs(subject: Subject) -> Iterator[Verdict]:
    yield from leaks.signs(subject)
    yield from blind_spots.signs(subject)
    peers = subject.view(Waits).peers.items()
    if silent := [(it.silent_ns, name) for name, it in peers if it.silent_ns]:
        silent_ns, peer = max(silent)
        summary = (
            f"{subject.name} has had no answer from {peer} for {duration(silent_ns)}. That is as "
            "it should be for a long poll, or for a stream that goes one way."
        )
        verdict = Verdict("waits.dependency", "info", Waits.name, subject.pids, 0, summary)
        verdict.cause, verdict.topics = Culprit("network", peer), KINDS["answer"].topics
        yield verdict


def all_clear(subject: Subject) -> Verdict:
    ledger = ledger_of(subject)
    time = ledger.account
    parts = [
        f"{PARTS[part]} {percent(share)}"
        for part, ns in Counter(time.parts_ns).most_common(3)
        if (share := ratio(ns, time.thread_ns)) >= phrases.NOTABLE
    ]
    lost_ns = sum(
        time.working_parts_ns[part] for part in ("lock", "pool", "disk", "pipe", "network")
    )
    summary = (
        f"No lock, disk, pipe or peer is seen to hold {subject.name} up for long: they took "
        f"{duration(lost_ns)} in all. Its threads' time went to: {', '.join(parts) or 'nothing'}."
    )
    return Verdict("waits.ok", "ok", Waits.name, subject.pids, lost_ns, summary)


def coverage(target: Subject) -> Coverage:
    """The kernel's own counters say for how long the threads slept."""
    usage = target.usage
    asleep_ns = usage.wall_ns - usage.cpu_ns - usage.waiting_ns - usage.stolen_ns
    unseen_ns = asleep_ns - target.view(Waits).total_ns
    if 2 * unseen_ns < max(SECOND, usage.wall_ns):
        return Coverage()
    summary = (
        f"{target.name}'s threads slept for {duration(asleep_ns)}, but mitrace did not see what "
        f"{percent(unseen_ns / asleep_ns)} of that was for."
    )
    again = Remedy("Trace every sleep.", remedies.trace(target, Waits.name, "--budget", "off"))
    deeper = remedies.deeper(target, "offcputime")
    return Coverage(blind=no_data(target, Waits.name, summary, again, deeper))


def explains(subject: Subject) -> dict[Trouble, int]:
    time_ns = subject.view(Waits).time_ns
    io_ns = sum(time_ns[kind] for kind, it in KINDS.items() if it.part in ("disk", "faults"))
    return {"io_stall_ns": io_ns, "memory_stall_ns": io_ns + time_ns["memory_high"]}
