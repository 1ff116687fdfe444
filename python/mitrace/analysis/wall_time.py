"""Where a subject's wall time went, summed over its threads. The parts add up to `wall_ns`."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.model.tally import Json
from mitrace.probes import PROBES, reporting


def wall_time(subject: Subject) -> Json:
    """Each part takes what it can from the time that is left, since estimates can overshoot."""
    cpu_ns = min(subject.cpu_ns, subject.usage.wall_ns)
    waiting_ns = min(subject.usage.waiting_ns, subject.usage.wall_ns - cpu_ns)
    asleep_ns = subject.usage.wall_ns - cpu_ns - waiting_ns

    parts: Json = {}
    for probe in PROBES:
        if probe in subject.header.probes and (thread_time := reporting(probe).thread_time):
            cost_ns = subject.of_probe(probe).cost_ns
            slept_ns = max(0, min(asleep_ns, thread_time.asleep_ns(subject), cost_ns))
            ran_ns = min(cpu_ns, cost_ns - slept_ns)
            parts[probe] = ran_ns + slept_ns
            cpu_ns -= ran_ns
            asleep_ns -= slept_ns
    return parts | {"other_cpu": cpu_ns, "waiting": waiting_ns, "unexplained": asleep_ns}
