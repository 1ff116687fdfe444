"""Verdicts on page faults. Time spent preempted is the scheduler's doing, and never counts here."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts import common, memory
from mitrace.analysis.verdicts.common import Limits
from mitrace.model.report import Level, Verdict
from mitrace.probes.faults import advice, figures, huge_page_advice
from mitrace.probes.faults.tally import CAUSES, KINDS, OFF_CPU, THROTTLED, Cause, Faults
from mitrace.units import SECOND, duration, number, percent, ratio

# Shares of CPU time. Getting memory is part of any program's work, so a storm has to be large.
# Copying after a fork and NUMA hinting give the program nothing, so half as much is too much.
STORM_SHARE = Limits(warning=0.20, critical=0.50)
OVERHEAD_SHARE = Limits(warning=0.10, critical=0.40)


class Finding(NamedTuple):
    id: str
    causes: tuple[Cause, ...]
    doing: str  # completes "... goes to"


STALLS = (
    Finding("thp.compaction", ("compaction",), "compacting memory for transparent huge pages"),
    Finding("faults.reclaim", ("cgroup_reclaim", "reclaim"), "freeing other memory to make room"),
    Finding("faults.lock", ("lock",), "waiting for the address-space lock"),
    Finding("faults.io", ("io",), "waiting for disk or swap"),
    Finding(
        "faults.slow",
        ("sleep",),
        "sleeping on something other than disk, as for userfaultfd or a page's migration",
    ),
)
OVERHEADS = (
    Finding("faults.cow", ("cow",), "copy-on-write after a fork"),
    Finding("faults.numa", ("numa",), "automatic NUMA balancing"),
)
STORM_DOING: dict[Cause, str] = {
    "anon": "touching new memory",
    "file": "mapping file pages that are already in memory",
    "huge_page": "clearing huge pages, which is still quicker than faulting in small ones",
    "unknown": "faults of an unknown kind",
    **{finding.causes[0]: finding.doing for finding in OVERHEADS},
}
SHARING = "touching shared memory for the first time"


def judge(subject: Subject) -> Iterator[Verdict]:
    faults = subject.view(Faults)
    if faults.throttled_ns:
        code = common.top_path(faults, THROTTLED)
        yield from memory.throttled(subject, "faults", faults.throttled_ns, faults.throttles, code)

    compacting = reading = False
    for stall in STALLS:
        lost_ns = _time_ns(subject, stall.causes)
        share = _stall_share(subject, stall.causes)
        level = common.grade_stall(subject, lost_ns, share, _longest_ns(subject, stall.causes))
        if level == "ok":
            continue
        reading |= stall.id == "faults.io"
        if stall.id == "thp.compaction":
            compacting = True
            if advice.compacts_for_files(subject):
                stall = stall._replace(doing="compacting memory for a file's large folios")
            elif not huge_page_advice.faults_stall_for_thp(subject):
                stall = stall._replace(doing="compacting memory, though not for huge pages")
        yield _verdict(subject, stall, level)

    # Huge pages cost less than the small faults that they replace, so they never raise a warning.
    rest: list[Cause] = [kind for kind in KINDS if kind != "huge_page"]
    for overhead in OVERHEADS:
        level = _grade_work(subject, overhead.causes, OVERHEAD_SHARE)
        if level != "ok":
            rest.remove(overhead.causes[0])
            yield common.unless_cpu_is_spare(subject, _verdict(subject, overhead, level))

    # Reading a page in takes CPU time too, which is no storm of its own.
    if reading and 2 * faults.major >= faults.of_kind["file"]:
        rest.remove("file")
    level = _grade_work(subject, tuple(rest), STORM_SHARE)
    if level != "ok":
        top = max(rest, key=lambda kind: _time_ns(subject, (kind,)))
        doing = SHARING if top == "file" and advice.is_shared_memory(subject) else STORM_DOING[top]
        storm = _verdict(subject, Finding("faults.storm", (top,), doing), level)
        storm.lost_ns = _time_ns(subject, tuple(rest))
        yield common.unless_cpu_is_spare(subject, storm)
    elif not compacting and _grade_work(subject, ("huge_page",), STORM_SHARE) != "ok":
        yield _verdict(
            subject, Finding("faults.storm", ("huge_page",), STORM_DOING["huge_page"]), "info"
        )


def all_clear(subject: Subject) -> Verdict:
    faults = subject.view(Faults)
    if common.hardly_runs(subject):
        summary = f"{common.how_little_it_runs(subject)}, so page faults are not slowing it."
    else:
        share = percent(ratio(figures.cpu_ns(subject), subject.cpu_ns))
        summary = (
            f"Page faults are not what slows {subject.name}: they take {share} of its CPU time, "
            f"{duration(faults.cost_ns)} in all."
        )
    evidence = [common.where_time_went(subject)]
    return Verdict("faults.ok", "ok", "faults", subject.pids, faults.cost_ns, summary, evidence)


def _time_ns(subject: Subject, causes: tuple[Cause, ...]) -> int:
    faults = subject.view(Faults)
    return sum(faults.cause_ns[cause] for cause in causes)


def _longest_ns(subject: Subject, causes: tuple[Cause, ...]) -> int:
    return max(subject.view(Faults).waits[cause].max_ns for cause in causes)


def _stall_share(subject: Subject, causes: tuple[Cause, ...]) -> float:
    """Of the worst thread's wall time or, for stalls that burn CPU, of the CPU time if more."""
    lost_ns = _time_ns(subject, causes)
    total_ns = subject.view(Faults).total_ns
    of_wall = figures.wall_share(subject) * ratio(lost_ns, total_ns)
    if causes[0] in OFF_CPU:
        return of_wall
    return max(of_wall, ratio(min(lost_ns, figures.cpu_ns(subject)), subject.cpu_ns))


def _grade_work(subject: Subject, kinds: tuple[Cause, ...], limits: Limits) -> Level:
    lost_ns = _time_ns(subject, kinds)
    return (
        limits.grade(ratio(lost_ns, subject.cpu_ns)) if common.matters(subject, lost_ns) else "ok"
    )


def _verdict(subject: Subject, finding: Finding, level: Level) -> Verdict:
    faults = subject.view(Faults)
    lost_ns = _time_ns(subject, finding.causes)
    cause = max(finding.causes, key=lambda cause: _time_ns(subject, (cause,)))
    rate = faults.count * SECOND / subject.lifetime_ns

    evidence = [
        f"{duration(lost_ns)} lost in {duration(subject.duration_ns)}, "
        f"at {number(rate)} faults a second."
    ]
    if longest_ns := _longest_ns(subject, finding.causes):
        evidence.append(f"The longest such stall in one fault took {duration(longest_ns)}.")
    evidence += common.top_path(faults, CAUSES[cause])
    evidence += [
        f"{percent(region['share'])} of all fault time is in: {region['name']}."
        for region in figures.memory(faults)[:1]
    ]
    summary = _summary(subject, finding, lost_ns, longest_ns)
    action = advice.advise(subject, cause)
    return Verdict(finding.id, level, "faults", subject.pids, lost_ns, summary, evidence, action)


def _summary(subject: Subject, finding: Finding, lost_ns: int, longest_ns: int) -> str:
    faults = subject.view(Faults)
    if longest_ns and _stall_share(subject, finding.causes) < common.STALL_SHARE.warning:
        return (
            f"Single page faults stall {subject.name} for up to {duration(longest_ns)}, "
            f"{finding.doing}."
        )
    if figures.cpu_ns(subject) * 2 >= faults.cost_ns or finding.causes[0] in KINDS:
        share = ratio(figures.cpu_ns(subject), subject.cpu_ns)
        taken = f"{percent(share)} of {subject.name}'s CPU time"
    else:
        share = figures.wall_share(subject) * ratio(faults.cost_ns, faults.total_ns)
        taken = f"{percent(share)} of the wall time of {subject.name}'s worst thread"
    part = percent(ratio(lost_ns, faults.cost_ns))
    return f"Page faults take {taken}, and {part} of their time goes to {finding.doing}."
