"""How near the estimate of entry and exit comes to the truth, and what tracing adds to a syscall.

Run it as root on a quiet machine: .venv/bin/python -m tests.bench.syscall_estimate
"""

import sys
from contextlib import nullcontext
from statistics import median

from tests.support.cli import Trace, verdicts
from tests.support.syscount import syscount
from tests.support.workload import Workload, traced

RUNS = 5
SHARES = (0.10, 0.30, 0.60)
TOLERANCE = 0.25
MAX_COST_RATIO = 0.7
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
    for share in SHARES:
        steps = steps_for(share)
        for budget in BUDGETS:
            runs = [(own_share(steps), estimate(steps, budget)) for _ in range(RUNS)]
            truth, estimated = map(median, zip(*runs))
            yield (
                f"--budget {budget:3}  measured {truth:5.1%}, estimated {estimated:5.1%}",
                f"within {TOLERANCE:.0%}",
                abs(estimated / truth - 1) <= TOLERANCE,
            )


def cpu_bound():
    found = verdicts(traced("syscalls", "busy", 1000)[0].report)
    yield f"a CPU-bound process: {', '.join(found)}", "syscalls.ok", "syscalls.ok" in found


def call_ns(tracer):
    with Workload("syscall_mix", 500, 0) as loop, tracer(loop.pid):
        run = loop.go()
    return run["cpu_ns"] / run["calls"]


def cost():
    tracers = (
        lambda pid: nullcontext(),
        lambda pid: Trace("syscalls", "-p", pid, "--budget", "off"),
        lambda pid: syscount(pid, "-L"),
    )
    runs = [[call_ns(tracer) for tracer in tracers] for _ in range(RUNS)]
    alone, ours, theirs = map(median, zip(*runs))
    ratio = (ours - alone) / (theirs - alone)
    yield (
        f"added to a {alone:.0f} ns call: {ours - alone:.0f} ns, "
        f"syscount -L {theirs - alone:.0f} ns, ratio {ratio:.2f}",
        f"at most {MAX_COST_RATIO}",
        ratio <= MAX_COST_RATIO,
    )


def main():
    missed = False
    for check in (accuracy, cpu_bound, cost):
        for found, target, met in check():
            print(f"{found:68} {target:12} {'met' if met else 'MISSED'}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
