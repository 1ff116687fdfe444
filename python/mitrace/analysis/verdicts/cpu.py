"""`cpu.waiting`: the process is slow because it cannot get a CPU."""

from __future__ import annotations

from collections.abc import Iterator

from mitrace.analysis.subject import Subject
from mitrace.analysis.verdicts.common import Limits, deeper, matters, where_time_went
from mitrace.model.report import Verdict
from mitrace.units import duration, percent, ratio

# Of the time in which it wanted a CPU. At a third, all its work takes half as long again.
WAITING_SHARE = Limits(warning=1 / 3, critical=2 / 3)
# Every wake-up queues for a moment, which for a process that hardly runs is a large share.
MIN_SHARE_OF_TRACE = 0.10


def judge(subject: Subject) -> Iterator[Verdict]:
    waiting_ns = subject.usage.waiting_ns
    share = ratio(waiting_ns, waiting_ns + subject.cpu_ns)
    level = WAITING_SHARE.grade(share)
    sustained = waiting_ns >= MIN_SHARE_OF_TRACE * subject.duration_ns
    if level == "ok" or not sustained or not matters(subject, waiting_ns):
        return
    yield Verdict(
        "cpu.waiting",
        level,
        "cpu",
        subject.pids,
        waiting_ns,
        f"{subject.name} waits for a CPU during {percent(share)} of the time that it wants one.",
        [
            f"It ran for {duration(subject.cpu_ns)} and was queued or throttled for "
            f"{duration(waiting_ns)}.",
            where_time_went(subject),
        ],
        "If `nr_throttled` rises in its cgroup's cpu.stat, raise cpu.max; the old value undoes it. "
        "If not, `top` shows who has the CPUs: move that work or add CPUs. "
        "Price: its neighbours get less. "
        f"To go deeper and to confirm: {deeper(subject, 'runqlat')}.",
    )
