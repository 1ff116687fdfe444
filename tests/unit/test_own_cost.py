"""What mitrace's own process and its standing programs take out of the budget."""

import pytest
from mitrace.analysis.analyse import analyse
from mitrace.model.capture import Usage
from mitrace.render import render
from mitrace.render.panels.common import footer
from mitrace.trace.budget.shares import Shares
from mitrace.units import MS, SECOND

from tests.support import made_up


def busy(taken_ms=0, standing_overhead_ms=0, fault_overhead_ms=0, cpu_ns=SECOND):
    faults = made_up.faults(anon=MS)
    faults.counters["overhead_ns"] = fault_overhead_ms * MS
    process = made_up.process(faults=faults, usage=made_up.usage(cpu_ns))
    process.view(Usage).cpu_taken_by_tracer_ns = taken_ms * MS
    process.view(Usage).standing_overhead_ns = standing_overhead_ms * MS
    return process


def after(*processes, pausable=("faults",)):
    cost = Shares(0.02)
    for second, process in enumerate(processes):
        cost.charge(made_up.interval(second, process), pausable)
    return cost.left_for_probes, cost.halvings_of_stacks


def test_the_probes_get_what_the_process_and_the_standing_programs_leave():
    second = busy(taken_ms=5, standing_overhead_ms=3, fault_overhead_ms=4)
    assert after(second, second) == (pytest.approx(0.012), 0)
    assert after(second, second, pausable=()) == (pytest.approx(0.008), 0)


def test_work_that_is_done_once_takes_nothing_from_later_intervals():
    assert after(busy(), busy(taken_ms=200)) == (0.02, 0)


def test_a_host_short_of_cpu_gets_fewer_stacks_until_it_recovers():
    short = [busy(taken_ms=100)] * 5
    assert after(*short) == (0.005, 2)
    assert after(*short, busy(), busy()) == (0.02, 0)


def test_cheap_probes_get_what_they_need_and_dear_ones_split_the_rest():
    first, cheap, last = Shares(0.02).divide([0.5, 0.002, 0.1])
    assert cheap > 0.002
    assert [first, last] == pytest.approx([0.009, 0.009])


def test_intervals_grow_until_top_itself_is_within_the_budget_and_shrink_again():
    shares = Shares(0.02)
    costs_ms = [500, 5, 5, 50, 50, 50, 5, 5]

    assert [shares.interval_ns(ms * MS) // SECOND for ms in costs_ms] == [1, 1, 1, 1, 5, 5, 5, 1]


def notes_on_the_budget(process, budget=0.02):
    capture = made_up.capture(process)
    capture.header.options["budget"] = budget
    return [note for note in analyse(capture).quality["notes"] if "over its budget" in note]


@pytest.mark.parametrize(
    ("process", "cause"),
    [
        (busy(taken_ms=50, fault_overhead_ms=10), "compete with it for a CPU"),
        (busy(standing_overhead_ms=50, fault_overhead_ms=10), "could not be paused"),
    ],
)
def test_a_report_says_that_the_budget_was_exceeded_and_why(process, cause):
    (note,) = notes_on_the_budget(process)
    assert "budget of 2%" in note
    assert "about 6.0%" in note
    assert cause in note
    assert not notes_on_the_budget(process, budget=None)


@pytest.mark.parametrize(
    "process",
    [
        busy(taken_ms=5, fault_overhead_ms=15),
        busy(taken_ms=1, cpu_ns=5 * MS),
        busy(standing_overhead_ms=40, cpu_ns=110 * MS),
    ],
)
def test_no_such_note_within_the_budget_or_for_a_target_that_hardly_runs(process):
    assert not notes_on_the_budget(process)


def test_a_target_that_runs_little_because_it_has_to_queue_is_not_taken_for_idle():
    starved = busy(taken_ms=100, cpu_ns=450 * MS)
    starved.view(Usage).waiting_ns = 550 * MS
    (note,) = notes_on_the_budget(starved)
    assert "about 22%" in note
    assert footer(made_up.report(starved)).endswith("cost about 22%")


def test_the_note_the_json_and_the_last_line_give_one_cost():
    capture = made_up.capture(busy(taken_ms=28, standing_overhead_ms=1, fault_overhead_ms=1))
    capture.header.options["budget"] = 0.02
    report = analyse(capture)

    assert report.quality["overhead_share"] == pytest.approx(0.03)
    assert "cost the target about 3.0%" in report.quality["notes"][0]
    assert render(report, "text").endswith("cost about 3.0%\n")


def test_a_target_that_is_mostly_idle_is_told_its_cost_in_terms_that_it_feels():
    capture = made_up.capture(busy(standing_overhead_ms=4, cpu_ns=20 * MS))
    capture.header.options["budget"] = 0.02
    report = analyse(capture)
    assert (report.quality["overhead_share"], report.quality["notes"]) == (0.2, [])
    assert footer(report).endswith("cost 0.4% of a CPU")
    report.total["requests"] = {"count": 20_000}
    assert footer(report).endswith("cost 2.00 µs a request")
