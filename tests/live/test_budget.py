"""--budget. What it saves is a matter of timing, which `make bench` measures."""

import json
import os
import re
import select
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mitrace.host.files import read_text

from tests.support.cli import Trace, verdict, verdicts
from tests.support.jobs import as_a_shells_job, suspend
from tests.support.refusal import altered
from tests.support.waiting import wait_until
from tests.support.workload import ON_ONE_CPU, Workload, traced, workload_path

REFUSING_TO_RESUME = """
import sys
from mitrace.cli.main import main
from mitrace.probes.faults.tracer import FaultsTracer
def refuse(_):
    raise OSError(24, "Too many open files")
FaultsTracer.resume = refuse
sys.exit(main(sys.argv[1:]))
"""


def has_fault_events(pid):
    """A descriptor that vanishes while we look is one of them, being closed."""
    try:
        return any("perf_event" in os.readlink(it) for it in Path(f"/proc/{pid}/fd").iterdir())
    except FileNotFoundError:
        return True


def links_of(pid):
    """The kernel gives each attachment a new number."""
    infos = (read_text(it) or "" for it in Path(f"/proc/{pid}/fdinfo").iterdir())
    return {found[1] for it in infos if (found := re.search(r"link_id:\s+(\d+)", it))}


# On the host's clock, a guest's first faults after each attach take far longer than the rest.
@pytest.mark.guest(instruction_clock=True)
def test_a_fault_storm_is_traced_in_windows_and_scaled_up():
    with (
        Workload("storm", "faults", 2500) as storm,
        Trace("faults", "-p", storm.pid, "--budget", "1%") as trace,
    ):
        storm.start()
        looks = []
        while not select.select([storm.process.stdout], [], [], 0.05)[0]:
            looks.append(has_fault_events(trace.process.pid))
        truth = storm.result()

    faults, quality = trace.report["total"]["faults"], trace.report["quality"]
    assert quality["traced_share"]["faults"] < 0.8
    assert not all(looks), "the probe never let go of its events"
    # The count is made up to the kernel's. The times are estimates, and must keep step with it.
    assert faults["count"] == pytest.approx(truth["events"], rel=0.005)
    assert 0.3 * truth["cpu_ns"] < faults["cpu_ns"] < truth["cpu_ns"]
    (thread,) = faults["threads"]
    assert thread["count"] == pytest.approx(faults["count"], rel=0.005)
    assert thread["total_ns"] == pytest.approx(faults["total_ns"], rel=0.005)
    assert "scaled estimates" in " ".join(quality["notes"])
    assert "faults.storm" in verdicts(trace.report, "warning")


@pytest.mark.host_only
def test_a_probe_that_can_afford_to_stay_attached_is_paused_by_its_flag():
    """Its calibration is fixed here, so that it is over its budget only while it measures."""
    fixed = "classmethod(lambda kind, *_: kind(5000, 1, 1))"
    prefix = altered(f"from mitrace.trace.tracer import EventCost; EventCost.measured = {fixed}")
    with (
        Workload("storm", "syscalls", 2000) as storm,
        Trace("syscalls", "-p", storm.pid, prefix=prefix) as trace,
    ):
        before = links_of(trace.process.pid)
        storm.go()
        assert links_of(trace.process.pid) == before
    assert 0 < trace.report["quality"]["traced_share"]["syscalls"] < 0.5


@pytest.mark.host_only
@pytest.mark.slow
def test_in_a_storm_export_attaches_again_ever_more_rarely(tmp_path):
    """After 1, 2 and then 4 seconds, each time with three tracepoints and the scheduler's."""
    options = ["--probe", "syscalls", "--textfile", tmp_path / "a.prom"]
    with (
        Workload("storm", "syscalls", 8000) as storm,
        Trace("export", "-p", storm.pid, *options, format=None) as trace,
    ):
        first = seen = links_of(trace.process.pid)
        storm.start()
        while not select.select([storm.process.stdout], [], [], 0.005)[0]:
            seen = seen | links_of(trace.process.pid)
        assert len(seen - first) <= 3 * 4
        assert links_of(trace.process.pid) != first


def estimated_calls(*workload, prefix=()):
    """mitrace shares the workload's CPU, as it must on a busy host."""
    with (
        Workload(*workload, prefix=ON_ONE_CPU) as caller,
        Trace("syscalls", "-p", caller.pid, prefix=[*ON_ONE_CPU, *prefix]) as trace,
    ):
        truth = caller.go()
    assert trace.report["quality"]["traced_share"]["syscalls"] < 1
    return trace.report["total"]["syscalls"]["count"], truth


@pytest.mark.host_only
def test_a_million_reads_on_a_budget_are_a_million():
    count, truth = estimated_calls("reads", 1_000_000, 1)
    assert count == pytest.approx(truth["count"], rel=0.005)


@pytest.mark.host_only
def test_calls_in_a_pause_are_counted_while_the_probe_stays_attached():
    """At what rate it can afford to stay depends on the machine, so here it is made to."""
    staying = altered("registry.tracer('syscalls').detach_frequent = lambda _: None")
    count, truth = estimated_calls("storm", "syscalls", 3000, prefix=staying)
    assert count == pytest.approx(truth["events"], rel=0.01)


@pytest.mark.host_only
@pytest.mark.slow
@pytest.mark.parametrize("steps_of_work", [0, 1000])
def test_calls_that_the_kernel_does_not_count_are_estimated_without_bias(steps_of_work):
    runs = [estimated_calls("syscall_mix", 1000, steps_of_work) for _ in range(21)]
    median = statistics.median(count / truth["calls"] for count, truth in runs)
    assert median == pytest.approx(1, abs=0.05)


@pytest.mark.host_only
def test_below_the_budget_every_fault_is_measured():
    trace, truth = traced("faults", "userfault", 1, 10, 50, options=["--budget", "2%"])

    assert trace.report["quality"]["traced_share"] == {"faults": 1}
    stalled = trace.report["total"]["faults"]["threads"][0]
    assert stalled["total_ns"] == pytest.approx(truth["stalled_ns"], rel=0.02)


@pytest.mark.host_only
def test_a_storm_of_switches_goes_over_a_small_budget_and_the_report_says_so():
    with (
        Workload("storm", "switches", 1500, prefix=ON_ONE_CPU) as storm,
        Trace("waits", "-p", storm.pid, "--budget", "0.5%") as trace,
    ):
        storm.go()
    assert "over its budget of 0.5%" in " ".join(trace.report["quality"]["notes"])


@pytest.mark.host_only
def test_ctrl_z_detaches_what_the_budget_can_no_longer_look_after():
    with (
        Workload("fault_kinds", "anon", 4, 1) as target,
        Trace("faults", "-p", target.pid, "--budget", "50%", preexec_fn=as_a_shells_job) as trace,
    ):
        pid = trace.process.pid
        assert has_fault_events(pid)
        suspend(pid)
        assert not has_fault_events(pid)
        os.kill(pid, signal.SIGCONT)
        wait_until(lambda: has_fault_events(pid))
        time.sleep(0.1)  # for the other CPUs' events
        truth = target.go()

    assert trace.report["total"]["faults"]["count"] == pytest.approx(truth["faults"], rel=0.05)
    assert trace.report["quality"]["traced_share"]["faults"] < 1


@pytest.mark.host_only
def test_a_probe_that_cannot_pause_for_ctrl_z_does_not_cost_the_report():
    refusing = altered("import os; registry.tracer('faults').pause = lambda _: os.close(-1)")
    options = {"prefix": refusing, "preexec_fn": as_a_shells_job}
    with (
        Workload("busy", 0) as target,
        Trace("faults", "-p", target.pid, "--budget", "50%", **options) as trace,
    ):
        suspend(trace.process.pid)
        trace.process.send_signal(signal.SIGCONT)
    assert "The faults probe stopped early." in trace.report["quality"]["notes"]


@pytest.mark.host_only
def test_a_probe_that_cannot_resume_is_not_passed_off_as_budgeted():
    argv = [sys.executable, "-c", REFUSING_TO_RESUME, "faults", "--json", "--budget", "1%", "--"]
    storm = [workload_path("storm"), "faults", "2500"]
    report = json.loads(subprocess.check_output([*argv, *storm], stdin=subprocess.DEVNULL))
    assert "stopped" in verdict(report, "no-data")["summary"]
