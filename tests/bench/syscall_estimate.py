"""How near the estimate of entry and exit comes to the truth."""

from statistics import median

from tests.bench.targets import target
from tests.support.cli import verdicts
from tests.support.workload import Workload, traced

RUNS = 5
SHARES = (0.10, 0.30, 0.60)
TOLERANCE = 0.25
BUDGETS = {"off": 1000, "2%": 3000}  # and the milliseconds that each run lasts


def untraced(milliseconds, steps):
    with Workload("syscall_mix", milliseconds, steps, "compare") as loop:
        return loop.go()


def own_share(steps):
    run = untraced(300, steps)
    return 1 - run["work_ns"] / run["cpu_ns"]


def steps_for(share):
    """How much work beside each call leaves the calls about this share."""
    trial_steps = 500
    run = untraced(300, trial_steps)
    steps_per_call_time = trial_steps * (run["cpu_ns"] / run["work_ns"] - 1)
    return round(steps_per_call_time * (1 - share) / share)


def estimate(steps, budget):
    options = ("--budget", budget)
    trace, _ = traced("syscalls", "syscall_mix", BUDGETS[budget], steps, options=options)
    return trace.report["total"]["syscalls"]["entry_exit_share"]


def accuracy():
    print("\nThe share of entry and exit, in loops that measure their own")
    for share in SHARES:
        steps = steps_for(share)
        for budget in BUDGETS:
            runs = [(own_share(steps), estimate(steps, budget)) for _ in range(RUNS)]
            truth, estimated = map(median, zip(*runs))
            name = f"error of {estimated:.1%} for {truth:.1%}, at --budget {budget}"
            target(name, abs(estimated / truth - 1), TOLERANCE)
    found = verdicts(traced("syscalls", "busy", 1000)[0].report)
    target("a CPU-bound process without syscalls.ok", "syscalls.ok" not in found, 0)
