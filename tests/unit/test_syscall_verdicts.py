"""The estimate, each rule on either side of its threshold, and the advice for each kind of host."""

import pytest
from mitrace.model.tally import Tally
from mitrace.probes.requests.tally import Requests
from mitrace.render import render
from mitrace.units import MS, SECOND

from tests.support import made_up, served
from tests.support import recorded_hosts as hosts

NULL_NS = 1000
CONTEXT = {"null_ns": NULL_NS, "null_low_ns": 900, "null_high_ns": 1200, "vdso_clock": True}


def report(calls, host=None, context=CONTEXT, **usage):
    process = calling(calls, **usage)
    return made_up.report(process, probes=["syscalls"], host=host, context={"syscalls": context})


def calling(calls, cpu_ns=SECOND, overhead_ns=0, switches=0):
    """`calls` is {name: its counters for one second}."""
    tally = Tally()
    for name, counters in calls.items():
        cost_ns = counters.get("cpu_ns", 0) + counters.get("count", 0) * NULL_NS
        for part in (tally, tally.tables["calls"][name]):
            part.counters.update(counters, cost_ns=cost_ns)
        tally.stacks[made_up.stack("main", "work", f"[{name}]")] = cost_ns
    tally.counters["overhead_ns"] = overhead_ns
    process = made_up.process(syscalls=tally, usage=made_up.usage(cpu_ns))
    process.tallies["usage"].counters["switches"] = switches
    return process


def levels(found):
    return {verdict.id: verdict.level for verdict in found.verdicts}


def test_the_tracers_own_cost_is_taken_out_of_the_share():
    syscalls = report({"read": {"count": 200_000}}, overhead_ns=200 * MS).total["syscalls"]
    assert syscalls["entry_exit_ns"] == 2 * SECOND
    assert syscalls["entry_exit_share"] == pytest.approx(200 / 800)
    assert syscalls["entry_exit_share_low"] == pytest.approx(200 / 1.5 / 850)
    assert syscalls["entry_exit_share_high"] == pytest.approx(200 * 1.5 / 750)


def test_an_overstated_tracing_cost_cannot_clear_a_storm():
    found = report({"read": {"count": 500_000}}, overhead_ns=2 * SECOND)
    assert found.total["syscalls"]["entry_exit_share"] == 1


def test_without_a_calibration_there_is_no_estimate():
    found = report({"read": {"count": 500_000}}, context={})
    assert found.total["syscalls"]["entry_exit_share"] is None
    assert "is not what slows" not in render(found, "text")


@pytest.mark.parametrize(
    ("count", "cpu_ns", "expected"),
    [
        (74_000, SECOND, {"syscalls.ok": "ok"}),
        (99_000, SECOND, {"syscalls.overhead": "info"}),
        (101_000, SECOND, {"syscalls.overhead": "warning"}),
        (401_000, SECOND, {"syscalls.overhead": "critical"}),
        (2_000, 4 * MS, {"syscalls.ok": "ok"}),  # half of next to nothing
    ],
)
def test_overhead_thresholds(count, cpu_ns, expected):
    assert levels(report({"read": {"count": count}}, cpu_ns=cpu_ns)) == expected


def test_sleep_is_waiting_and_ranks_below_any_cost():
    calls = {"epoll_wait": {"count": 10, "asleep_ns": SECOND}, "read": {"count": 10, "cpu_ns": MS}}
    found = report(calls, cpu_ns=2 * MS)
    assert list(found.total["syscalls"]["by_name"]) == ["read", "epoll_wait"]
    assert "is waiting in epoll_wait," in found.verdicts[0].summary


@pytest.mark.parametrize(
    ("counters", "advice"),
    [
        ({"small": 190_000}, "Buffer or batch read: 95% of all calls"),
        ({"errors": 100_000}, "Find out why read keeps failing"),
        ({}, "Call read less often"),
    ],
)
def test_the_first_step_follows_the_calls(counters, advice):
    (verdict,) = report({"read": {"count": 200_000, **counters}}).verdicts
    assert verdict.action.startswith(advice)
    assert "Plan for 25% more CPU" in verdict.action
    assert "work ← main" in " ".join(verdict.evidence)


FORCED = hosts.x86("AMD EPYC", "pcid invpcid pti", "Not affected")
ADVICE = [
    "HVM",
    "Without PCID",
    "no INVPCID",
    "`nopcid`",
    "needs no KPTI",
    "weakening KASLR",
    "newer",
]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (hosts.XEN_PV, ["HVM"]),
        (hosts.NO_PCID, ["Without PCID"]),
        (hosts.NO_INVPCID, ["no INVPCID"]),
        (hosts.NO_PCID | {"proc/cmdline": "nopcid"}, ["`nopcid`"]),
        (hosts.HASWELL, ["needs no KPTI"]),
        (FORCED, ["weakening KASLR"]),
        (hosts.EPYC, []),
        (hosts.EPYC | {f"{hosts.VULNERABILITIES}/retbleed": "Mitigation: IBRS"}, ["newer"]),
    ],
)
def test_the_advice_fits_the_host(tmp_path, files, expected):
    found = report({"read": {"count": 200_000}}, host=hosts.facts_of(files, tmp_path))
    action = found.verdicts[0].action
    assert [advice for advice in ADVICE if advice in action] == expected
    assert "nopti" not in action and "mitigations=off" not in action
    assert len(render(found, "text").splitlines()) < 40


@pytest.mark.parametrize(
    ("count", "vdso_clock", "expected"),
    [
        (37_000, False, {"syscalls.ok": "ok"}),
        (49_000, False, {"syscalls.clocksource": "info"}),
        (51_000, False, {"syscalls.clocksource": "warning"}),
        (300_000, False, {"syscalls.clocksource": "critical"}),  # and not overhead as well
        (300_000, True, {"syscalls.overhead": "warning"}),
    ],
)
def test_clocksource_thresholds(count, vdso_clock, expected):
    context = CONTEXT | {"vdso_clock": vdso_clock}
    assert levels(report({"clock_gettime": {"count": count}}, context=context)) == expected


@pytest.mark.parametrize(
    ("clocks", "advice"),
    [("xen tsc", "`echo tsc > "), ("acpi_pm", "CLOCK_MONOTONIC_COARSE"), ("tsc hpet", "vdso=0")],
)
def test_clocksource_advice_names_only_a_clock_that_is_on_offer(tmp_path, clocks, advice):
    host = hosts.facts_of(hosts.x86("", "", clocks=clocks), tmp_path)
    context = CONTEXT | {"vdso_clock": False}
    (verdict,) = report({"gettimeofday": {"count": 200_000}}, host, context=context).verdicts
    assert advice in verdict.action


def test_with_cpu_to_spare_a_large_share_is_no_alarm_but_has_its_cure():
    found = report({"read": {"count": 20_000}}, cpu_ns=50 * MS, switches=5000)
    assert levels(found) == {"syscalls.overhead": "info"}
    assert found.verdicts[0].remedies[0].text == "Call read less often."


@pytest.mark.parametrize(
    ("per_s", "cpu_ms", "level"), [(0, 50, "warning"), (10, 50, "info"), (10, 700, "warning")]
)
def test_long_turns_on_a_cpu_make_it_an_alarm_only_where_no_requests_tell(per_s, cpu_ms, level):
    process = calling({"write": {"count": 200 * cpu_ms}}, cpu_ns=cpu_ms * MS, switches=10)
    if per_s:
        requests = served.second((per_s, {served.CODE: 5, served.QUERY: 40}))
        process.tallies[Requests.name] = requests.tallies[Requests.name]
    found = made_up.report(process, probes=["syscalls", "requests"], context={"syscalls": CONTEXT})
    assert levels(found)["syscalls.overhead"] == level


def test_the_work_inside_calls_is_in_the_account_however_dear_tracing_seems():
    found = report({"flock": {"count": 400_000, "cpu_ns": 300 * MS}}, overhead_ns=500 * MS)
    assert found.total["time_ns"]["syscalls"] == 7 * SECOND
    assert found.verdicts[0].lost_ns == found.total["syscalls"]["entry_exit_ns"] == 4 * SECOND


@pytest.mark.parametrize(("throttled_ms", "blind"), [(800, False), (0, True)])
def test_system_time_without_syscalls_is_no_data_unless_a_quota_explains_it(throttled_ms, blind):
    """A spinner under a quota makes no call, but is in the kernel each time that it is stopped."""
    usage = made_up.usage(200 * MS, 800 * MS)
    usage.counters["throttled_ns"] = throttled_ms * MS
    usage.counters.update(kernel_ticks_ns=70 * MS, user_ticks_ns=130 * MS)
    found = made_up.report(made_up.process(usage=usage), probes=["syscalls"])
    assert ("no-data" in levels(found)) == blind


def test_a_run_too_short_to_judge_is_not_cleared():
    found = report({"read": {"count": 7_000}}, cpu_ns=15 * MS)
    assert found.verdicts[0].summary.startswith("Too little to judge")


def test_shares_of_one_whole_add_up_to_no_more_than_it():
    found = report({"write": {"count": 600_000, "cpu_ns": 200 * MS}}, overhead_ns=340 * MS)
    syscalls = found.total["syscalls"]
    assert (syscalls["entry_exit_share"], syscalls["cpu_share"]) == (0.75, 0.25)


def test_the_retbleed_advice_has_a_check_and_an_undo(tmp_path):
    files = hosts.EPYC | {f"{hosts.VULNERABILITIES}/retbleed": "Mitigation: IBRS"}
    (found,) = report({"read": {"count": 200_000}}, hosts.facts_of(files, tmp_path)).verdicts
    after_the_flags = found.action.partition("retbleed=stuff")[2]
    assert f"/{hosts.VULNERABILITIES}/retbleed" in after_the_flags
    assert "To undo that, boot without" in after_the_flags
