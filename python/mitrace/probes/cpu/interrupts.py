"""`cpu.interrupts`: the kernel's work for devices and timers takes the process's CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mitrace.analysis.causes import cpu
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.causes.remedies import confirm
from mitrace.analysis.ledger import Cause, Row
from mitrace.analysis.subject import Subject
from mitrace.model import shapes
from mitrace.model.remedy import Command, Remedy, command
from mitrace.probes.cpu.tally import Cpu

# The kernel's threads that take over when there is too much of that work, or always do it.
THREADS = re.compile(r"ksoftirqd/|irq/\d")


def _advise(finding: Finding) -> list[Remedy]:
    subject = finding.subject
    look = Remedy(
        "Find what raises so many, such as a flood of packets or a long firewall, or spread them "
        "with irqbalance, RSS or RPS. This counts them by CPU.",
        Command("grep . /proc/interrupts /proc/softirqs"),
    )
    allowed, calm = subject.usage.allowed_cpus or [], subject.usage.calm_cpus or []
    shapes.check([*allowed, *calm], [int], "a list of CPUs")
    if not (allowed and calm):
        return [look]
    move, back = (_pin(subject, cpus) for cpus in (calm, allowed))
    text = "Move it to the CPUs that have few interrupts."
    return [Remedy(text, move, "It may have fewer CPUs.", back), look, confirm(subject, Cpu.name)]


def _pin(subject: Subject, cpus: list[int]) -> Command:
    pin = command("taskset", "-apc", ",".join(map(str, cpus)))
    if len(subject.pids) < 2 or subject.pid == "PID":
        return Command(f"{pin} {subject.pid}")
    return Command(f"{command('echo', *subject.pids)} | xargs -n 1 {pin}")


def _say(finding: Finding) -> str:
    ranked = finding.subject.view(Cpu).interrupts.ranked()
    if ranked and THREADS.match(finding.lead.object):
        return f"{finding.spends}. What interrupts it most is {ranked[0][0]}."
    return f"{finding.spends}."


INTERRUPTED = Cause(
    "interrupts",
    "interrupts",
    "interrupted by {}",
    "interrupts",
    topics=("CPU limits",),
    verdict="cpu.interrupts",
    scale=cpu.TAKEN_AWAY,
    say=_say,
    advise=_advise,
)
BEHIND_THREAD = INTERRUPTED._replace(name="behind_interrupts", doing="queued behind {}")
# Softirqs that its own syscalls ran, as when it sends to this host.
OWN = Cause("own_softirqs", "own softirqs", "in softirqs that it raised", "kernel")


def rows(subject: Subject) -> Iterator[Row]:
    counted = subject.view(Cpu)
    # Some kernels leave all of that work out of a thread's CPU time.
    is_apart = subject.context(Cpu.name, {"interrupts_apart": bool}).get("interrupts_apart")
    if is_apart is None:  # a capture from before they were measured
        return
    whole = Row(INTERRUPTED, "asleep" if is_apart else "running", 0, basis="estimated")
    yield whole
    for name, it in counted.interrupts.items():
        yield whole._replace(time_ns=it.cost_ns, object=name)
    if is_apart:
        yield whole._replace(cause=OWN, time_ns=counted.own_softirqs_ns)
    for name, it in subject.usage.neighbours.items():
        if THREADS.match(name):
            yield Row(BEHIND_THREAD, "queued", it.cost_ns, name, basis="estimated")
