"""What a report makes of goroutines' waits, against the program's own clock and block profile."""

import time

import pytest

from tests.runtimes import go
from tests.support.cli import Trace, folded, mitrace, verdict, verdicts
from tests.support.schema import validate
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return go.build(tmp_path_factory.mktemp("go"))


def waits_of(program, scene, seconds, *options):
    with (
        Workload(program, scene, in_our_session=True) as workload,
        Trace("waits", "-p", workload.pid, *options) as trace,
    ):
        before = workload.go()
        time.sleep(seconds)
        after = workload.go()
    validate(trace.report)
    return trace.report, go.Watched(None, before, after)


def test_locks_and_pools_have_their_time_their_code_and_their_verdicts(program, tmp_path):
    capture = tmp_path / "every.mitrace"
    report, truth = waits_of(program, "every", 7, "-o", capture)
    stacks = folded(mitrace("report", capture, "--format", "folded").stdout)

    for function, cause in {"main.forMutex": "lock", "main.forPool": "pool"}.items():
        times_us = [us for it, us in stacks.items() if function in it and cause in it[-1]]
        goroutines = 1000 * sum(times_us) / report["duration_ns"]
        assert goroutines == pytest.approx(truth.own("waited_ns", function), rel=0.1)
        assert goroutines == pytest.approx(truth.own("blocked_ns", function), rel=0.1)
    assert verdict(report, "waits.pool")["cause"]["function"] == "main.forPool"
    assert {"waits.lock", "waits.pool"} <= set(verdicts(report, "warning"))


def test_a_leak_is_reported_with_where_they_are_stuck(program):
    report, truth = waits_of(program, "leak", 4.2)
    found = verdict(report, "waits.goroutine-leak")
    assert (found["level"], found["cause"]["function"]) == ("warning", "main.leaked")
    alive = report["total"]["waits"]["goroutines"]["alive"]
    assert alive == pytest.approx(truth.after["goroutines"], rel=0.1)
    assert verdicts(report, "warning") == [found["id"]]


@pytest.mark.slow
def test_a_hundred_thousand_that_wait_for_work_raise_no_alarm(program):
    report, _ = waits_of(program, "crowd", 4.2)
    assert report["total"]["waits"]["goroutines"]["alive"] == pytest.approx(100_050, rel=0.01)
    assert verdicts(report, "warning") == []
