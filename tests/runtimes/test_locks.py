"""Locks that only their runtime knows to be locks."""

import json

import pytest

from tests.runtimes.launch import builds, stacks_in, start, weight_of
from tests.support.cli import Trace, mitrace, verdict, verdicts
from tests.support.schema import validate

pytestmark = pytest.mark.host_only


def waits_of(build, program, mode, seconds):
    with start(build, program, mode) as workload:
        return json.loads(mitrace("waits", "-p", workload.pid, "-d", seconds, "--json").stdout)


@pytest.mark.parametrize("build", builds("python"))
def test_threads_queue_for_the_gil(build):
    report = waits_of(build, "threads", "busy", 1)
    if build.endswith("t"):  # free-threaded, so it has none
        assert "waits.lock" not in verdicts(report)
        return
    found = verdict(report, "waits.lock")
    assert "global interpreter lock" in found["summary"]
    assert "add_up" in " ".join(found["evidence"])
    validate(report)
    # They sleep on nothing else.
    parts_ns = report["total"]["account"]["parts_ns"]
    assert parts_ns["lock"] > 0.9 * (parts_ns["lock"] + parts_ns["idle"] + parts_ns["unknown"])
    assert report["total"]["waits"]["on"][0]["count"] is None

    assert "waits.lock" not in verdicts(waits_of(build, "threads", "idle", 1))


@pytest.mark.parametrize("build", builds("java"))
@pytest.mark.slow
def test_a_deadlock_on_monitors_is_stuck_with_its_methods(build):
    found = verdict(waits_of(build, "bank", "deadlock", 2.5), "waits.stuck")
    assert all(it in found["summary"] for it in ("deadlocked", "lender", "debtor"))
    evidence = " ".join(found["evidence"])
    assert "shop.Bank.lend (Bank.java:" in evidence
    assert "shop.Bank.repay (Bank.java:" in evidence

    assert "waits.stuck" not in verdicts(waits_of(build, "bank", "in order", 1.5))


@pytest.mark.parametrize("build", builds("python", "ruby", "java"))
@pytest.mark.quick("java")
def test_the_time_on_a_runtimes_locks_is_the_programs_own_and_is_split_as_it_was(build, tmp_path):
    capture = tmp_path / "queues.mitrace"
    with (
        start(build, "queues", "queue") as workload,
        Trace("waits", "-p", workload.pid, "--budget", "off", "-o", capture) as trace,
    ):
        truth = workload.go()

    first = trace.report["verdicts"][0]
    assert first["id"] == "waits.lock"
    assert first["cause"]["function"].endswith("heavy")
    assert "while asleep on a timer" in first["summary"]
    parts_ns = trace.report["total"]["account"]["parts_ns"]
    assert parts_ns["lock"] == pytest.approx(sum(truth.values()), rel=0.1)
    stacks = {it: ns for it, ns in stacks_in(capture, "waits").items() if "lock" in it[-1].name}
    heavy_ns = weight_of(stacks, lambda stack: any(it.name.endswith("heavy") for it in stack))
    share = truth["heavy"] / sum(truth.values())
    assert share == pytest.approx(0.75, abs=0.05)
    assert heavy_ns / sum(stacks.values()) == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize("build", builds("python", "java"))
def test_long_waits_for_a_runtimes_lock_are_not_taken_for_idle_while_the_probe_is_paused(build):
    with (
        start(build, "queues", "queue") as workload,
        Trace("waits", "-p", workload.pid, "--budget", "0.2%") as trace,
    ):
        truth = workload.go()

    assert trace.report["quality"]["traced_share"]["waits"] < (
        0.8 if build.startswith("java") else 0.6
    )
    parts_ns = trace.report["total"]["account"]["parts_ns"]
    assert parts_ns["lock"] == pytest.approx(sum(truth.values()), rel=0.15)
    first = trace.report["verdicts"][0]
    assert first["id"] == "waits.lock"
    assert first["cause"]["function"].endswith("heavy")


@pytest.mark.parametrize("build", builds("python", "ruby", "java"))
@pytest.mark.quick("python")
def test_a_thousand_threads_that_wait_for_work_raise_no_alarm(build):
    assert verdicts(waits_of(build, "queues", "idle", 1.5), "warning") == []


@pytest.mark.parametrize("build", builds("ruby"))
def test_threads_queue_for_rubys_global_lock(build):
    found = verdict(waits_of(build, "queues", "busy", 1.5), "waits.lock")
    assert found["cause"]["object"] == "Ruby's global lock"
    assert found["cause"]["function"].endswith("render_report")
    assert found["level"] in ("warning", "critical")


@pytest.mark.parametrize("build", builds("java")[:1])
def test_a_thread_that_zgc_stalls_is_held_by_the_collector(build):
    with start(build, "garbage", "thrash", options=["-XX:+UseZGC", "-Xmx64m"]) as workload:
        report = json.loads(mitrace("waits", "-p", workload.pid, "-d", 2, "--json").stdout)
    assert "held by the garbage collector" in verdict(report, "cpu.gc")["summary"]
