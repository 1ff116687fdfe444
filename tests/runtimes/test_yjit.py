"""Ruby's frames in code that YJIT has compiled."""

import os
import signal

import pytest
from mitrace.model.stacks import CUT_SHORT

from tests.runtimes.launch import PROGRAMS, in_language, start, trace_for, weight_of
from tests.runtimes.split import PROBES, check_split

pytestmark = pytest.mark.host_only
OTHERS = [pytest.param(f"ruby-{it}", marks=pytest.mark.slow) for it in ("3.3", "3.4", "4.0")]
LINES = (PROGRAMS / "leaves.rb").read_text().splitlines()


def is_in(method, stack):
    *_, serve, total, leaf = [None] * 3 + in_language(stack)
    names = [it and it.name.rpartition("#")[2] for it in (serve, total, leaf)]
    first_line = 1 + LINES.index(f"  def {method}(count)")
    return names == ["serve", "total", method] and first_line <= leaf.line <= first_line + 3


@pytest.mark.parametrize("build", ["ruby", *OTHERS])
@pytest.mark.slow
def test_methods_that_call_nothing(build, tmp_path):
    with start(build, "leaves", options=["--yjit"]) as workload:
        stacks, _ = trace_for(3, "cpu", workload.pid, tmp_path)
        os.kill(workload.pid, signal.SIGUSR1)
        by_its_clock = workload.result()

    heavy_ns, light_ns = (
        weight_of(stacks, lambda it, name=name: is_in(name, it) and CUT_SHORT not in it)
        for name in ("heavy", "light")
    )
    found, heavy = (heavy_ns + light_ns) / sum(stacks.values()), heavy_ns / (heavy_ns + light_ns)
    print(f"heavy {heavy:.1%}, by its clock {by_its_clock:.1%}, whole and in either {found:.1%}")
    assert found > 0.97
    assert max(stacks, key=stacks.get)[-2].kind == "ruby", "the time is the method's own"
    assert heavy == pytest.approx(by_its_clock, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("build", ["ruby", "ruby-3.4"])
def test_the_split_is_found_with_rubys_own_names_and_lines(build, probe, tmp_path):
    check_split(build, probe, tmp_path, options=["--yjit", "--yjit-call-threshold=2"])
