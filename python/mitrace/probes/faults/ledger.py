"""The faults probe's rows in the ledger. Time spent preempted in a fault is the run queue's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from mitrace.analysis.causes import memory, scales
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.ledger import Cause, Row, ending_in
from mitrace.analysis.subject import Subject
from mitrace.model.account import Topic
from mitrace.probes.faults import advice, figures, forks, huge_page_advice, tally
from mitrace.probes.faults.tally import THROTTLED, Faults
from mitrace.units import SECOND, number, percent, ratio

OVERHEAD, STORM = scales.WASTE._replace(limits=scales.A_LITTLE), scales.WASTE
# For faults that are the cheapest way to do their job.
NO_ALARM = STORM._replace(ceiling=lambda _: scales.Ceiling("info"))


def _facts(finding: Finding) -> list[str]:
    subject = finding.subject
    faults = subject.view(Faults)
    rate = number(faults.count * SECOND / max(1, subject.lifetime_ns))
    return [
        f"In all, {rate} page faults a second take {percent(figures.cpu_share(subject))} of its "
        "CPU time.",
        *(
            f"{percent(region['share'])} of all fault time is in: {region['name']}."
            for region in figures.memory(faults)[:1]
        ),
    ]


def _cause(name: tally.Cause, doing: str, verdict: str, scale: scales.Scale, *also: Topic) -> Cause:
    return Cause(
        f"fault.{name}",
        tally.CAUSES[name],
        f"in page faults, {doing}",
        "faults",
        topics=("page faults", *also),
        verdict=verdict,
        scale=scale,
        facts=_facts,
        advise=lambda it: advice.advise(it.subject, name),
    )


_stall = partial(_cause, scale=scales.STALL)
_storm: Callable[[tally.Cause, str], Cause] = partial(_cause, verdict="faults.storm", scale=STORM)
RECLAIMING = "freeing other memory to make room"
SLEEPING = "sleeping on something other than disk, as for userfaultfd or a page's migration"

# Those that sleep come first, so that they get the time for which faults were off a CPU.
CAUSES: dict[tally.Cause, Cause] = {
    "lock": _cause(
        "lock", "waiting for the address-space lock", "faults.lock", scales.STALL, "locks"
    ),
    "io": _cause("io", "waiting for disk or swap", "faults.io", scales.STALL, "disk"),
    "sleep": _stall("sleep", SLEEPING, "faults.slow"),
    "cgroup_reclaim": _stall("cgroup_reclaim", RECLAIMING, "faults.reclaim"),
    "reclaim": _stall("reclaim", RECLAIMING, "faults.reclaim"),
    "compaction": _cause(
        "compaction",
        "compacting memory for transparent huge pages",
        "thp.compaction",
        scales.STALL,
        "huge pages",
    ),
    "cow": _cause("cow", "copying pages on write after a fork", "faults.cow", OVERHEAD),
    "numa": _cause("numa", "for automatic NUMA balancing", "faults.numa", OVERHEAD),
    "huge_page": _cause("huge_page", "clearing huge pages", "faults.storm", NO_ALARM),
    "file": _storm("file", "mapping file pages that are already in memory"),
    "anon": _storm("anon", "touching new memory"),
    "unknown": _storm("unknown", "of an unknown kind"),
}


def rows(subject: Subject) -> Iterator[Row]:
    faults = subject.view(Faults)
    if not faults.tally.counters:  # as with every pool and thread
        yield from (Row(it, "running", 0) for it in (CAUSES["unknown"], memory.OVER_MEMORY_HIGH))
        return
    yield from forks.rows(subject)
    threads = {
        tid: ratio(it.total_ns, faults.total_ns)
        for tid, it in faults.threads.items()
        if tid.isdigit()
    }
    left_asleep_ns = max(0, faults.off_cpu_ns - faults.cause_ns["preempted"])
    for name in CAUSES:
        time_ns, lengths = faults.cause_ns[name], faults.waits[name]
        if time_ns <= 0 and not lengths.max_ns:
            continue
        asleep_ns = min(max(0, time_ns), left_asleep_ns)
        left_asleep_ns -= asleep_ns
        row = Row(
            _as_it_is_here(subject, name),
            "running",
            time_ns - asleep_ns,
            lengths=lengths,
            longest_ns=lengths.max_ns,
            samples=ending_in(faults.stacks, tally.CAUSES[name]),
            threads=threads,
        )
        seen_by_waits = ("fault_io", "fault") if name == "io" else ("fault", "fault_io")
        yield row
        yield row._replace(state="asleep", time_ns=asleep_ns, takes_over=seen_by_waits)
    of_no_cause_ns = faults.total_ns - sum(faults.cause_ns[name] for name in tally.CAUSES)
    yield Row(CAUSES["unknown"], "running", of_no_cause_ns)
    yield Row(
        memory.OVER_MEMORY_HIGH,
        "asleep",
        faults.throttled_ns,
        lengths=faults.throttles,
        longest_ns=faults.throttles.max_ns,
        samples=ending_in(faults.stacks, THROTTLED),
        threads={"any": 1},  # it is not kept by thread, and may all be one's
        takes_over=(memory.OVER_MEMORY_HIGH.name,),
    )


def _as_it_is_here(subject: Subject, name: tally.Cause) -> Cause:
    cause, faults = CAUSES[name], subject.view(Faults)
    if name == "compaction" and advice.compacts_for_files(subject):
        return cause._replace(doing="in page faults, compacting memory for a file's large folios")
    if name == "compaction" and not huge_page_advice.faults_stall_for_thp(subject):
        return cause._replace(doing="in page faults, compacting memory, though not for huge pages")
    if name == "cow" and advice.is_mapped_file(subject):
        # That needs no fork, and a read there looks just like a write.
        return cause._replace(
            doing="in page faults, on a private mapping of a file, whose pages a write must copy",
            advise=lambda _: [advice.MAP_IT_OTHERWISE],
        )
    if name == "file" and advice.is_shared_memory(subject):
        return cause._replace(doing="in page faults, touching shared memory for the first time")
    if name == "file" and faults.cause_ns["io"] and 2 * faults.major >= faults.of_kind["file"]:
        reading = "in page faults, reading files in"
        cause = cause._replace(doing=reading, scale=NO_ALARM, advise=CAUSES["io"].advise)
    # Beside the stalls that they come with, such faults are no news.
    stall_ns = faults.cause_ns["io" if name == "file" else "compaction"]
    if cause.scale is NO_ALARM and 2 * stall_ns >= faults.cause_ns[name]:
        return cause._replace(scale=None)
    return cause
