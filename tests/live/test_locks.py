"""Locks that look to the kernel like a wait for work, and what their holders do."""

import json
import time

import pytest

from tests.support.cli import mitrace, verdict, verdicts
from tests.support.schema import validate
from tests.support.workload import Workload, traced

pytestmark = pytest.mark.host_only
KINDS = ["rwlock", "robust"]


@pytest.mark.parametrize(
    ("kind", "how", "holder", "doing"),
    [
        ("rwlock", "sleeping", "load_keys", "asleep on a timer"),
        ("rwlock", "running", "reload", "running"),
        ("robust", "sleeping", "load_keys", "asleep on a timer"),
    ],
)
@pytest.mark.quick("robust-sleeping-load_keys-asleep on a timer")
def test_a_contended_lock_is_named_with_what_its_holder_does(kind, how, holder, doing):
    trace, truth = traced("waits", "locks", kind, how)
    validate(trace.report)
    first = trace.report["verdicts"][0]
    assert (first["id"], first["cause"]["function"]) == ("waits.lock", "reload")
    assert f"held in {holder}, while {doing}" in first["summary"]
    assert holder in first["holder"]
    parts_ns = trace.report["total"]["account"]["parts_ns"]
    # By its own clock, a thread also waits until it has a CPU again.
    assert 0.9 * (truth["waited_ns"] - parts_ns["runqueue"]) < parts_ns["lock"]
    assert parts_ns["lock"] < 1.1 * truth["waited_ns"]


def test_locks_that_nobody_else_wants_raise_no_alarm():
    trace, _ = traced("waits", "locks", "rwlock", "apart")
    assert "waits.lock" not in verdicts(trace.report)


def stuck(kind, how):
    with Workload("locks", kind, how) as workload:
        workload.start()
        time.sleep(0.2)
        return json.loads(mitrace("waits", "-p", workload.pid, "-d", 1.5, "--json").stdout)


@pytest.mark.parametrize("kind", KINDS)
def test_a_deadlock_is_shown_as_its_cycle(kind):
    found = verdict(stuck(kind, "deadlock"), "waits.stuck")
    assert (found["level"], found["cause"]["function"]) == ("critical", "transfer")
    assert "is deadlocked" in found["summary"]


def test_a_writer_that_never_gets_its_turn_is_stuck_and_not_deadlocked():
    found = verdict(stuck("rwlock", "starved"), "waits.stuck")
    assert found["cause"]["function"] == "reload"
    assert "deadlocked" not in found["summary"]
