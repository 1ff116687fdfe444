"""Stacks are whole, and weighted as the time was spent."""

import shutil
import signal
import time
from contextlib import ExitStack
from math import sqrt
from subprocess import DEVNULL

import pytest

from tests.support.cli import Trace, folded, mitrace
from tests.support.stacks import (
    CUT_SHORT,
    RUN_MS,
    faulting_stacks,
    heaviest,
    trace_in_turn,
    weight_with,
    whole_share,
)
from tests.support.workload import IS_X86, ON_ONE_CPU, Workload, on_x86, traced, workload_path

SPLIT_MS = 4000
CROWDINGS = 12
RETUNE_S = 0.75  # the sampler keeps a period for this long
LINKER = ("_dl_runtime_resolve", "ld-linux")  # with its debug file, and without


def assert_three_to_one(stacks):
    heavy, light = weight_with(stacks, "heavy_caller"), weight_with(stacks, "light_caller")
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.05)
    assert whole_share(stacks) >= 0.95


@pytest.mark.host_only  # an emulated CPU stalls for whole rounds
class TestTwoCallers:
    @pytest.mark.parametrize("where", ["alone", "workers"])
    @pytest.mark.quick("workers")
    def test_split(self, where):
        trace, _ = traced("faults", "callers", where, SPLIT_MS, format="folded")
        stacks = faulting_stacks(trace.stdout)
        assert_three_to_one(stacks)
        assert weight_with(stacks, "main") / sum(stacks.values()) >= 0.95

    def test_split_of_a_command_that_is_gone_before_the_first_interval_ends(self):
        command = [workload_path("callers"), "alone", SPLIT_MS]
        result = mitrace("faults", "-i", 600, "--format", "folded", "--", *command, stdin=DEVNULL)
        stacks = faulting_stacks(result.stdout)
        assert_three_to_one(stacks)
        assert heaviest(stacks)[-4:] == ("main", "one_round", "heavy_caller", "touch_pages")


SHAPES = {
    "workers": ("callers", "workers", RUN_MS),
    "threads": ("callers", "threads", RUN_MS),
    "signalled": ("odd_stacks", "signalled", RUN_MS),
    "vdso": ("odd_stacks", "vdso", RUN_MS),
    "late_library": ("odd_stacks", "late_library", RUN_MS),
    "too_deep": ("odd_stacks", "recursion", RUN_MS, 200),
    **({"i386": ("callers_i386", "alone", RUN_MS)} if IS_X86 else {}),
    # Last, because its large samples can crowd the ring and so thin out those that follow.
    "big_frame": ("odd_stacks", "big_frame", RUN_MS, 90),
}


@pytest.fixture(scope="module")
def stacks_of(tmp_path_factory):
    """Each shape runs under its own name."""
    folder = tmp_path_factory.mktemp("shapes")
    with ExitStack() as running:
        workloads = []
        for name, (program, *arguments) in SHAPES.items():
            shutil.copy(workload_path(program), folder / name)
            workloads.append(running.enter_context(Workload(folder / name, *arguments)))
        text = trace_in_turn(workloads)
    return lambda name: faulting_stacks(text, name)


def main_and_below(stack):
    assert CUT_SHORT not in stack
    return stack[stack.index("main") :]


@pytest.mark.parametrize("shape", ["workers", *on_x86("i386")])
def test_reaches_main(stacks_of, shape):
    main, one_round, caller, leaf = main_and_below(heaviest(stacks_of(shape)))
    assert (main, one_round, leaf) == ("main", "one_round", "touch_pages")
    assert caller in ("heavy_caller", "light_caller")


def test_a_thread_is_whole_without_main(stacks_of):
    stack = heaviest(stacks_of("threads"))
    assert stack[-3] == "one_round"
    assert not {CUT_SHORT, "main"} & set(stack)


def test_through_a_signal_handler(stacks_of):
    stack = main_and_below(heaviest(stacks_of("signalled")))
    assert (*stack[:2], *stack[-2:]) == ("main", "signalled", "handler", "touch_pages")


def test_out_of_the_vdso(stacks_of):
    stack = main_and_below(heaviest(stacks_of("vdso")))
    assert stack[:2] == ("main", "vdso")
    assert stack[-1].startswith(("__vdso_", "__kernel_", "[vdso]+", "clock_getres"))
    assert "clock_getres" in stack[2]


def test_out_of_a_library_loaded_during_the_trace(stacks_of):
    main, caller, leaf = main_and_below(heaviest(stacks_of("late_library")))
    assert (main, caller) == ("main", "late_library")
    assert "modf" in leaf


@pytest.mark.host_only  # hundreds of forks
def test_out_of_the_dynamic_linker():
    trace, _ = traced("faults", "odd_stacks", "lazy_binding", 2 * RUN_MS, format="folded")
    binding = [stack for stack in folded(trace.stdout) if "lazy_binding" in stack[:-3]]
    assert any(stack[stack.index("lazy_binding") + 1].startswith(LINKER) for stack in binding)


def test_over_a_large_frame_with_missing_pages(stacks_of):
    whole = {stack for stack in stacks_of("big_frame") if CUT_SHORT not in stack}
    assert ("main", "big_frame", "touch_pages") in set(map(main_and_below, whole))


def test_a_stack_too_deep_to_copy_is_marked(stacks_of):
    mark, *callers, leaf = heaviest(stacks_of("too_deep"))
    assert (mark, set(callers), leaf) == (CUT_SHORT, {"recursion"}, "touch_pages")


def trace_for_both(capture, *pids):
    """A trace whose JSON is its report, and whose stacks can be read from `capture`."""
    return Trace("faults", "-p", ",".join(map(str, pids)), "-o", capture)


def stacks_in(capture):
    return folded(mitrace("report", capture, "--format", "folded").stdout)


def stack_time_over_fault_time(stacks, report):
    return sum(stacks.values()) * 1000 / report["total"]["faults"]["total_ns"]


@pytest.mark.host_only  # An emulated reader falls behind, and then fewer stacks are taken.
@pytest.mark.slow
def test_thousands_of_distinct_stacks_are_all_kept(tmp_path):
    capture = tmp_path / "maze.mitrace"
    with Workload("odd_stacks", "maze", 5000) as maze, trace_for_both(capture, maze.pid) as trace:
        maze.go()
    stacks = stacks_in(capture)
    paths = {stack[stack.index("maze") + 1 : -2] for stack in stacks if "maze" in stack}
    assert sum(len(path) == 18 and set(path) <= {"left", "right"} for path in paths) > 1500
    assert stack_time_over_fault_time(stacks, trace.report) == pytest.approx(1, abs=0.1)
    assert trace.report["quality"]["lost"] == {}


@pytest.mark.lab_full
@pytest.mark.slow
def test_a_crowded_ring_keeps_the_weight_and_the_leaf(tmp_path):
    """While the ring is crowded, the period doubles after every six samples.

    So the squares of the weights add up to (8% of the time)^2 * 12 at most, however long that
    lasts. A gap between samples has a variance of 1/12, so one crowding is off by 8% by chance.
    """
    capture, faults = tmp_path / "crowded.mitrace", 0
    with ExitStack() as running:
        workloads = [
            running.enter_context(
                Workload("odd_stacks", "big_frame", RUN_MS, 90, prefix=ON_ONE_CPU)
            )
            for _ in range(CROWDINGS)
        ]
        pids = ",".join(str(it.pid) for it in workloads)
        with Trace("faults", "-p", pids, "-i", 0.1, "-o", capture) as trace:
            for workload in workloads:
                trace.process.send_signal(signal.SIGSTOP)
                faults += workload.go()["faults"]
                trace.process.send_signal(signal.SIGCONT)
                time.sleep(RETUNE_S)
    stacks = stacks_in(capture)
    assert any(stack[1:-1] == (CUT_SHORT, "touch_pages") for stack in stacks)
    assert trace.report["total"]["faults"]["count"] == pytest.approx(faults, rel=0.005)
    kept = stack_time_over_fault_time(stacks, trace.report)
    assert kept == pytest.approx(1, abs=4 * 0.08 / sqrt(CROWDINGS))


@pytest.mark.host_only  # thousands of forks
def test_samples_lost_to_a_full_ring_are_counted():
    fill = Workload("odd_stacks", "big_frame", RUN_MS, 90)
    fill_the_rest = Workload("odd_stacks", "forks", 0, 1500)
    overflow = Workload("callers", "alone", 1000)
    with fill, fill_the_rest, overflow:
        workloads = fill, fill_the_rest, overflow
        with Trace("faults", "-p", ",".join(str(each.pid) for each in workloads)) as trace:
            trace.process.send_signal(signal.SIGSTOP)
            for workload in workloads:
                workload.go()
            trace.process.send_signal(signal.SIGCONT)
    quality = trace.report["quality"]
    assert quality["lost"]["stacks"] > 0
    assert any("stack samples" in note for note in quality["notes"])
