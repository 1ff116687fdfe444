"""--budget. What it saves is a matter of timing, which `make bench` measures."""

import json
import subprocess
import sys

import pytest

from tests.support.cli import verdict, verdicts
from tests.support.workload import traced, workload_path

REFUSING_TO_RESUME = """
import sys
from mitrace.cli.main import main
from mitrace.probes.faults.tracer import FaultsTracer
def refuse(_):
    raise OSError(24, "Too many open files")
FaultsTracer.resume = refuse
sys.exit(main(sys.argv[1:]))
"""


def test_a_fault_storm_is_traced_in_windows_and_scaled_up():
    trace, truth = traced("faults", "storm", "faults", 2500, options=["--budget", "1%"])

    faults, quality = trace.report["total"]["faults"], trace.report["quality"]
    assert quality["traced_share"]["faults"] < 0.8
    assert faults["count"] == pytest.approx(truth["events"], rel=0.1)
    assert sum(faults["causes_ns"].values()) == faults["total_ns"]
    assert faults["cpu_share"] > 0.3
    assert "rare stalls may be missed" in " ".join(quality["notes"])
    assert "faults.storm" in verdicts(trace.report, "warning")


@pytest.mark.host_only
def test_below_the_budget_every_fault_is_measured():
    trace, truth = traced("faults", "userfault", 1, 10, 50, options=["--budget", "2%"])

    assert trace.report["quality"]["traced_share"] == {"faults": 1}
    stalled = trace.report["total"]["faults"]["threads"][0]
    assert stalled["total_ns"] == pytest.approx(truth["stalled_ns"], rel=0.02)


@pytest.mark.host_only
def test_a_probe_that_cannot_resume_is_not_passed_off_as_budgeted():
    argv = [sys.executable, "-c", REFUSING_TO_RESUME, "faults", "--json", "--budget", "1%", "--"]
    storm = [workload_path("storm"), "faults", "2500"]
    report = json.loads(subprocess.check_output([*argv, *storm], stdin=subprocess.DEVNULL))
    assert "stopped" in verdict(report, "no-data")["summary"]
