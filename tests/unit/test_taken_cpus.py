"""Steal and interrupts, from the kernel's counters. No test machine can be made to lose its CPU."""

import pytest
from mitrace.host import cpu_times
from mitrace.model.capture import Usage
from mitrace.model.stacks import Frame
from mitrace.probes.cpu import landmarks
from mitrace.probes.cpu.tally import Cpu
from mitrace.probes.waits.tally import Waits
from mitrace.trace.placements import Placement
from mitrace.trace.processors import Processors
from mitrace.units import MS

from tests.support import made_up

STEAL = {"usage": {"counts_steal": True}}


def stat(*cpus):
    """/proc/stat, from each CPU's user, idle, softirq and stolen ticks."""
    lines = (
        f"cpu{n} {user} 0 0 {idle} 0 0 {soft} {stolen} 0 0"
        for n, (user, idle, soft, stolen) in enumerate(cpus)
    )
    return "\n".join(["cpu  1 2 3 4 5 6 7 8 0 0", *lines, "intr 9 9 9", "ctxt 9"])


def after_a_second(monkeypatch, cpus, cpu_ms, allowed, in_cpu_time=False):
    readings = iter([stat(*[(0, 0, 0, 0)] * len(cpus)), stat(*cpus)])
    monkeypatch.setattr(cpu_times, "read_text", lambda _: next(readings))
    processors = Processors(in_cpu_time)
    processors.end_interval()
    second = made_up.interval(0, made_up.process(usage=made_up.usage(cpu_ms * MS)))
    ((key, process),) = second.processes.items()
    placement = Placement(None, frozenset(), None, (), None, None, None, None, frozenset(allowed))
    processors.explain({key: placement}, second)
    return process


def judged(process, probes=("cpu", "waits"), context=STEAL):
    report = made_up.report(process, probes=probes, context=context)
    alarms = [it for it in report.verdicts if it.reaches("info")]
    return alarms, report.total["account"]["parts_ns"]


@pytest.mark.parametrize(("in_cpu_time", "cpu_ms"), [(False, 600), (True, 1000)])
def test_steal_is_the_same_whether_or_not_the_kernel_counts_it_as_cpu_time(
    monkeypatch, in_cpu_time, cpu_ms
):
    process = after_a_second(monkeypatch, [(60, 0, 0, 40)], cpu_ms, [0], in_cpu_time)
    process.tallies["cpu"].counters["count"] = 500
    alarms, parts_ns = judged(process)
    assert [(it.id, it.level) for it in alarms] == [("cpu.steal", "warning")]
    assert "40% of the time that it wants a CPU" in alarms[0].summary
    assert (parts_ns["steal"], parts_ns["user"], parts_ns["unknown"]) == (4000 * MS, 6000 * MS, 0)


@pytest.mark.parametrize(
    ("cpus", "allowed"), [([(98, 0, 0, 2)], [0]), ([(100, 0, 0, 0), (40, 0, 0, 60)], [0])]
)
def test_a_little_steal_or_another_cpus_is_no_alarm(monkeypatch, cpus, allowed):
    process = after_a_second(monkeypatch, cpus, 980, allowed)
    process.tallies["cpu"].counters["count"] = 500
    assert judged(process)[0] == []


def test_sleep_that_was_seen_is_not_taken_for_steal(monkeypatch):
    """An idle CPU has time stolen as it wakes, which is far more than its threads lose."""
    process = after_a_second(monkeypatch, [(10, 60, 0, 30)], 100, [0])
    Waits(process.tallies["waits"]).time_ns["idle"] = 890 * MS
    process.tallies["cpu"].counters["count"] = 50
    alarms, parts_ns = judged(process)
    assert (alarms, parts_ns["steal"]) == ([], 100 * MS)


def test_a_capture_from_before_they_were_measured_has_no_figure():
    parts_ns = judged(made_up.process(), context={})[1]
    assert (parts_ns["steal"], parts_ns["interrupts"]) == (None, None)


@pytest.mark.parametrize(("is_apart", "cpu_ms"), [(True, 700), (False, 1000)])
def test_interrupts_are_the_same_whether_or_not_they_count_as_cpu_time(
    monkeypatch, is_apart, cpu_ms
):
    process = after_a_second(monkeypatch, [(70, 0, 30, 0), (5, 95, 0, 0)], cpu_ms, [0, 1])
    cpu = Cpu(process.tallies["cpu"])
    cpu.count, cpu.interrupts["IRQ 24 (eth0)"].cost_ns = 500, 300 * MS
    (alarm,), parts_ns = judged(process, context={"cpu": {"interrupts_apart": is_apart}})
    assert (alarm.id, alarm.cause.object) == ("cpu.interrupts", "IRQ 24 (eth0)")
    assert alarm.remedies[0].command == "taskset -apc 1 100"
    assert alarm.remedies[0].undo == "taskset -apc 0,1 100"
    assert (parts_ns["interrupts"], parts_ns["user"]) == (3000 * MS, 7000 * MS)


def test_the_queue_behind_ksoftirqd_is_the_interrupts():
    process = made_up.process(usage=made_up.usage(500 * MS, 500 * MS))
    process.tallies["cpu"].counters["count"] = 250
    neighbour = Usage(process.tallies["usage"]).neighbours["ksoftirqd/0"]
    neighbour.cost_ns, neighbour.pid = 480 * MS, 14
    (alarm,), parts_ns = judged(process, context={"cpu": {"interrupts_apart": False}})
    assert (alarm.id, parts_ns["runqueue"]) == ("cpu.interrupts", 200 * MS)


def test_softirqs_that_its_own_send_runs_are_its_own_work():
    def found(*functions):
        return landmarks.softirq(tuple(Frame(it, "kernel") for it in functions))

    receiving = "handle_softirqs", "net_rx_action"
    assert found("irq_exit_rcu", *receiving) == ("the NET_RX softirq", False)
    assert found("tcp_sendmsg", "__local_bh_enable_ip", "do_softirq.part.0", *receiving).is_own
    assert found("tcp_sendmsg") is None
