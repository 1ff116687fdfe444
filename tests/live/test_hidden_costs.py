"""Time that a careless tracer would miss, scale up, or put down to the wrong cause."""

import json
import signal
import time
from pathlib import Path

import pytest
from mitrace.model.capture import Usage
from mitrace.store.reader import open_capture

from tests.support.cli import Trace, folded, mitrace, verdict, verdicts
from tests.support.refusal import altered
from tests.support.waiting import wait_until, wait_until_asleep
from tests.support.workload import ON_ONE_CPU, Workload, traced

pytestmark = pytest.mark.host_only


def test_faults_inside_a_read_are_timed():
    trace, truth = traced("faults", "hidden_costs", "pread")
    found = verdict(trace.report, "faults.slow")
    assert found["lost_ns"] == pytest.approx(truth["stalled_ns"], rel=0.03)


# Chance decides whether the stall falls in one of the budget's pauses, so it takes many runs.
@pytest.mark.parametrize("storm_ms", [2000, *[pytest.param(10_000, marks=pytest.mark.slow)] * 20])
def test_one_stall_in_a_storm_is_reported_as_it_was(storm_ms):
    trace, truth = traced("triage", "hidden_costs", "storm", storm_ms)
    assert trace.report["quality"]["traced_share"]["faults"] < 0.5
    found = verdict(trace.report, "faults.slow")
    assert found["lost_ns"] == pytest.approx(truth["stalled_ns"], rel=0.03)
    assert "stall_once" in " ".join(found["evidence"])


@pytest.mark.parametrize("workload", [("hidden_costs", "storm", 100), ("userfault", 1, 1, 300)])
def test_a_stall_is_reported_though_the_kernel_hides_the_end_of_its_fault(workload):
    """It skips perf's programs on a CPU where a thread was preempted while it read a BPF map."""
    endless = altered(
        "from mitrace.probes.faults import perf_events as it; it.MINOR = it.MAJOR = it.DUMMY"
    )
    with (
        Workload(*workload) as sick,
        Trace("faults", "-p", sick.pid, "--budget", "off", prefix=endless) as trace,
    ):
        truth = sick.go()
        time.sleep(0.6)  # asleep in a syscall, which is no part of that fault
    found = verdict(trace.report, "faults.slow")
    assert found["lost_ns"] == pytest.approx(truth["stalled_ns"], rel=0.1)


# After a signal, the probe sees no switch for half a second.
MISSING_SWITCHES = """
import signal, time
from mitrace.probes.faults import perf_events, tracer
def miss(tasks):
    tasks.run_switch_hook("faults", False)
    time.sleep(0.5)
    tasks.run_switch_hook("faults", True)
tracer.TRACER.begin = lambda it: signal.signal(signal.SIGUSR1, lambda *_: miss(it._tasks))
if not {timed}:
    perf_events.PAGE_FAULTS = perf_events.DUMMY
"""


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
def test_a_stall_is_reported_though_the_kernel_hides_the_switch_that_ends_it(timed):
    missing = altered(f"exec({MISSING_SWITCHES.format(timed=timed)!r})")
    with (
        Workload("hidden_costs", "storm", 3000) as sick,
        Trace("faults", "-p", sick.pid, "--budget", "off", "-i", 60, prefix=missing) as trace,
    ):
        sick.start()
        wait_until(lambda: Path(f"/proc/{sick.pid}/wchan").read_text() == "handle_userfault")
        trace.process.send_signal(signal.SIGUSR1)
        truth = sick.result()
    found = verdict(trace.report, "faults.slow")
    assert found["lost_ns"] == pytest.approx(truth["stalled_ns"], rel=0.15)


@pytest.mark.parametrize("command", ["faults", "triage"])
@pytest.mark.quick("faults")
def test_a_fault_from_before_the_trace_is_reported_in_each_interval_with_its_stack(
    command, tmp_path
):
    with Workload("userfault", 1, 1, -1) as stuck:
        stuck.go()
        done = mitrace(
            command, "-p", stuck.pid, "-d", 1.5, "-i", 0.5, "--json", "-o", tmp_path / "c"
        )
    report = json.loads(done.stdout)
    assert verdicts(report, "warning") == ["faults.slow"]
    assert verdict(report, "faults.slow")["lost_ns"] < 1.02 * report["duration_ns"]
    for moment in report["timeline"]:
        assert moment["faults"]["lost_ns"] == pytest.approx(moment["duration_ns"], rel=0.2)
    stacks = folded(
        mitrace("report", tmp_path / "c", "--probe", "faults", "--format", "folded").stdout
    )
    assert "touch_slow_memory" in max(stacks, key=stacks.get)


@pytest.mark.parametrize("kind", ["pipe", "flock"])
@pytest.mark.quick("flock")
def test_a_process_that_is_blocked_all_along_is_never_called_idle_or_clear(kind):
    with Workload("waits", kind, 1, 600_000) as blocked:
        blocked.start()
        time.sleep(0.1)
        target = ("-p", blocked.pid, "--no-children", "-d", 1)
        assert "idle" not in mitrace("syscalls", *target).stdout
        assert "All clear" not in mitrace("triage", *target, "--probe", "faults,syscalls").stdout
        mitrace("triage", *target, "--fail-on", "critical", expect=1)


def showing(copy, in_place_of):
    """A `prefix` under which mitrace alone reads one file for another."""
    script = 'mount --bind "$0" "$1" && shift && exec "$@"'
    return ["unshare", "-m", "sh", "-c", script, copy, in_place_of]


@pytest.mark.parametrize("workload", [("hidden_costs", "ssbd"), ("busy", 300)])
def test_a_mitigation_of_its_own_is_named_just_when_the_kernel_has_it_on(workload):
    """Only the first asks for it, and a processor may have no such switch."""
    with Workload(*workload) as program, Trace("triage", "-p", program.pid) as trace:
        is_on = "thread mitigated" in Path(f"/proc/{program.pid}/status").read_text()
        program.go()
    has_switch = "thread vulnerable" in Path("/proc/self/status").read_text()
    named = [it["summary"] for it in trace.report["verdicts"] if it["id"] == "cpu.defences"]
    assert is_on == (has_switch and "ssbd" in workload)
    assert ["store bypass" in it for it in named] == [True] * is_on


def test_memory_that_is_filled_without_a_fault_is_shown_with_its_code():
    report = traced("triage", "hidden_costs", "populate")[0].report
    assert verdicts(report)[0] == "faults.storm"
    assert "map_again_and_again" in " ".join(report["verdicts"][0]["evidence"])
    assert report["total"]["account"]["parts_ns"]["faults"] > 0.7 * report["total"]["cpu_ns"]


def test_shared_memory_is_not_taken_for_a_file():
    found = verdict(traced("faults", "hidden_costs", "shared")[0].report, "faults.storm")
    assert "shared memory" in found["summary"]
    assert "shared memory" in found["action"]


def test_9000_threads_that_start_during_the_trace_are_all_seen():
    trace, truth = traced("faults", "hidden_costs", "threads")
    assert "threads" not in trace.report["quality"]["lost"]
    assert trace.report["total"]["faults"]["count"] == pytest.approx(truth["faults"], rel=0.005)


@pytest.mark.slow
def test_what_tracing_costs_is_a_part_of_its_own():
    """The same work, untraced and then traced, on the scheduler's clock."""

    def cpu_ns_of(workload):
        def so_far():
            wait_until_asleep(workload.pid)
            return int(Path(f"/proc/{workload.pid}/schedstat").read_text().split()[0])

        before = so_far()
        workload.go()
        return so_far() - before

    untraced, added, claimed = [], [], []
    for _ in range(3):
        with Workload("reads", 10**6, 1) as alone, Workload("reads", 10**6, 1) as watched:
            untraced.append(cpu_ns_of(alone))
            with Trace("triage", "-p", watched.pid, "--budget", "off") as trace:
                added.append(cpu_ns_of(watched))
        claimed.append(trace.report["total"]["account"]["parts_ns"]["tracer"])
    assert 0.5 < min(claimed) / (min(added) - min(untraced)) < 2


def test_mitrace_is_not_blamed_as_a_neighbour(tmp_path):
    """On the target's one CPU, its work just after attaching takes half of a short trace."""
    capture = tmp_path / "one-cpu.mitrace"
    with (
        Workload("busy", 100, prefix=ON_ONE_CPU) as busy,
        Trace("triage", "-p", busy.pid, "-i", 0.05, "-o", capture, prefix=ON_ONE_CPU) as trace,
    ):
        busy.go()
    with open_capture(capture) as opened:
        usages = [it.view(Usage) for step in opened.intervals for it in step.processes.values()]
    waiting_ns = trace.report["total"]["waiting_ns"]
    assert waiting_ns > 0.2 * trace.report["total"]["cpu_ns"]
    # Most of that work is on the first interval's stacks, and so falls into the second.
    assert sum(it.behind_tracer_ns for it in usages) > 0.6 * waiting_ns
    assert "cpu.waiting" not in verdicts(trace.report)


def overworked(each_interval_s):
    return altered(
        "import itertools, time; from mitrace.trace.queueing import Queueing as Q; "
        "explain, now = Q.explain, time.process_time; "
        "work = lambda end: any(now() > end for _ in itertools.count()); "
        f"Q.explain = lambda *it: work(now() + {each_interval_s}) and explain(*it)"
    )


@pytest.mark.host_only  # emulation leaves gaps of its own in a clock
def test_the_printed_cost_has_what_mitrace_takes_at_a_high_priority():
    """It never waits for the CPU then. Without the cpu probe, nothing sees who had that either."""
    first_in_line = [*ON_ONE_CPU, "chrt", "--fifo", 1]
    with (
        Workload("profile", "losses", 1500, prefix=ON_ONE_CPU) as spinner,
        Trace(
            "faults", "-p", spinner.pid, "-i", 0.1, prefix=[*first_in_line, *overworked(0.02)]
        ) as trace,
    ):
        lost_ns = spinner.go()["gaps_ns"]
    assert 0.5 < trace.report["quality"]["overhead_ns"] / lost_ns < 1.25


@pytest.mark.parametrize("command", ["faults", "triage"])
@pytest.mark.quick("triage")
def test_mitraces_work_on_another_cpu_does_not_excuse_a_neighbour(command):
    """As where naming a large program's stacks keeps it busy for a whole interval."""
    with (
        Workload("busy", 1000, prefix=ON_ONE_CPU) as victim,
        Workload("busy", 10**6, prefix=ON_ONE_CPU) as rival,
        Trace(command, "-p", victim.pid, "-i", 0.1, prefix=overworked(0.1)) as trace,
    ):
        rival.start()
        victim.go()
    assert "cpu.waiting" in verdicts(trace.report, "warning")


def test_a_capture_is_whole_whichever_standard_streams_are_closed(tmp_path):
    for closed in ("2>&-", "<&- 2>&-", "<&- >&- 2>&-"):
        capture, shell = (
            tmp_path / f"{len(closed)}.mitrace",
            ["sh", "-c", f'exec "$@" {closed}', "sh"],
        )
        mitrace("faults", "-o", capture, "--", "true", prefix=shell, expect=4 * (" >&-" in closed))
        mitrace("verify", capture)


def test_with_another_namespaces_proc_it_says_so():
    done = mitrace("faults", "--", "true", prefix=["unshare", "-pf"], expect=3)
    assert "mount -t proc" in done.stderr


def test_a_near_match_of_a_name_is_offered_before_the_trace():
    with Workload("hidden_costs", "shared"), Trace("faults", "--comm", "hidden_cost") as trace:
        assert "Did you mean hidden_costs?" in trace.stderr


@pytest.mark.parametrize(("kind", "cause"), [("huge", "huge_page"), ("anon", "anon")])
def test_huge_faults_are_told_from_small_ones_as_on_a_host_with_hundreds_of_cpus(kind, cause):
    many = altered("from mitrace.probes.faults import tracer; tracer.CPUS_THAT_HIDE_HUGE_PAGES = 1")
    with (
        Workload("fault_kinds", kind, 64, 4) as sick,
        Trace("faults", "-p", sick.pid, prefix=many) as trace,
    ):
        sick.go()
    causes_ns = trace.report["total"]["faults"]["causes_ns"]
    assert causes_ns[cause] > 0.9 * (sum(causes_ns.values()) - causes_ns["preempted"])


def test_tlb_flushes_that_send_no_interrupt_are_not_counted_as_none(tmp_path):
    """As on AMD's newer processors."""
    cpuinfo = tmp_path / "cpuinfo"
    cpuinfo.write_text(Path("/proc/cpuinfo").read_text().replace(" fpu ", " fpu invlpgb "))
    shown = showing(cpuinfo, "/proc/cpuinfo")
    report = json.loads(mitrace("syscalls", "--json", "--", "true", prefix=shown).stdout)
    assert report["total"]["syscalls"]["tlb_flushes_per_s"] is None


def test_a_kernel_that_does_not_time_the_run_queue_is_not_said_to_have_no_waits():
    """Without CONFIG_SCHED_INFO the struct is still there, but empty."""
    lacking = altered(
        "from mitrace._native import KernelTypes as K; has = K.has_field; "
        "K.has_field = lambda k, *it: it[0] != 'sched_info' and has(k, *it)"
    )
    report = json.loads(mitrace("faults", "--json", "--", "true", prefix=lacking).stdout)
    assert report["total"]["waiting_ns"] is None


def test_a_few_faults_that_fire_no_event_are_no_blindness_beside_the_other_probes():
    report = traced("triage", "fault_kinds", "populate", 4)[0].report
    assert report["total"]["faults"]["count"] < report["total"]["faults"]["kernel_count"] / 2
    assert "no-data" not in verdicts(report)
