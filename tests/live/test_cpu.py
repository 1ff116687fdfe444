"""`mitrace cpu`, against the workload's own clock and the scheduler's counters."""

import json
from pathlib import Path

import pytest

from tests.support.cgroup import Cgroup
from tests.support.cli import Trace, cure_and_undo, folded, mitrace, verdict, verdicts
from tests.support.schema import validate
from tests.support.waiting import wait_until_asleep
from tests.support.workload import ON_ONE_CPU, Workload, traced

host_only = pytest.mark.host_only


def test_stacks_run_from_main_into_the_kernel():
    stacks = folded(traced("cpu", "reads", 20_000, 65536, format="folded")[0].stdout)
    in_kernel = [it for it in stacks if any(frame.endswith("vfs_read_[k]") for frame in it)]
    assert in_kernel
    for stack in in_kernel:
        assert stack.index("main") < stack.index("vfs_read_[k]")


@host_only
def test_a_known_split_is_found_within_three_points():
    trace, truth = traced("cpu", "profile", "split", 9000)
    validate(trace.report)
    found = {it["function"]: it["total_ns"] for it in trace.report["total"]["cpu"]["top"]}
    share = truth["heavy_ns"] / (truth["heavy_ns"] + truth["light_ns"])
    assert found["heavy"] / (found["heavy"] + found["light"]) == pytest.approx(share, abs=0.03)
    assert found["heavy"] == pytest.approx(truth["heavy_ns"], rel=0.05)
    assert "chiefly in heavy" in verdict(trace.report, "cpu.hot")["summary"]


def scheduled_ns(pid):
    wait_until_asleep(pid)
    return [int(word) for word in Path(f"/proc/{pid}/schedstat").read_text().split()[:2]]


@host_only
def test_running_and_queueing_are_the_schedulers_and_the_neighbour_is_named():
    with (
        Workload("profile", "split", 700, prefix=ON_ONE_CPU) as victim,
        Workload("busy", 5000, prefix=ON_ONE_CPU) as rival,
    ):
        before = scheduled_ns(victim.pid)
        with Trace("cpu", "-p", victim.pid) as trace:
            rival.start()
            victim.go()
            after = scheduled_ns(victim.pid)
    ran_ns, waited_ns = (now - then for then, now in zip(before, after))
    parts_ns = trace.report["total"]["account"]["parts_ns"]
    running_ns = parts_ns["user"] + parts_ns["kernel"] + parts_ns["tracer"]
    assert running_ns == pytest.approx(ran_ns, rel=0.02)
    assert parts_ns["runqueue"] == pytest.approx(waited_ns, rel=0.02)
    assert (parts_ns["cpu_throttled"], parts_ns["lock"]) == (0, None)
    assert f"behind busy ({rival.pid})" in verdict(trace.report, "cpu.waiting")["summary"]


@host_only
@pytest.mark.slow
def test_the_advice_on_a_neighbour_works():
    def trace():
        return json.loads(
            mitrace("cpu", "-p", victim.pid, "--no-children", "-d", 1, "--json").stdout
        )

    # One session, since the kernel shares a CPU among sessions before it looks at priorities.
    both = ["sh", "-c", 'sha256sum /dev/zero & exec "$@"', "sh"]
    with Workload("busy", 10**6, prefix=[*ON_ONE_CPU, *both]) as victim:
        victim.start()
        cure, undo = cure_and_undo(verdict(trace(), "cpu.waiting"))
        cure()
        assert "cpu.waiting" not in verdicts(trace())
        undo()
        assert "cpu.waiting" in verdicts(trace())


@pytest.mark.lab_full
def test_a_quota_is_told_from_a_neighbour_and_its_advice_works():
    def trace():
        return json.loads(mitrace("cpu", "-p", busy.pid, "-d", 2, "--json").stdout)

    with Cgroup("cpu") as cgroup, Workload("busy", 10**6, prefix=cgroup.prefix) as busy:
        busy.start()
        with cgroup.cpu_quota(20_000):
            sick = trace()
            cure, undo = cure_and_undo(verdict(sick, "cpu.throttled"))
            cure()
            cured = trace()
            undo()
            again = trace()

    assert verdicts(sick, "warning") == ["cpu.throttled", "cpu.waiting"]
    throttled_ns = sick["total"]["account"]["parts_ns"]["cpu_throttled"]
    assert throttled_ns == pytest.approx(0.8 * sick["duration_ns"], rel=0.2)
    assert "cpu.throttled" not in verdicts(cured)
    assert verdicts(again)[0] == "cpu.throttled"


@host_only
def test_time_in_seccomp_filters_is_entry_cost_and_is_named():
    free, filtered = (traced("cpu", "profile", "seccomp", 1800, n) for n in (0, 8))
    true_share = 1 - filtered[1]["calls"] / free[1]["calls"]
    total = filtered[0].report["total"]
    share = total["account"]["parts_ns"]["entry_exit"] / total["cpu_ns"]
    assert share == pytest.approx(true_share, abs=0.1)
    assert "seccomp" in verdict(filtered[0].report, "syscalls.overhead")["summary"]
    assert verdicts(free[0].report, "warning") == []
