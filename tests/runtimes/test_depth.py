"""Under a budget, an interpreter's deep stacks are sampled less often, and weigh more."""

import pytest

from tests.runtimes.launch import in_language, stacks_in, start, weight_of
from tests.support.cli import Trace

pytestmark = pytest.mark.host_only


def profile(budget, folder):
    """Of PHP, thirty calls deep."""
    capture = folder / f"{budget}.mitrace"
    with (
        start("php", "gaps", 3000) as deep,
        Trace("cpu", "-p", deep.pid, "--budget", budget, "-o", capture) as trace,
    ):
        deep.go()
    total = trace.report["total"]
    whole_ns = weight_of(stacks_in(capture, "cpu"), lambda it: len(in_language(it)) > 30)
    assert whole_ns == pytest.approx(total["cpu_ns"], rel=0.15)
    return total["cpu"]["samples"]


@pytest.mark.slow
def test_deep_stacks_are_fewer_under_a_budget_and_still_stand_for_all_the_time(tmp_path):
    assert profile("2%", tmp_path) < 0.55 * profile("off", tmp_path)
