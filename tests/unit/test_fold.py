"""Whatever is bounded keeps its sum."""

from copy import deepcopy

from mitrace.analysis import fold
from mitrace.analysis.analyse import analyse
from mitrace.model.capture import Capture, Ending, Usage
from mitrace.model.stacks import OTHER_STACKS, Frame
from mitrace.units import MS, SECOND

from tests.support import made_up


def report_of(intervals):
    return analyse(Capture(made_up.header(), intervals, Ending("duration")))


def test_many_short_workers_keep_their_totals_and_their_verdict():
    def worker():
        return made_up.process(
            "worker", usage=made_up.usage(MS), faults=made_up.faults(10, anon=MS // 2)
        )

    report = report_of(
        made_up.interval(second, {1 + second * 500 + n: worker() for n in range(500)})
        for second in range(6)
    )

    assert report.process_count == 3000
    assert report.total["faults"]["count"] == 30_000
    assert report.others["faults"]["count"] == 29_000
    assert [(it.id, it.lost_ns) for it in report.verdicts] == [("faults.storm", 1500 * MS)]


def test_light_processes_that_are_summed_keep_their_pools_and_drop_their_threads(monkeypatch):
    monkeypatch.setattr(fold, "MAX_PROCESSES", 2)

    def worker(pid):
        process = made_up.process("worker", usage=made_up.usage(pid * MS))
        usage = process.view(Usage)
        usage.cost_ns = usage.by_pool["io"].cpu_ns = usage.by_thread[str(pid)].cpu_ns = pid * MS
        return process

    folded = fold.Fold()
    folded.add(made_up.interval(0, {pid: worker(pid) for pid in range(1, 11)}))

    kept = {key.pid: it.view(Usage) for key, it in folded.total.processes.items()}
    assert {pid: [tid for tid, _ in it.by_thread.items()] for pid, it in kept.items()} == {
        10: ["10"],
        9: ["9"],
        0: [],
    }
    assert kept[0].cpu_ns == kept[0].by_pool["io"].cpu_ns == sum(range(9)) * MS


def test_workers_with_time_to_spare_are_not_short_of_cpu_once_they_are_summed(monkeypatch):
    monkeypatch.setattr(fold, "MAX_PROCESSES", 5)

    def worker(pid):
        faults = made_up.faults(anon=16 * MS)
        process = made_up.process("worker", usage=made_up.usage(40 * MS), faults=faults)
        usage = process.view(Usage)
        usage.switches = 100
        usage.by_thread[str(pid)].cpu_ns, usage.by_thread[str(pid)].wall_ns = 40 * MS, SECOND
        return process

    report = made_up.report({pid: worker(pid) for pid in range(1, 31)})
    assert [(it.id, it.level) for it in report.verdicts] == [("faults.storm", "info")]


def test_100000_distinct_stacks_keep_their_weight_and_the_merge_is_reported():
    def second(number):
        faults = made_up.faults(anon=SECOND)
        faults.stacks.update(
            {made_up.stack(f"f{number}", f"g{n}", "[new memory]"): 1 + n for n in range(10_000)}
        )
        return made_up.interval(number, made_up.process(faults=faults))

    report = report_of(map(second, range(10)))

    stacks = report.stacks["faults"]
    assert len(stacks) <= 2 * fold.MAX_STACKS
    assert sum(stacks.values()) == 10 * (SECOND + sum(range(10_001)))
    assert (
        stacks[(Frame("app", "label"), *made_up.stack("main", "work", "[new memory]"))]
        == 10 * SECOND
    )
    assert len(stacks) - 2 + report.quality["lost"]["merged_stacks"] == 100_000
    assert OTHER_STACKS.name in " ".join(report.quality["notes"])


def test_a_fold_that_borrows_has_the_same_sum_and_leaves_its_intervals_alone(monkeypatch):
    for bound in ("MAX_PROCESSES", "MAX_GROUPS", "MAX_ROWS", "MAX_STACKS"):
        monkeypatch.setattr(fold, bound, 2)

    def process(number):
        faults = made_up.faults(frames=(f"f{number}",), anon=MS + number)
        for thread in range(number % 7):
            faults.tables["threads"][str(thread)].counters["count"] = thread
        return made_up.process(f"job{number % 5}", faults=faults)

    intervals = [
        made_up.interval(second, {pid: process(pid) for pid in (1, 2 + second, 3 + second)})
        for second in range(20)
    ]
    before, copying, borrowing = deepcopy(intervals), fold.Fold(), fold.Fold(borrows=True)
    for interval in intervals:
        copying.add(interval)
        borrowing.add(interval)

    assert borrowing.total == copying.total
    assert intervals == before


def test_a_long_timeline_takes_longer_steps():
    report = made_up.report(made_up.process(faults=made_up.faults(anon=MS)), seconds=1000)

    assert fold.MAX_MOMENTS / 2 <= len(report.moments) <= fold.MAX_MOMENTS
    assert sum(moment["duration_ns"] for moment in report.moments) == 1000 * SECOND
    assert sum(moment["faults"]["lost_ns"] for moment in report.moments) == 1000 * MS


def test_what_is_unavailable_is_null_with_its_note():
    gap = {"faults.causes_ns.compaction": "This kernel cannot compact."}

    report = made_up.report(made_up.process(faults=made_up.faults(anon=MS)), unavailable=gap)

    assert report.processes[0]["faults"]["causes_ns"]["compaction"] is None
    assert report.total["faults"]["causes_ns"]["io"] == 0
    assert report.quality["notes"] == ["This kernel cannot compact."]
