"""What mitrace costs beside its peers. Tracers take turns, round after round, so that a change in
the machine's speed falls on all alike."""

import json
import os
import random
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from tests.bench import tracers
from tests.bench.targets import target
from tests.bench.tracers import attached, bpftrace, mitrace
from tests.support.workload import Workload

ROUNDS = int(os.environ.get("ROUNDS", "7"))
BURST_MS, BUDGET_RUN_MS, REDIS_REQUESTS = 300, 4000, 300_000


def in_turns(contenders):
    order = random.Random(0)
    for _ in range(ROUNDS):
        yield from order.sample(list(contenders.items()), len(contenders))


def spread(values, form=".0f"):
    low, _, high = quantiles(values, n=4)
    return f"{median(values):{form}} ({low:{form}} to {high:{form}})"


def cpu_ns_per_event(storm):
    result = storm.go()
    return result["cpu_ns"] / result["events"]


def added_per_event(kind, contenders):
    """By tracer: the median CPU time that it adds to an event of the target and of a bystander."""
    added, untraced = defaultdict(list), []
    with Workload("storm", kind, BURST_MS) as traced, Workload("storm", kind, BURST_MS) as other:
        for name, tracer in in_turns(contenders):
            before = cpu_ns_per_event(traced)
            with attached(tracer, traced.pid):
                during = cpu_ns_per_event(traced), cpu_ns_per_event(other)
            untraced.append((before + cpu_ns_per_event(other)) / 2)
            added[name].append([ns - untraced[-1] for ns in during])

    print(f"\nNanoseconds added to {kind}, which take {spread(untraced)} untraced")
    for name in contenders:
        own, others = zip(*added[name])
        print(f"  {name:22} target {spread(own):22} bystander {spread(others)}")
    return {name: [median(side) for side in zip(*runs)] for name, runs in added.items()}


def faults():
    added = added_per_event(
        "faults",
        {
            "mitrace faults": mitrace("faults", "off"),
            "bpftrace": bpftrace(tracers.FAULT_LATENCY),
            "perf record": tracers.perf_record,
        },
    )
    ours, theirs = added["mitrace faults"], added["bpftrace"]
    target("per fault, over bpftrace", ours[0] / theirs[0], 0.5)
    target("per bystander's fault, over bpftrace", ours[1] / max(1, theirs[1]), 1)


def syscalls():
    added = added_per_event(
        "syscalls",
        {
            "mitrace syscalls": mitrace("syscalls", "off"),
            "syscount -L": tracers.syscount,
            "bpftrace": tracers.with_tracefs(bpftrace(tracers.SYSCALL_LATENCY)),
        },
    )
    target(
        "per syscall, over syscount -L", added["mitrace syscalls"][0] / added["syscount -L"][0], 0.7
    )


def slowdowns(title, costs):
    """Prints each contender's slowdown against the untraced run of the same round."""
    print(f"\nSlowdown of {title}")
    shares = {
        name: [cost / base - 1 for cost, base in zip(runs, costs["untraced"])]
        for name, runs in costs.items()
        if name != "untraced"
    }
    for name in sorted(shares):
        print(f"  {name:22} {spread(shares[name], '.1%')}")
    limit = max(0.03, median(shares["--budget off"]) / 5)
    target(f"{title} at --budget 2%", median(shares["--budget 2%"]), limit)


def budgets(command):
    return {"untraced": None} | {f"--budget {it}": mitrace(command, it) for it in ("2%", "off")}


def budget():
    for kind in ("faults", "syscalls"):
        costs, errors = defaultdict(list), []
        with Workload("storm", kind, BUDGET_RUN_MS, "gauged") as storm:
            for name, tracer in in_turns(budgets(kind)):
                with attached(tracer, storm.pid) as run:
                    truth = storm.go()
                # A shared machine's speed swings by far more than the budget.
                costs[name].append(truth["wall_ns"] / truth["gauge_ns"])
                if name == "--budget 2%":
                    errors.append(
                        json.loads(run.output)["total"][kind]["count"] / truth["events"] - 1
                    )
        slowdowns(f"a storm of {kind}", costs)
        print(f"  {'error of scaled count':22} {spread(errors, '.1%')}")
        target(f"error of the scaled count of {kind}", median(map(abs, errors)), 0.1)


@contextmanager
def redis_server():
    """Yields its PID, and a function that loads it and returns its CPU time for each request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    argv = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:

        def cpu_ns():
            return int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0])

        def load():
            subprocess.run(["redis-cli", "-p", port, "flushall"], check=True, capture_output=True)
            before_ns = cpu_ns()
            sets = ["-t", "set", "-n", str(REDIS_REQUESTS), "-r", "1000000", "-d", "200", "-q"]
            subprocess.run(["redis-benchmark", "-p", port, *sets], check=True, capture_output=True)
            return (cpu_ns() - before_ns) / REDIS_REQUESTS

        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            yield server.pid, load
        finally:
            server.kill()


def redis():
    costs = defaultdict(list)
    with redis_server() as (pid, load):
        for name, tracer in in_turns(budgets("triage") | {"syscount -L": tracers.syscount}):
            with attached(tracer, pid):
                costs[name].append(load())
    print(f"\nRedis uses {spread(costs['untraced'])} ns of CPU time a request untraced", end="")
    slowdowns("Redis under triage", costs)


def memory():
    runs = defaultdict(list)
    contenders = {
        "mitrace faults": mitrace("faults", "off"),
        "bpftrace": bpftrace(tracers.FAULT_LATENCY),
    }
    with redis_server() as (pid, load):
        for name, tracer in in_turns(contenders):
            with attached(tracer, pid) as run:
                load()
            runs[name].append(run)
    print("\nMegabytes, tracing faults in Redis")
    peaks = {name: [run.peak_mb for run in runs[name]] for name in contenders}
    for name in contenders:
        print(
            f"  {name:22} peak resident {spread(peaks[name])}, BPF maps {runs[name][0].maps_mb:.0f}"
        )
    target(
        "peak memory, over bpftrace",
        median(peaks["mitrace faults"]) / median(peaks["bpftrace"]),
        0.6,
    )


def attach():
    times = defaultdict(list)
    contenders = {
        "mitrace faults": mitrace("faults", "off"),
        "bpftrace": bpftrace(tracers.FAULT_COUNT),
    }
    with Workload("busy", 0) as idle:
        for name, tracer in in_turns(contenders):
            time.sleep(0.2)  # an attach is slower just after a detach
            with attached(tracer, idle.pid) as run:
                times[name].append(run.attach_s * 1000)
    print("\nMilliseconds from launch to attached")
    for name in contenders:
        print(f"  {name:22} {spread(times[name])}")
    target(
        "time to attach, over bpftrace",
        median(times["mitrace faults"]) / median(times["bpftrace"]),
        1,
    )
