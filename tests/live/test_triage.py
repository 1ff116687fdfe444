"""`mitrace triage`: four probes, one ranking. The lab stages the incidents that need a guest."""

import json
import subprocess
import sys

import pytest

from tests.support.cli import verdicts
from tests.support.observe import findings
from tests.support.refusal import refusing
from tests.support.schema import validate
from tests.support.workload import traced

pytestmark = pytest.mark.host_only


def test_a_healthy_process_gets_the_all_clear_and_its_time_adds_up():
    report = traced("triage", "busy", 500)[0].report
    assert findings(report) == []
    assert {"faults.ok", "thp.ok", "syscalls.ok", "tcp.ok"} <= set(verdicts(report))
    validate(report)
    total = report["total"]
    assert sum(total["time_ns"].values()) == total["wall_ns"]
    assert total["time_ns"]["other_cpu"] == pytest.approx(500e6, rel=0.1)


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
