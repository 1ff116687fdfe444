"""`mitrace waits`, against the workload's own clock and its own knowledge of who held it up."""

import json
import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.cli import Trace, cure_and_undo, folded, mitrace, process, verdict, verdicts
from tests.support.schema import validate
from tests.support.servers import ALONE
from tests.support.waiting import wait_until_asleep
from tests.support.workload import Workload, traced
from tests.vm.machine import in_guest

host_only = pytest.mark.host_only
# An emulated CPU takes milliseconds over a wake-up, which the workload's clock counts as waiting.
EACH_MS, WITHIN = (400, 0.25) if in_guest() else (150, 0.05)


@pytest.mark.parametrize(
    ("kind", "reason", "id_"),
    [
        ("mutex", "lock", "waits.lock"),
        ("flock", "lock", "waits.lock"),
        pytest.param("posix", "lock", "waits.lock", marks=pytest.mark.lab_full),
        pytest.param("pipe", "pipe", "waits.pipe", marks=pytest.mark.lab_full),
        ("answer", "network", "waits.dependency"),
        pytest.param("unix", "network", "waits.dependency", marks=host_only),
    ],
)
def test_a_wait_has_its_length_its_object_its_holder_and_its_code(kind, reason, id_):
    trace, truth = traced("waits", "waits", kind, 8, EACH_MS, options=["--budget", "off"])
    validate(trace.report)
    waiter = process(trace.report, truth["pid"])
    (wait,) = [
        it
        for it in waiter["waits"]["on"]
        if it["reason"] == reason and it["holder"] and it["kind"] != "pipe_read"
    ]
    assert wait["total_ns"] == pytest.approx(truth["waited_ns"], rel=WITHIN)
    # A reader of a Unix socket is also woken when its own request has been read.
    assert wait["count"] in (range(8, 17) if kind == "unix" else [8])
    assert wait["open"] == 0
    assert wait["object"].startswith("pipe:[" if kind == "pipe" else truth["object"])
    # A Unix socket knows only who made its listener.
    holder = truth["pid"] if kind == "unix" else truth["holder"]
    assert wait["holder"]["tid" if kind == "mutex" else "pid"] == holder
    assert waiter["account"]["parts_ns"][reason] >= wait["total_ns"] * 0.99

    found = verdict(trace.report, id_)
    assert verdicts(trace.report, "warning")[0] == id_
    assert wait["object"] in found["summary"]
    assert "wait_once" in " ".join(found["evidence"])


@pytest.mark.guest(kernels=["6.12", "sid"])
def test_a_sleep_that_the_kernel_takes_for_a_wait_for_a_cpu_is_still_a_sleep():
    """Linux 6.12 does that to about one in four of these, which sleep from before the trace."""
    with ExitStack() as running:
        workloads = []
        for _ in range(20):
            workloads.append(running.enter_context(Workload("waits", "mutex", 1, 100)))
            time.sleep(0.1)  # it happens as the CPUs fall idle
        pids = ",".join(str(it.pid) for it in workloads)
        with Trace("waits", "-p", pids, "--budget", "off") as trace:
            waited_ns = sum(it.go()["waited_ns"] for it in workloads)
    total = trace.report["total"]
    held_up_ns = total["waits"]["held_up_ns"]["lock"]
    assert held_up_ns == pytest.approx(waited_ns, rel=WITHIN)
    assert total["account"]["parts_ns"]["lock"] >= 0.99 * held_up_ns


@host_only
@pytest.mark.parametrize("kind", ["timer", "child"])
def test_sleeping_on_purpose_is_counted_and_raises_no_alarm(kind):
    trace, truth = traced("waits", "waits", kind, 8, 100)
    parts_ns = process(trace.report, truth["pid"])["account"]["parts_ns"]
    assert parts_ns[kind] == pytest.approx(truth["waited_ns"], rel=0.05)
    assert verdicts(trace.report) == ["unclear"]


@host_only
def test_a_peers_answers_are_timed():
    trace, truth = traced("waits", "waits", "answer", 20, 30)
    (peer,) = process(trace.report, truth["pid"])["waits"]["peers"]
    assert (peer["remote"], peer["requests"]) == (truth["object"], 20)
    assert peer["total_ns"] == pytest.approx(truth["waited_ns"], rel=0.05)
    assert peer["p50_ns"] == pytest.approx(30e6, rel=0.05)
    assert verdict(trace.report, "waits.dependency")["level"] == "info"


def test_a_deadlock_from_before_the_trace_is_shown_as_its_cycle(tmp_path):
    with Workload("waits", "deadlock") as workload:
        mitrace("waits", "-p", workload.pid, "-d", 2, "-o", tmp_path / "capture")
    report = json.loads(mitrace("report", tmp_path / "capture", "--json").stdout)
    stacks = folded(mitrace("report", tmp_path / "capture", "--format", "folded").stdout)

    assert verdicts(report, "warning") == ["waits.stuck"]
    assert "deadlocked" in report["verdicts"][0]["summary"]
    one, other = report["total"]["waits"]["asleep"]
    assert {one["comm"], other["comm"]} == {"restock", "place_order"}
    assert (one["holder"]["tid"], other["holder"]["tid"]) == (other["tid"], one["tid"])
    assert [it["open"] for it in report["total"]["waits"]["on"] if it["kind"] == "mutex"] == [1, 1]
    for function in ("restock", "place_order"):
        (stack,) = [it for it in stacks if function in it]
        assert stacks[stack] == pytest.approx(report["duration_ns"] / 1000, rel=WITHIN)
        assert any("futex" in frame and frame.endswith("_[k]") for frame in stack)


@host_only
@pytest.mark.parametrize(("holder", "alarms"), [("accept", []), ("sleep", ["waits.stuck"])])
def test_threads_that_take_turns_at_accept_are_not_stuck(holder, alarms):
    with Workload("turns", holder) as workload:
        workload.go()
        report = json.loads(mitrace("waits", "-p", workload.pid, "-d", 1.5, "--json").stdout)
    assert verdicts(report, "warning") == alarms
    assert "deadlock" not in report["verdicts"][0]["summary"]
    function = verdict(report, "unclear")["cause"]["function"]
    assert function == {"accept": "take_turn", "sleep": "rest_a_while"}[holder]


@pytest.mark.lab_full
def test_a_stopped_process_is_stuck():
    with Workload("waits", "crowd", 3) as workload:
        os.kill(workload.pid, signal.SIGSTOP)
        report = json.loads(mitrace("waits", "-p", workload.pid, "-d", 1.5, "--json").stdout)
        cure, undo = cure_and_undo(verdict(report, "waits.stuck"))
        for step, found in ((cure, ["unclear"]), (undo, ["waits.stuck"])):
            step()
            again = mitrace("waits", "-p", workload.pid, "-d", 1, "--json").stdout
            assert verdicts(json.loads(again)) == found
    account = report["total"]["account"]
    assert account["parts_ns"]["stopped"] > 0.95 * account["thread_ns"]


@host_only
def test_a_quiet_pool_is_healthy_and_one_busy_thread_in_it_is_not_averaged_away():
    with Workload("waits", "crowd", 200) as workload:
        wait_until_asleep(workload.pid)
        quiet = json.loads(mitrace("triage", "-p", workload.pid, "-d", 1, "--json").stdout)
        workload.go()
        workload.start()
        busy = json.loads(mitrace("triage", "-p", workload.pid, "-d", 1, "--json").stdout)

    # Nothing says that its main thread reads a pipe for its next job.
    assert verdicts(quiet, "info") == ["unclear"]
    assert quiet["total"]["account"]["unclear_ns"] == pytest.approx(quiet["duration_ns"], rel=0.05)
    assert verdicts(busy, "info") == ["cpu.hot"]
    account = busy["total"]["account"]
    assert account["thread_ns"] == pytest.approx(201 * busy["duration_ns"], rel=0.02)
    assert account["threads"][0]["tid"] == workload.pid
    (workers,) = [pool for pool in account["pools"] if pool["name"] == "worker-*"]
    assert workers["parts_ns"]["idle"] == pytest.approx(200 * busy["duration_ns"], rel=0.02)


@host_only
def test_on_a_budget_short_sleeps_are_estimated_and_a_long_one_is_exact():
    with Workload("waits", "switches", 10**9) as storm, Workload("waits", "flock", 3, 300) as slow:
        storm.start()
        with Trace("waits", "-p", storm.pid, slow.pid) as trace:
            truth = slow.go()
    assert trace.report["quality"]["traced_share"]["waits"] < 0.8
    account = process(trace.report, storm.pid)["account"]
    assert account["parts_ns"]["unknown"] < 0.02 * account["thread_ns"]
    locked_ns = process(trace.report, slow.pid)["account"]["parts_ns"]["lock"]
    assert locked_ns == pytest.approx(truth["waited_ns"], rel=0.05)


LOOKUP = """
import socket, sys, threading, time
server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in "12")
server.bind(("127.0.0.1", 53))
client.connect(("127.0.0.1", 53))
print("ready", flush=True)
sys.stdin.readline()
for _ in range(4):
    client.send(b"?")
    threading.Timer(0.2, server.sendto, server.recvfrom(1)).start()
    client.recv(1)
print("{}", flush=True)
"""


@host_only
def test_a_slow_name_lookup_is_named_with_its_server():
    with (
        Workload(Path(sys.executable), "-c", LOOKUP, prefix=ALONE) as resolver,
        Trace("waits", "-p", resolver.pid) as trace,
    ):
        resolver.go()
    found = verdict(trace.report, "waits.dependency")
    assert "127.0.0.1:53" in found["summary"]
    assert "Name lookups" in found["action"]
    assert found["lost_ns"] == pytest.approx(0.8e9, rel=0.05)


@host_only
def test_the_workers_of_io_uring_are_the_processs_own():
    trace, _ = traced("waits", "uring")
    account = trace.report["total"]["account"]
    (workers,) = [pool for pool in account["pools"] if pool["name"].startswith("iou-wrk")]
    assert workers["parts_ns"].get("unknown", 0) < 0.05 * workers["thread_ns"]
    assert verdicts(trace.report, "warning") == []
