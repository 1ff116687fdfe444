"""Asking questions of folded stacks."""

from collections import Counter

from tests.support.cli import Trace, folded

# Enough CPU time for dozens of samples at any period that a test can bring about.
RUN_MS = 250

CUT_SHORT = "[truncated]"


def faulting_stacks(text, comm=None):
    """{frames: microseconds} for new memory, without the process's name and the cause.

    The other causes are the machine's doing: a busy CPU, or a binary that is not yet cached.
    """
    stacks = Counter()
    for (name, *frames, cause), weight_us in folded(text).items():
        if cause == "[new memory]" and comm in (None, name):
            stacks[tuple(frames)] += weight_us
    assert stacks, f"no stacks of {comm} in:\n{text}"
    return stacks


def heaviest(stacks):
    return stacks.most_common(1)[0][0]


def weight_with(stacks, frame):
    return sum(weight for frames, weight in stacks.items() if frame in frames)


def whole_share(stacks):
    return 1 - weight_with(stacks, CUT_SHORT) / sum(stacks.values())


def trace_in_turn(workloads, **trace_options):
    """The folded stacks of one trace of all these, since starting mitrace is slow in a guest."""
    pids = ",".join(str(workload.pid) for workload in workloads)
    with Trace("faults", "-p", pids, format="folded", **trace_options) as trace:
        for workload in workloads:
            workload.go()
    return trace.stdout
