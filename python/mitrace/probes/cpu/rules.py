"""Verdicts on running time. Those on waiting for a CPU need no samples, and are the engine's."""

from __future__ import annotations

from collections.abc import Iterator

from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts import common
from mitrace.analysis.verdicts.common import Limits
from mitrace.model.report import Level, Verdict
from mitrace.model.stacks import hot_paths
from mitrace.probe import Coverage
from mitrace.probes.cpu import figures, landmarks
from mitrace.probes.cpu.tally import Cpu
from mitrace.units import MS, duration, percent, ratio

FLAT_OUT_SHARE = 0.9
# Shares of CPU time. Go's collector takes a quarter by design, whenever it runs.
GC_SHARE = Limits(warning=0.30, critical=0.60)
SECCOMP_SHARE = Limits(warning=0.10, critical=0.40)
MAPPING_SHARE = Limits(warning=0.30, critical=0.60)
# A share of a few samples proves nothing, nor does that of a process that hardly runs.
MIN_SAMPLES = 30
MIN_SHARE_OF_TRACE = 0.10
# So much CPU time without one sample means that the timer does not fire.
BLIND_NS = 500 * MS


def judge(subject: Subject) -> Iterator[Verdict]:
    if subject.view(Cpu).count < MIN_SAMPLES:
        return
    if (level := _grade(subject, figures.gc_ns(subject), GC_SHARE)) != "ok":
        yield common.unless_cpu_is_spare(subject, _collecting(subject, level))
    if (level := _grade(subject, figures.seccomp_ns(subject), SECCOMP_SHARE)) != "ok":
        yield common.unless_cpu_is_spare(subject, _filtering(subject, level))
    if (level := _grade(subject, figures.mapping_ns(subject), MAPPING_SHARE)) != "ok":
        yield common.unless_cpu_is_spare(subject, _mapping(subject, level))
    yield from _hot(subject)


def all_clear(subject: Subject) -> Verdict:
    summary = (
        f"CPU time is not what holds {subject.name} back: it ran for {duration(subject.cpu_ns)}, "
        f"and waited {duration(subject.usage.waiting_ns)} for a CPU."
    )
    evidence = [common.where_time_went(subject), *common.blame(subject.view(Cpu).stacks)]
    return Verdict("cpu.ok", "ok", Cpu.name, subject.pids, 0, summary, evidence)


def coverage(target: Subject) -> Coverage:
    if target.view(Cpu).count or target.cpu_ns < BLIND_NS:
        return Coverage()
    summary = f"{target.name} ran for {duration(target.cpu_ns)}, but mitrace got no sample of it."
    action = f"See whether perf's timer works here: `perf record -e cpu-clock -p {target.pid}`."
    return Coverage(
        blind=Verdict("no-data", "warning", Cpu.name, target.pids, 0, summary, [], action)
    )


def _grade(subject: Subject, spent_ns: int, limits: Limits) -> Level:
    if spent_ns < MIN_SHARE_OF_TRACE * subject.duration_ns:
        return "ok"
    return limits.grade(ratio(spent_ns, subject.cpu_ns))


def _hot(subject: Subject) -> Iterator[Verdict]:
    """By the thread, which 200 sleeping ones would average away."""
    shares = {
        (tid, thread.comm): ratio(thread.cpu_ns, subject.lifetime_ns - _held_back_ns(subject, tid))
        for tid, thread in subject.usage.by_thread.items()
        if tid.isdigit() and thread.cpu_ns > thread.waiting_ns
    }
    hot = [thread for thread, share in shares.items() if share >= FLAT_OUT_SHARE]
    if not hot:
        return
    tid, comm = max(hot, key=shares.__getitem__)
    who = f"thread {tid} ({comm})" + (f" and {len(hot) - 1} more run" if hot[1:] else " runs")
    stacks = subject.view(Cpu).stacks
    chiefly = "".join(f", chiefly in {path.split(' ← ')[0]}" for path, _ in hot_paths(stacks)[:1])
    yield Verdict(
        "cpu.hot",
        "info",
        Cpu.name,
        subject.pids,
        0,
        f"{subject.name}'s {who} flat out{chiefly}.",
        [*common.blame(stacks), common.where_time_went(subject)],
        "A busy program is not a sick one. If it should have less to do, see all of its code with "
        f"`mitrace cpu {subject.selector} --format svg > cpu.svg`.",
    )


def _held_back_ns(subject: Subject, tid: str) -> int:
    return subject.usage.by_thread[tid].waiting_ns


def _collecting(subject: Subject, level: Level) -> Verdict:
    spent_ns = figures.gc_ns(subject)
    stacks = subject.view(Cpu).stacks
    return Verdict(
        "cpu.gc",
        level,
        Cpu.name,
        subject.pids,
        spent_ns,
        f"The garbage collector takes {percent(ratio(spent_ns, subject.cpu_ns))} of "
        f"{subject.name}'s CPU time.",
        [
            f"{duration(spent_ns)} in {duration(subject.duration_ns)}.",
            *common.blame({it: ns for it, ns in stacks.items() if landmarks.collects_garbage(it)}),
        ],
        "Its heap is nearly full, or it allocates too fast. Give it a larger heap: `-Xmx` for "
        "Java, `--max-old-space-size` for Node, `GOGC` for Go. Price: memory and a restart; the "
        f"old value undoes it. If that heap fills too, it leaks. {common.confirm(subject, 'cpu')}",
    )


def _filtering(subject: Subject, level: Level) -> Verdict:
    """A filter runs on the way into the kernel, so this is the verdict on that."""
    spent_ns = figures.seccomp_ns(subject)
    stacks = subject.view(Cpu).stacks
    return Verdict(
        "syscalls.overhead",
        level,
        Cpu.name,
        subject.pids,
        spent_ns,
        f"seccomp filters take {percent(ratio(spent_ns, subject.cpu_ns))} of {subject.name}'s CPU "
        "time. Each of them runs on every syscall that it makes.",
        common.blame({it: ns for it, ns in stacks.items() if landmarks.runs_seccomp(it)}),
        "Make fewer syscalls, or merge its filters into one that tests the most frequent calls "
        "first. From Linux 5.11, calls that are allowed whatever their arguments skip the filters. "
        f"Price: a restart. {common.confirm(subject, 'cpu')}",
    )


def _mapping(subject: Subject, level: Level) -> Verdict:
    """This is the work of page faults, done in bulk and with no fault event."""
    spent_ns = figures.mapping_ns(subject)
    stacks = subject.view(Cpu).stacks
    return Verdict(
        "faults.storm",
        level,
        Cpu.name,
        subject.pids,
        spent_ns,
        f"Getting and returning memory takes {percent(ratio(spent_ns, subject.cpu_ns))} of "
        f"{subject.name}'s CPU time, in calls such as mmap with MAP_POPULATE, mlock and munmap.",
        common.blame({it: ns for it, ns in stacks.items() if landmarks.maps_memory(it)}),
        "Keep that memory and reuse it. Price: a larger resident set. "
        f"{common.confirm(subject, 'cpu')}",
    )
