"""Threads that sleep in a syscall: through a whole trace, and across the pauses of a budget."""

import time
from contextlib import ExitStack

import pytest
from mitrace import _native
from mitrace.host import target
from mitrace.model.capture import Interval
from mitrace.model.tally import Tally
from mitrace.probes.syscalls.tracer import SyscallsTracer
from mitrace.trace.programs import loading
from mitrace.trace.readings import take_readings
from mitrace.trace.tasks import Tasks

from tests.support import made_up
from tests.support.cli import Trace, process, verdict
from tests.support.waiting import wait_until_asleep
from tests.support.workload import Workload

NAP_S = 0.2  # not a wait for anything: it is the sleep that gets measured


class Rig:
    """The probe on an event loop, with the pauses and intervals in the test's hands."""

    def __init__(self, loop, undo):
        self.loop = loop
        with loading("the probe"):
            kernel = _native.KernelTypes()
            self.tasks = Tasks(target.pids([loop.pid], children=False), kernel)
            undo.callback(self.tasks.close)
            self.tasks.follow(["syscalls"])
            self.probe = SyscallsTracer(self.tasks, kernel, made_up.header())
            undo.callback(self.probe.close)
            self.tasks.run_switch_hook("syscalls", True)
            self.probe.attach()
        self.tasks.next_epoch()

    def wake(self):
        """Ends one wait, and returns its length once the loop is inside the next."""
        waited_ns = self.loop.go()["waited_ns"]
        wait_until_asleep(self.loop.pid)
        return waited_ns

    def take_waits(self):
        interval, waits = Interval(0), Tally()
        self.probe.end_interval()
        self.tasks.end_interval()
        self.probe.collect(take_readings(self.tasks, interval, {})["syscalls"], interval)
        for found in interval.processes.values():
            waits.merge(found.tallies["syscalls"].tables["calls"]["epoll_pwait"])
        return waits


@pytest.fixture(scope="module")
def attached():
    with Workload("event_loop") as loop, ExitStack() as undo:
        wait_until_asleep(loop.pid)
        yield Rig(loop, undo)


@pytest.fixture
def rig(attached):
    attached.probe.resume()
    attached.wake()
    attached.take_waits()
    return attached


def test_a_wait_is_timed_as_the_loop_times_it(rig):
    time.sleep(NAP_S)
    waited_ns = rig.wake()
    waits = rig.take_waits()

    assert waits.counters["count"] == 1
    assert NAP_S * 1e9 <= waits.histograms["latency"].max_ns <= waited_ns
    assert waits.counters["asleep_ns"] >= NAP_S * 1e9
    assert waits.counters["cost_ns"] <= waited_ns - NAP_S * 1e9


def test_an_entry_before_a_pause_is_never_paired_with_a_later_calls_return(rig):
    rig.probe.pause()
    rig.wake()
    rig.wake()
    rig.probe.resume()
    rig.wake()
    waits = rig.take_waits()

    assert waits.counters["count"] == 1
    assert waits.histograms["latency"].count == waits.counters["cpu_ns"] == 0


def test_sleep_during_a_pause_is_left_for_the_budget_to_make_up(rig):
    start_ns = time.monotonic_ns()
    rig.take_waits()
    time.sleep(NAP_S)
    rig.probe.pause()
    unpaused_ns = time.monotonic_ns() - start_ns
    time.sleep(2 * NAP_S)

    assert NAP_S * 1e9 <= rig.take_waits().counters["asleep_ns"] <= unpaused_ns


@pytest.mark.host_only
def test_beside_a_storm_the_budget_makes_up_for_the_sleep_that_it_missed():
    with Workload("event_loop") as loop, Workload("storm", "syscalls", 3000) as storm:
        wait_until_asleep(loop.pid)
        # A large budget has long windows, beside which a busy host's delays are small.
        with Trace("syscalls", "-p", loop.pid, storm.pid, "--budget", "15%") as trace:
            storm.go()

    sleeper = process(trace.report, loop.pid)
    assert trace.report["quality"]["traced_share"]["syscalls"] < 0.6
    assert sleeper["syscalls"]["asleep_ns"] == pytest.approx(sleeper["wall_ns"], rel=0.1)


def test_an_event_loop_that_slept_before_the_attach_is_waiting_and_costs_nothing():
    with Workload("event_loop") as loop:
        wait_until_asleep(loop.pid)
        with Trace("syscalls", "-p", loop.pid, "-d", 1, "--budget", "off") as trace:
            trace.stop(how=None)

    report = trace.report
    syscalls = process(report, loop.pid)["syscalls"]
    assert list(syscalls["by_name"]) == ["epoll_pwait"]
    assert (syscalls["count"], syscalls["cpu_ns"], syscalls["entry_exit_ns"]) == (0, 0, 0)
    assert syscalls["asleep_ns"] == pytest.approx(report["total"]["wall_ns"], rel=0.1)
    assert "is waiting in epoll_pwait" in verdict(report, "syscalls.ok")["summary"]
