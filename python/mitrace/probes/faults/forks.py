"""`faults.fork`: a fork copies the page tables, and the caller can do nothing else meanwhile."""

from __future__ import annotations

from collections.abc import Iterator

from mitrace.analysis.causes import remedies, scales
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.ledger import Cause, Row, ending_in
from mitrace.analysis.subject import Subject
from mitrace.model.memory import Memory
from mitrace.model.remedy import Remedy
from mitrace.probes.faults.tally import FORKING, Faults
from mitrace.units import duration, plural, size

SEEN_LATE = "This kernel shows the start of a fork late, so there may be more and longer ones."


def _say(finding: Finding) -> str:
    subject = finding.subject
    forks = subject.view(Faults).forks
    summary = (
        f"{subject.name} stops for up to {duration(forks.max_ns)} when it forks, to copy its page "
        f"tables: {plural(forks.count, 'time')} in {duration(subject.duration_ns)}."
    )
    is_late = subject.context(Faults.name, {"sees_forks_late": bool}).get("sees_forks_late")
    return f"{summary} {SEEN_LATE}" if is_late else summary


def _facts(finding: Finding) -> list[str]:
    processes = (finding.subject.trace.processes[key] for key in finding.subject.keys)
    sizes = [it.view(Memory).resident_bytes or 0 for it in processes if it.view(Faults).fork_ns]
    return [f"The process that forks has {size(max(sizes))} resident."] if any(sizes) else []


def _advise(finding: Finding) -> list[Remedy]:
    return [
        Remedy(
            "Start programs with posix_spawn or vfork, which copy nothing, or from a small helper "
            "process. If it forks to save a snapshot, as Redis does, save less often or on a "
            "replica.",
            price="A change to the program, or older snapshots.",
        ),
        remedies.confirm(finding.subject, Faults.name),
    ]


FORK = Cause(
    "fork",
    "forking",
    "copying its page tables in fork",
    "kernel",
    verdict="faults.fork",
    # Not as a share of CPU time: one short fork can be most of a quiet process's.
    scale=scales.STALL._replace(
        shares=lambda subject, _, rows: [scales.of_worst_thread(subject, rows)]
    ),
    say=_say,
    facts=_facts,
    advise=_advise,
)


def rows(subject: Subject) -> Iterator[Row]:
    faults = subject.view(Faults)
    if faults.fork_ns:
        yield Row(
            FORK,
            "running",
            faults.fork_ns,
            lengths=faults.forks,
            longest_ns=faults.forks.max_ns,
            samples=ending_in(faults.stacks, FORKING),
            threads={"any": 1},  # other threads that fault or map memory wait for it too
            takes_over=("syscall",),
        )
