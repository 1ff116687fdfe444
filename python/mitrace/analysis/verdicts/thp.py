"""Verdicts on transparent huge pages. They rest on time lost, never on a setting or a count."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mitrace.analysis.figures import thp as figures
from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts import common, fault_advice, thp_advice
from mitrace.model.faults import CAUSES
from mitrace.model.report import Level, Verdict
from mitrace.units import duration, number, percent, plural, ratio


class Loss(NamedTuple):
    level: Level
    ns: int
    phrase: str  # completes "... stalls for"


def judge(subject: Subject) -> Iterator[Verdict]:
    counters = subject.tally("thp").counters
    if not counters["count"]:
        return
    # Reclaim that makes room for compaction to work in has the same cause and the same cure.
    thp_reclaim_ns = counters["reclaim.thp_ns"]
    for rule, parts_ns in (
        (_compaction, {"compaction": counters["compaction.ns"], "reclaim": thp_reclaim_ns}),
        (_reclaim, {"reclaim": counters["reclaim.ns"] - thp_reclaim_ns}),
        (_khugepaged, {"khugepaged": counters["khugepaged.ns"]}),
    ):
        loss = _loss(subject, parts_ns)
        if loss.level != "ok":
            yield rule(subject, loss)


def all_clear(subject: Subject) -> Verdict:
    tally = subject.tally("thp")
    counters = tally.counters
    lost_ns = counters["compaction.ns"] + counters["reclaim.thp_ns"] + counters["khugepaged.ns"]
    stalls = f"stalled it for {duration(lost_ns)} in all" if lost_ns else "never stalled it"
    summary = f"Transparent huge pages are not what slows {subject.name}: they {stalls}."
    if not subject.measures("thp.khugepaged_wait_ns"):
        summary = (
            f"Compaction is not what slows {subject.name}: it {stalls}. Reclaim and waits for "
            "khugepaged were not measured."
        )
    evidence = [common.where_time_went(subject)]
    if len(subject.keys) == 1 and tally.facts.get("enabled") is False:
        evidence.append("It has switched them off for itself.")
    return Verdict("thp.ok", "ok", "thp", subject.pids, lost_ns, summary, evidence)


def khugepaged_holds_up_faults(subject: Subject) -> bool:
    """Whether it held the address-space lock for most of the time that faults waited for it."""
    held_ns = subject.tally("thp").counters["khugepaged.in_fault_ns"]
    return 2 * held_ns > subject.tally("faults").counters["cause.lock"]


def _loss(subject: Subject, parts_ns: dict[str, int]) -> Loss:
    """Grades some of the time in each of the named stalls."""
    tally, lost_ns = subject.tally("thp"), sum(parts_ns.values())
    of_wall, longest_ns = 0.0, 0
    for stall, part_ns in parts_ns.items():
        of_stall = ratio(part_ns, tally.counters[f"{stall}.ns"])
        of_wall += of_stall * figures.wall_share(subject, stall)
        if of_stall >= 0.5:  # or else the longest is likely to be of the other part
            longest_ns = max(longest_ns, tally.histograms[stall].max_ns)
    # Compaction burns CPU time. The others may sleep, and so can outlast it.
    of_cpu = ratio(parts_ns.get("compaction", 0), subject.cpu_ns)
    share = min(1, max(of_wall, of_cpu))

    if share < common.STALL_SHARE.warning:
        phrase = f"up to {duration(longest_ns)} at a time"
    elif of_cpu >= of_wall:
        phrase = f"{percent(share)} of its CPU time"
    else:
        phrase = f"{percent(share)} of its worst thread's wall time"
    return Loss(common.grade_stall(subject, lost_ns, share, longest_ns), lost_ns, phrase)


def _compaction(subject: Subject, loss: Loss) -> Verdict:
    counters, seen = subject.tally("thp").counters, figures.figures(subject)
    for_thp = 2 * (counters["compaction.thp_ns"] + counters["reclaim.thp_ns"]) >= loss.ns
    purpose = "transparent huge pages" if for_thp else "large blocks that are not huge pages"
    got = f", of which {number(seen['compaction_successes'])} got the block that they were after"
    evidence = [
        f"{duration(loss.ns)} lost in {plural(seen['compaction_stalls'], 'stall')}"
        f"{got if subject.measures('thp.compaction_successes') else ''}."
    ]
    if counters["reclaim.thp_ns"]:
        evidence.append(f"{duration(counters['reclaim.thp_ns'])} of that went to freeing memory.")
    if (fragmented := subject.context("thp").get("fragmented_share")) is not None:
        evidence.append(f"{percent(fragmented)} of free memory lay in blocks below a huge page.")
    return Verdict(
        "thp.compaction",
        loss.level,
        "thp",
        subject.pids,
        loss.ns,
        f"{subject.name} stalls for {loss.phrase}, compacting memory for {purpose}.",
        evidence + _top_path(subject, "compaction"),
        thp_advice.compaction(subject, "thp", for_thp=for_thp),
    )


def _reclaim(subject: Subject, loss: Loss) -> Verdict:
    """The faults probe's id, since the shortage is the same for a fault and for a syscall."""
    return Verdict(
        "faults.reclaim",
        loss.level,
        "thp",
        subject.pids,
        loss.ns,
        f"{subject.name} stalls for {loss.phrase}, freeing other memory to make room; "
        "huge pages are not the cause.",
        [f"{duration(loss.ns)} lost to direct reclaim.", *_top_path(subject, "reclaim")],
        fault_advice.advise(subject, "reclaim", "thp"),
    )


def _khugepaged(subject: Subject, loss: Loss) -> Verdict:
    counters = subject.tally("thp").counters
    return Verdict(
        "thp.khugepaged",
        loss.level,
        "thp",
        subject.pids,
        loss.ns,
        f"{subject.name} stalls for {loss.phrase}, waiting while khugepaged merges its memory "
        "into huge pages.",
        [
            f"{duration(loss.ns)} lost in {plural(counters['khugepaged.count'], 'wait')} for the "
            "address-space lock.",
            f"khugepaged worked on it for {duration(counters['khugepaged_cpu_ns'])}, and made "
            f"{plural(counters['collapses'], 'huge page')}.",
        ],
        thp_advice.khugepaged(subject, "thp"),
    )


def _top_path(subject: Subject, stall: str) -> list[str]:
    """Where the faults probe ran too, it has the stacks of the stalls inside faults."""
    in_faults_ns = subject.tally("faults").counters[f"cause.{stall}"]
    mostly_faults = 2 * in_faults_ns > subject.tally("thp").counters[f"{stall}.ns"]
    return common.top_path(subject, "faults" if mostly_faults else "thp", f"[{CAUSES[stall]}]")
