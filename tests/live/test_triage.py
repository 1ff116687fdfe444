"""`mitrace triage`: four probes, one ranking. The lab stages the incidents that need a guest."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import Trace, process, verdicts
from tests.support.observe import findings
from tests.support.refusal import refusing
from tests.support.schema import validate
from tests.support.waiting import wait_until_asleep
from tests.support.workload import ON_ONE_CPU, Workload, traced

pytestmark = pytest.mark.host_only


def test_a_healthy_process_gets_the_all_clear():
    report = traced("triage", "busy", 500)[0].report
    assert findings(report) == []
    assert {"faults.ok", "thp.ok", "syscalls.ok", "tcp.ok"} <= set(verdicts(report))
    validate(report)


def scheduled_ns(pid):
    """The scheduler's own account: time on a CPU, and time waiting for one."""
    wait_until_asleep(pid)
    return [int(word) for word in Path(f"/proc/{pid}/schedstat").read_text().split()[:2]]


def test_wall_time_is_split_as_the_scheduler_and_the_workloads_clock_split_it():
    with (
        Workload("busy", 300, prefix=ON_ONE_CPU) as busy,
        Workload("busy", 300, prefix=ON_ONE_CPU) as rival,
        Workload("userfault", 1, 2, 200) as stalling,
    ):
        before = scheduled_ns(busy.pid)
        with Trace("triage", "-p", busy.pid, stalling.pid, "--budget", "off") as trace:
            rival.start()
            busy.go()
            stalled_ns = stalling.go()["stalled_ns"]
        ran_ns, waited_ns = (now - then for then, now in zip(before, scheduled_ns(busy.pid)))

    computed, stalled = (process(trace.report, it.pid)["time_ns"] for it in (busy, stalling))
    slept_ns = trace.report["duration_ns"] - ran_ns - waited_ns
    in_kernel_ns = computed["faults"] + computed["syscalls"]  # it touches a little memory
    assert computed["other_cpu"] + in_kernel_ns == pytest.approx(ran_ns, rel=0.02)
    assert in_kernel_ns < 0.08 * ran_ns
    assert computed["waiting"] == pytest.approx(waited_ns, rel=0.02)
    assert computed["unexplained"] == pytest.approx(slept_ns, abs=100e6)
    assert stalled["faults"] == pytest.approx(stalled_ns, rel=0.1)
    # Nothing is counted twice: asleep in a fault is not also unexplained.
    assert sum(stalled.values()) == process(trace.report, stalling.pid)["wall_ns"]


@pytest.mark.parametrize(
    ("workload", "id_"),
    [
        (("storm", "faults", 700), "faults.storm"),
        (("fault_kinds", "cow", 64, 8), "faults.cow"),
        (("userfault", 1, 20, 20), "faults.slow"),
        (("reads", 3_000_000, 1), "syscalls.overhead"),
    ],
)
def test_the_right_verdict_comes_first(workload, id_):
    assert findings(traced("triage", *workload)[0].report)[0] == id_


def test_if_one_probe_cannot_load_the_others_run_and_the_report_says_so():
    argv = [sys.executable, "-c", refusing("tcp"), "triage", "--json", "--", "true"]
    report = json.loads(subprocess.check_output(argv))
    assert "tcp" not in report["total"]
    assert report["total"]["syscalls"]["count"] > 0
    assert "tcp.ok" not in verdicts(report)
    assert "The tcp probe did not run" in " ".join(report["quality"]["notes"])
