"""What `triage` does to a Redis that has little to do, and whether it prints the true cost."""

import json
from collections import defaultdict

from tests.bench.overhead import redis_server
from tests.bench.rounds import allowed_error, in_turns, judge, judge_printed, ratios, spread
from tests.bench.targets import target
from tests.bench.tracers import attached, cpu_s, empty, mitrace
from tests.support.cli import MITRACE
from tests.support.workload import ON_ONE_CPU, Workload

RATE, REQUESTS = 2000, 3000
# One program on each of those that a request passes under `triage`.
EVENTS = "sys_enter sys_exit sched_switch sched_wakeup tcp_rcv_space_adjust net_dev_queue tcp_probe"
SPIN_MS = 3000


def latency():
    contenders = {"untraced": None, "triage": mitrace("triage", "2%"), "floor": empty(EVENTS)}
    median_us, used_us, printed_us, notes = defaultdict(list), defaultdict(list), [], 0
    with redis_server() as redis, Workload("pinger", redis.port, RATE, REQUESTS) as client:
        for name, tracer in in_turns(contenders, 21):
            with attached(tracer, redis.pid, settling_s=0) as run:
                before_s = cpu_s(redis.pid)
                median_us[name].append(client.go()["median_ns"] / 1000)
                used_us[name].append((cpu_s(redis.pid) - before_s) * 1e6 / REQUESTS)
            if name == "triage":
                quality = json.loads(run.output)["quality"]
                printed_us.append(quality["overhead_ns"] / 1000 / REQUESTS)
                notes += any("over its budget" in it for it in quality["notes"])

    def slowdowns(name):
        return [it - 1 for it in ratios(median_us[name], median_us["untraced"])]

    added_us = [ours - base for ours, base in zip(used_us["triage"], used_us["untraced"])]
    print(f"\nRedis at {RATE:,} requests a second answers in {spread(median_us['untraced'])} µs")
    print(f"  µs of CPU time a request: {spread(used_us['untraced'], '.1f')}")
    print(f"  triage adds {spread(added_us, '.1f')}, and prints {spread(printed_us, '.1f')}")
    print(f"  with empty programs, the median rises by {spread(slowdowns('floor'), '.1%')}")
    judge("rise of the median latency, under triage", slowdowns("triage"), 0.05, ".1%")
    shares = (ratios(it, used_us["triage"]) for it in (printed_us, added_us))
    judge_printed("a quiet Redis", *shares)
    target("reports that say the budget was exceeded", notes, 0)


def printed_cost():
    """A spinner adds up the gaps in its own clock, while mitrace shares its CPU."""
    contenders = {"untraced": None, "triage": mitrace("triage", "2%", [*ON_ONE_CPU, MITRACE])}
    lost, printed = defaultdict(list), []
    for name, tracer in in_turns(contenders, 7):
        with (
            Workload("profile", "losses", SPIN_MS, prefix=ON_ONE_CPU) as spinner,
            attached(tracer, spinner.pid, settling_s=0) as run,
        ):
            lost[name].append(spinner.go()["gaps_ns"] / 1e6 / SPIN_MS)
        if tracer:
            printed.append(json.loads(run.output)["quality"]["overhead_share"])
    true = [ours - base for ours, base in zip(lost["triage"], lost["untraced"])]
    print("\nA spinner on mitrace's CPU, by its own clock")
    judge_printed("a spinner", printed, true)
    # Its clock is steady enough for each round to be judged alone.
    errors = [abs(said - it) / allowed_error(it) for said, it in zip(printed, true)]
    judge("a round's error in that, over what is allowed", errors, 1)
