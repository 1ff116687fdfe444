"""Threads and processes that live briefly or become something else, against the kernel's counts."""

import shutil

import pytest

from tests.support.cgroup import Cgroup
from tests.support.cli import Trace, verdict, verdicts
from tests.support.schema import validate
from tests.support.waiting import wait_until_asleep
from tests.support.workload import Workload, traced, workload_path

pytestmark = pytest.mark.host_only
CHECKSUM = "cksum /bin/sh >/dev/null"


def assert_rows_add_up(report):
    total, rows = report["total"], [*report["processes"], report["others"]]
    assert sum(it["cpu_ns"] for it in rows) == total["cpu_ns"]
    for part in ("thread_ns", "working_ns"):
        in_pools_ns = sum(it[part] for it in total["account"]["pools"])
        assert in_pools_ns == pytest.approx(total["account"][part], rel=0.02)


@pytest.mark.parametrize("how", ["thread", "fork", "system"])
@pytest.mark.quick("fork", "thread")
def test_the_cpu_time_of_short_lives_is_the_kernels(how):
    with (
        Cgroup("cpuacct") as cgroup,
        Workload("short_lives", how, 150, CHECKSUM, prefix=cgroup.prefix) as workload,
    ):
        wait_until_asleep(workload.pid)
        before_ns = cgroup.cpu_ns()
        with Trace("triage", "-p", workload.pid) as trace:
            workload.go()
            wait_until_asleep(workload.pid)
        used_ns = cgroup.cpu_ns() - before_ns
    total = trace.report["total"]
    assert total["cpu_ns"] == pytest.approx(used_ns, rel=0.02)
    assert total["account"]["parts_ns"]["lock"] < 0.1 * total["account"]["thread_ns"]
    assert "waits.lock" not in verdicts(trace.report, "warning")
    calls = total["syscalls"]
    assert sum(it["count"] for it in calls["by_name"].values()) == pytest.approx(
        calls["count"], rel=0.02
    )


def test_a_loop_of_short_programs_is_named_with_its_code():
    trace, truth = traced("waits", "short_lives", "system", 200, CHECKSUM)
    validate(trace.report)
    (program,) = trace.report["total"]["waits"]["short_programs"]
    assert program["name"] == "cksum"
    assert program["count"] == pytest.approx(200, rel=0.05)
    found = verdict(trace.report, "waits.programs")
    assert truth["pid"] in found["pids"]
    assert f"short_lives starts {program['count']} short programs" in found["summary"]
    assert (found["cause"]["object"], found["cause"]["function"]) == ("cksum", "run_job")
    assert_rows_add_up(trace.report)


def test_a_few_long_programs_are_no_such_loop():
    trace, _ = traced("waits", "short_lives", "system", 3, "sleep 0.4")
    assert trace.report["total"]["waits"]["short_programs"] == []
    assert "waits.programs" not in verdicts(trace.report)


def test_time_stays_with_the_program_that_spent_it(tmp_path):
    successor = shutil.copy(workload_path("short_lives"), tmp_path / "successor")
    with (
        Workload("short_lives", "exec", successor) as workload,
        Trace("waits", "-p", workload.pid) as trace,
    ):
        worked_ns = workload.go()["cpu_ns"]
        workload.result()
    programs = {it["comm"]: it for it in trace.report["processes"]}
    assert programs["short_lives"]["cpu_ns"] == pytest.approx(worked_ns, rel=0.05)
    assert programs["successor"]["cpu_ns"] < 0.1 * worked_ns
    assert programs["successor"]["account"]["parts_ns"]["timer"] > 0.19e9
    assert {it["pid"] for it in programs.values()} == {workload.pid}
    assert_rows_add_up(trace.report)


def test_time_stays_with_the_name_under_which_it_was_spent():
    with Workload("short_lives", "rename") as workload, Trace("waits", "-p", workload.pid) as trace:
        worked_ns = workload.go()["cpu_ns"]
        workload.result()
    pools = {it["name"]: it["parts_ns"] for it in trace.report["total"]["account"]["pools"]}
    running_ns = {name: it.get("user", 0) + it.get("kernel", 0) for name, it in pools.items()}
    assert running_ns["early"] == pytest.approx(worked_ns, rel=0.05)
    assert running_ns["late"] < 0.02 * worked_ns
    assert pools["late"]["timer"] > 0.19e9
    assert_rows_add_up(trace.report)
