"""The cpu probe's rows in the ledger: the work that its samples show beside the program's job."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from mitrace.analysis.causes import scales
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.causes.remedies import confirm
from mitrace.analysis.ledger import Cause, Row, Samples
from mitrace.analysis.subject import Subject
from mitrace.model.account import Part
from mitrace.model.remedy import Remedy
from mitrace.model.stacks import Stack
from mitrace.probes.cpu import collectors, interrupts, landmarks
from mitrace.probes.cpu.figures import scaled
from mitrace.probes.cpu.tally import Cpu

MIN_SAMPLES = 30  # a share of fewer proves nothing


def _advise(remedy: Remedy, finding: Finding) -> list[Remedy]:
    return [remedy, confirm(finding.subject, Cpu.name)]


GC = Cause(
    "gc",
    "garbage collection",
    "in the garbage collector",
    "user",
    verdict="cpu.gc",
    # Go's takes a quarter by design. A collector holds the program up even with CPUs to spare.
    scale=scales.Scale(scales.of_cpu_time, scales.PLENTY, scales.SUSTAINED),
    advise=lambda it: _advise(collectors.advice(it.lead.samples()), it),
)
SECCOMP = Cause(
    "seccomp",
    "seccomp",
    "in seccomp filters, each of which runs on every syscall",
    "entry_exit",
    topics=("syscall overhead",),
    verdict="syscalls.overhead",
    scale=scales.ENTRY,
    advise=partial(
        _advise,
        Remedy(
            "Make fewer syscalls, or merge its filters into one that tests the most frequent calls "
            "first. From Linux 5.11, calls that are allowed whatever their arguments skip the "
            "filters.",
            price="A restart.",
        ),
    ),
)
# The work of page faults, done in bulk and with no fault event.
MAPPING = Cause(
    "mapping",
    "mapping memory",
    "getting and returning memory, in calls such as mmap with MAP_POPULATE, mlock and munmap",
    "faults",
    topics=("page faults",),
    verdict="faults.storm",
    scale=scales.WASTE,
    advise=partial(
        _advise, Remedy("Keep that memory and reuse it.", price="A larger resident set.")
    ),
)


def rows(subject: Subject) -> Iterator[Row]:
    cpu = subject.view(Cpu)
    yield from interrupts.rows(subject)
    # A collector that has no symbols can still be told by the names of its threads.
    pools = subject.usage.by_pool.items()
    collectors_ns = sum(it.cpu_ns for name, it in pools if landmarks.GC_THREADS.match(name))
    for cause, time_ns, shows_in, takes_over in (
        (SECCOMP, scaled(subject, cpu.seccomp_ns), landmarks.runs_seccomp, ()),
        (MAPPING, scaled(subject, cpu.mapping_ns), landmarks.maps_memory, ("syscall",)),
        (GC, max(collectors_ns, scaled(subject, cpu.gc_ns)), landmarks.collects_garbage, ()),
    ):
        if time_ns:
            yield Row(
                cause if cpu.count >= MIN_SAMPLES else cause._replace(scale=None),
                "running",
                time_ns,
                samples=partial(_where, cpu, shows_in),
                basis="estimated",
                takes_over=takes_over,
            )


def profile(subject: Subject, part: Part) -> Samples:
    """A quota holds back whatever code was running."""

    def is_in_part(stack: Stack) -> bool:
        if any(
            it(stack)
            for it in (landmarks.collects_garbage, landmarks.maps_memory, landmarks.is_interrupted)
        ):
            return False
        return any(frame.kind == "kernel" for frame in stack) == (part == "kernel")

    cpu = subject.view(Cpu)
    return cpu.stacks if part == "cpu_throttled" else _where(cpu, is_in_part)


def _where(cpu: Cpu, shows_in: Callable[[Stack], bool]) -> Samples:
    return {stack: ns for stack, ns in cpu.stacks.items() if shows_in(stack)}
