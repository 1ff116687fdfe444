"""How much slower a target runs on a budget of 2%."""

import json
from collections import defaultdict
from typing import NamedTuple

from tests.bench.overhead import redis_server
from tests.bench.rounds import in_turns, judge, judge_printed, ratios, rounds, spread
from tests.bench.tracers import attached, cpu_s, empty, mitrace
from tests.support.cli import MITRACE
from tests.support.workload import ON_ONE_CPU, Workload

PROBE_OF_STORM = {"faults": "faults", "syscalls": "syscalls", "switches": "waits"}
LIMITS = {"faults": 0.025, "syscalls": 0.025, "switches": 0.03}
# Those that no pause detaches.
REDIS_EVENTS = "sched_switch sched_wakeup tcp_rcv_space_adjust net_dev_queue tcp_probe"
STORM_MS, REDIS_REQUESTS = 1200, 100_000


def slowdowns(costs, name):
    return [ratio - 1 for ratio in ratios(costs[name], costs["untraced"])]


def shares_of_traced(costs, name):
    """As a report gives its cost: of the time with tracing."""
    return [1 - ratio for ratio in ratios(costs["untraced"], costs[name])]


class Cost(NamedTuple):
    """CPU time, over that of the storm's gauge: a machine's speed swings by far more than 2%."""

    storm: float
    with_mitrace: float
    events: int


def cost_of(storm, tracer_pid, runs):
    pids = [storm.pid, tracer_pid] if tracer_pid else [storm.pid]
    before_s = list(map(cpu_s, pids))
    results = [storm.go() for _ in range(runs)]
    used_s = [cpu_s(pid) - then_s for pid, then_s in zip(pids, before_s)]
    gauge_ns, events = (sum(it[key] for it in results) for key in ("gauge_ns", "events"))
    return Cost(1e9 * used_s[0] / gauge_ns, 1e9 * sum(used_s) / gauge_ns, events)


def storms(*kinds):
    """mitrace shares the storm's CPU, so all the time of its own process is the storm's loss."""
    for kind in kinds:
        probe = PROBE_OF_STORM[kind]
        costs, errors, admitted, printed = defaultdict(list), [], [], []
        tracer = mitrace(probe, "2%", [*ON_ONE_CPU, MITRACE])
        with Workload("storm", kind, STORM_MS, "gauged", prefix=ON_ONE_CPU) as storm:
            for _ in range(rounds(8)):
                costs["untraced"].append(cost_of(storm, None, 1).storm)
                if kind == "switches":
                    with attached(empty("sched_switch"), storm.pid):
                        costs["floor"].append(cost_of(storm, None, 1).storm)
                with attached(tracer, storm.pid) as run:
                    # The first run has what is done only once, such as reading symbols.
                    first, steady = cost_of(storm, run.pid, 1), cost_of(storm, run.pid, 2)
                costs["first"].append(first.with_mitrace)
                costs["probe"].append(steady.storm)
                costs["traced"].append(steady.with_mitrace)
                report = json.loads(run.output)
                printed.append(report["quality"]["overhead_share"])
                costs["whole"].append((first.with_mitrace + 2 * steady.with_mitrace) / 3)
                admitted.append("over its budget" in " ".join(report["quality"]["notes"]))
                if kind == probe:
                    errors.append(
                        report["total"][kind]["count"] / (first.events + steady.events) - 1
                    )
        print(f"\nA storm of {kind}, on the CPU that mitrace runs on")
        print(f"  slowdown in the first second: {spread(slowdowns(costs, 'first'), '.1%')}")
        print(f"  later, without mitrace's process: {spread(slowdowns(costs, 'probe'), '.1%')}")
        if costs["floor"]:
            print(f"  with one empty program: {spread(slowdowns(costs, 'floor'), '.1%')}")
        print(f"  reports that say the budget was exceeded: {sum(admitted)} of {len(admitted)}")
        judge(f"slowdown of {kind} at --budget 2%", slowdowns(costs, "traced"), LIMITS[kind], ".1%")
        judge_printed(f"a storm of {kind}", printed, shares_of_traced(costs, "whole"))
        if errors:
            print(f"  error of the scaled count: {spread(errors, '.1%')}")
            judge(f"error of the scaled count of {kind}", list(map(abs, errors)), 0.1, ".1%")


def redis():
    contenders = {"untraced": None, "traced": mitrace("triage", "2%"), "floor": empty(REDIS_EVENTS)}
    costs, printed = defaultdict(list), []
    with redis_server(REDIS_REQUESTS) as server:
        for name, tracer in in_turns(contenders, 25):
            with attached(tracer, server.pid) as run:
                # The first load uses up the credit that an idle target earns.
                loads = [server.load() for _ in range(2 if name == "traced" else 1)]
            costs[name].append(loads[-1])
            if name == "traced":
                costs["whole"].append(sum(loads) / 2)
                printed.append(json.loads(run.output)["quality"]["overhead_share"])
    print(f"\nRedis uses {spread(costs['untraced'])} ns of CPU time a request untraced")
    print(f"  with empty programs: {spread(slowdowns(costs, 'floor'), '.1%')} more")
    judge("Redis's CPU time a request, under triage", slowdowns(costs, "traced"), 0.02, ".1%")
    judge_printed("a busy Redis", printed, shares_of_traced(costs, "whole"))
