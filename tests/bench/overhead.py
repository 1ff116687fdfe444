"""What mitrace adds to one event, and the memory that it needs, beside its peers."""

import socket
import subprocess
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from tests.bench import tracers
from tests.bench.rounds import in_turns, judge, ratios, spread
from tests.bench.targets import target
from tests.bench.tracers import attached, bpftrace, mitrace
from tests.support.workload import ON_ONE_CPU, Workload

BURST_MS, BURSTS, WARMING_BURSTS = 30, 3, 12


def cpu_ns_per_event(storm):
    return median(it["cpu_ns"] / it["events"] for it in (storm.go() for _ in range(BURSTS)))


def added_per_event(kind, ours, theirs, events):
    """Our added CPU time over theirs, round by round: for the target, and for a bystander."""
    floor = "empty programs", tracers.empty(events)
    own, others, untraced = defaultdict(list), defaultdict(list), []
    with (
        Workload("storm", kind, BURST_MS, prefix=ON_ONE_CPU) as traced,
        Workload("storm", kind, BURST_MS, prefix=ON_ONE_CPU) as other,
    ):
        for name, tracer in in_turns(dict([ours, theirs, floor]), 11):
            before = cpu_ns_per_event(traced)
            with attached(tracer, traced.pid):
                for _ in range(WARMING_BURSTS):  # the rate of stacks starts high
                    traced.go()
                during = cpu_ns_per_event(traced), cpu_ns_per_event(other)
            untraced.append((before + cpu_ns_per_event(other)) / 2)
            own[name].append(during[0] - untraced[-1])
            others[name].append(during[1] - untraced[-1])

    print(f"\nNanoseconds added to {kind}, which take {spread(untraced)} untraced")
    for name, _ in (ours, theirs, floor):
        print(f"  {name:22} target {spread(own[name]):22} bystander {spread(others[name])}")
    return [ratios(side[ours[0]], side[theirs[0]]) for side in (own, others)]


def faults():
    own, others = added_per_event(
        "faults",
        ("mitrace faults", mitrace("faults", "off")),
        ("bpftrace", bpftrace(tracers.FAULT_LATENCY)),
        "faults",
    )
    judge("per fault, over bpftrace", own, 0.33)
    judge("per bystander's fault, over bpftrace", others, 1)


def syscalls():
    own, others = added_per_event(
        "syscalls",
        ("mitrace syscalls", mitrace("syscalls", "off")),
        ("syscount -L", tracers.syscount),
        "sys_enter sys_exit",
    )
    judge("per syscall, over syscount -L", own, 0.55)
    judge("per bystander's syscall, over syscount -L", others, 0.6)


@contextmanager
def redis_server(requests=300_000):
    """It has a `pid`, a `port`, and `load()`, which returns its CPU time for each request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    argv = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:

        def cpu_ns():
            return int(Path(f"/proc/{server.pid}/schedstat").read_text().split()[0])

        def load():
            subprocess.run(["redis-cli", "-p", port, "flushall"], check=True, capture_output=True)
            before_ns = cpu_ns()
            sets = ["-t", "set", "-n", str(requests), "-r", "1000000", "-d", "200", "-q"]
            subprocess.run(["redis-benchmark", "-p", port, *sets], check=True, capture_output=True)
            return (cpu_ns() - before_ns) / requests

        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            yield SimpleNamespace(pid=server.pid, port=port, load=load)
        finally:
            server.kill()


def memory():
    runs = defaultdict(list)
    contenders = {
        "mitrace faults": mitrace("faults", "off"),
        "bpftrace": bpftrace(tracers.FAULT_LATENCY),
    }
    with redis_server(100_000) as redis:
        for name, tracer in in_turns(contenders, 3):
            with attached(tracer, redis.pid) as run:
                redis.load()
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
