"""Each rule on either side of its threshold. tests/live and tests/vm stage the incidents."""

import re

import pytest
from mitrace.probes.faults.tally import Faults
from mitrace.units import MS

from tests.support import made_up


def judge(processes, **arguments):
    return [(it.id, it.level) for it in made_up.report(processes, **arguments).verdicts]


def faulting(count=1000, cpu_ms=None, waiting_ms=0, threads=1, **causes_ms):
    """Unless `cpu_ms` is given, it runs whenever it is not asleep in a fault."""
    faults = made_up.faults(count, **{cause: int(ms * MS) for cause, ms in causes_ms.items()})
    cpu_ms = cpu_ms or 1000 - faults.counters["off_cpu_ns"] // MS
    return made_up.process(
        faults=faults, usage=made_up.usage(cpu_ms * MS, waiting_ms * MS, threads)
    )


@pytest.mark.parametrize(
    ("cause", "id_", "nearly_ms", "warning_ms", "critical_ms"),
    [
        ("anon", "faults.storm", 190, 210, 510),
        ("file", "faults.storm", 190, 210, 510),
        ("cow", "faults.cow", 90, 110, 410),
        ("numa", "faults.numa", 90, 110, 410),
        ("compaction", "thp.compaction", 40, 60, 260),
        ("reclaim", "faults.reclaim", 40, 60, 260),
        ("cgroup_reclaim", "faults.reclaim", 40, 60, 260),
        ("lock", "faults.lock", 40, 60, 260),
        ("io", "faults.io", 40, 60, 260),
        ("sleep", "faults.slow", 40, 60, 260),
    ],
)
def test_a_cause_is_graded_by_its_share(cause, id_, nearly_ms, warning_ms, critical_ms):
    assert judge(faulting(**{cause: 0.75 * nearly_ms})) == [("faults.ok", "ok")]
    assert judge(faulting(**{cause: nearly_ms})) == [(id_, "info")]
    assert judge(faulting(**{cause: warning_ms})) == [(id_, "warning")]
    assert judge(faulting(**{cause: critical_ms})) == [(id_, "critical")]


def test_every_finding_says_what_to_try_at_what_price_and_how_to_confirm():
    sick = faulting(
        anon=210, cow=110, numa=110, reclaim=60, lock=60, io=60, sleep=60, compaction=60
    )

    verdicts = made_up.report(sick).verdicts

    assert len(verdicts) == 8
    assert all(it.remedies[0].price and it.remedies[-1].purpose == "confirm" for it in verdicts)
    assert [it.lost_ns for it in verdicts] == sorted((it.lost_ns for it in verdicts), reverse=True)


def test_one_long_stall_is_a_finding_however_small_its_share():
    capture = made_up.capture(faulting(anon=1), seconds=100)
    capture.intervals[50] = made_up.interval(50, faulting(count=1, io=150))

    (verdict,) = made_up.analyse(capture).verdicts

    assert (verdict.id, verdict.level) == ("faults.io", "warning")
    assert "150 ms" in verdict.summary


def test_a_large_share_of_next_to_nothing_is_no_finding():
    assert judge(faulting(cpu_ms=4, anon=3)) == [("faults.ok", "ok")]


def test_huge_pages_alone_never_warn():
    assert judge(faulting(huge_page=900)) == [("faults.storm", "info")]


def test_huge_pages_are_not_praised_while_they_stall():
    assert judge(faulting(huge_page=550, compaction=400)) == [("thp.compaction", "critical")]


def test_one_stalled_thread_is_not_hidden_by_a_hundred_idle_ones():
    assert judge(faulting(threads=100, io=300)) == [("faults.io", "critical")]


def test_one_sick_worker_is_not_hidden_by_its_siblings():
    workers = {pid: faulting(anon=1) for pid in range(1, 20)} | {20: faulting(anon=600)}

    (verdict,) = made_up.report(workers).verdicts

    assert (verdict.id, verdict.pids) == ("faults.storm", [20])
    assert verdict.summary.startswith("app (20) spends 60% of its CPU time")


def test_a_verdict_on_one_worker_says_what_the_others_lose():
    workers = {pid: faulting(anon=300) for pid in range(1, 5)} | {5: faulting(anon=600)}

    (verdict,) = made_up.report(workers).verdicts

    assert (verdict.level, verdict.pids, verdict.lost_ns) == ("critical", [5], 6000 * MS)
    assert "Others of that name lose 12.0 s more" in verdict.summary


def test_with_cpu_to_spare_a_storm_is_no_alarm_but_has_its_cure():
    trimming = faulting(cpu_ms=300, anon=250)
    trimming.tallies["usage"].counters["switches"] = 300

    (verdict,) = made_up.report(trimming).verdicts

    assert (verdict.id, verdict.level) == ("faults.storm", "info")
    assert "MALLOC_TRIM_THRESHOLD_" in verdict.remedies[0].command


@pytest.mark.parametrize(("kernel_ms", "blind"), [(5, False), (400, True)])
def test_faults_that_fire_no_event_are_no_data_only_if_they_could_hide_much(kernel_ms, blind):
    """As with MAP_POPULATE, which the kernel counts as a fault for each page."""
    populating = made_up.process(
        faults=made_up.faults(10, anon=MS), usage=made_up.usage(faults=500)
    )
    ticks = {"kernel_ticks_ns": kernel_ms * MS, "user_ticks_ns": (1000 - kernel_ms) * MS}
    populating.tallies["usage"].counters.update(ticks)

    assert judge(populating) == [("no-data", "warning") if blind else ("faults.ok", "ok")]


def test_starvation_is_not_blamed_on_memory():
    starved = faulting(count=2, cpu_ms=200, waiting_ms=800, anon=10, preempted=400)

    assert judge(starved) == [("cpu.waiting", "critical"), ("faults.ok", "ok")]
    assert judge(faulting(cpu_ms=800, waiting_ms=200, anon=10)) == [("faults.ok", "ok")]


def test_a_count_far_below_the_kernels_is_no_data():
    def seeing(count):
        return made_up.process(
            faults=made_up.faults(count, anon=MS), usage=made_up.usage(faults=1000)
        )

    assert judge(seeing(10)) == [("no-data", "warning")]
    assert judge(seeing(990)) == [("faults.ok", "ok")]
    assert judge({}) == [("no-data", "warning")]


@pytest.mark.parametrize(
    ("version", "files"), [(1, ["memory.limit_in_bytes"]), (2, ["memory.high", "memory.max"])]
)
def test_advice_names_the_files_of_this_hosts_cgroups(version, files):
    context = {"faults": {"cgroup_version": version}}
    (found,) = made_up.report(faulting(cgroup_reclaim=300), context=context).verdicts
    assert re.findall(r"memory\.\w+", found.action) == files


def test_reading_a_cold_file_is_one_verdict():
    process = faulting(cpu_ms=300, io=700, file=200)
    process.tallies["faults"].counters.update({"major": 1000, "kind.file": 1000})
    assert judge(process) == [("faults.io", "critical")]


def test_compaction_for_a_files_large_folios_is_not_put_down_to_thp():
    process = faulting(compaction=300)
    process.tallies["faults"].counters["compaction_for_files_ns"] = 300 * MS
    found = made_up.report(process).verdicts[0]
    assert "large folios" in found.summary
    assert "echo defer" not in found.action


def test_confirming_traces_the_whole_pool_again():
    pool = {pid: faulting(anon=600) for pid in (100, 101)}
    assert "`mitrace faults --comm app -o FILE`" in made_up.report(pool).verdicts[0].action


@pytest.mark.parametrize("is_late", [False, True])
def test_a_fork_that_was_seen_late_is_said_to_be_a_lower_bound(is_late):
    process = faulting(anon=1)
    process.view(Faults).fork_ns = 200 * MS
    process.view(Faults).forks.add(200 * MS)
    first = made_up.report(process, context={"faults": {"sees_forks_late": is_late}}).verdicts[0]
    assert first.id == "faults.fork"
    assert ("more and longer" in first.summary) == is_late


@pytest.mark.parametrize(("memory", "needs_a_fork"), [("anonymous", True), ("/srv/index", False)])
def test_copying_is_put_down_to_a_fork_only_where_it_needs_one(memory, needs_a_fork):
    process = faulting(cow=500)
    process.view(Faults).memory[memory].cost_ns = 500 * MS
    first = made_up.report(process).verdicts[0]
    assert first.id == "faults.cow"
    assert ("after a fork" in first.summary) == needs_a_fork
    assert first.remedies[0].text.startswith("Fork less often") == needs_a_fork
