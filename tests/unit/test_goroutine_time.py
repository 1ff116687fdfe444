"""Samples of goroutines stand for the whole trace, though none falls on its start or end."""

from types import SimpleNamespace

import pytest
from mitrace.model.stacks import Frame
from mitrace.probes.waits import goroutines
from mitrace.probes.waits.tally import Waits
from mitrace.trace.clues import Clues
from mitrace.trace.goroutines import Drain, Process, Sample
from mitrace.units import MS, SECOND

from tests.support import made_up

PID, WAITING = 100, 15
STACK = (Frame("main.price", "go", "/app/price.go", 7), Frame("sync.(*Mutex).Lock", "go"))


def drain(sampled_ms):
    if not sampled_ms:
        return Drain([], [], {}, {}, 0)
    sample = Sample(PID, STACK, "waiting", "sync.Mutex.Lock", False, WAITING * sampled_ms * MS)
    return Drain([sample], [], {PID: Process(WAITING, 1, sampled_ms * MS, 0)}, {}, 0)


@pytest.mark.parametrize(
    ("sampled_ms", "seconds"),
    [
        ([700, 1050, 900], [1, 1, 1]),
        ([900, 0, 1900], [1, 0, 2]),
        ([50], [0.1]),  # too few to stand for a second
    ],
)
def test_each_waits_for_as_long_as_the_intervals_last(monkeypatch, sampled_ms, seconds):
    sampler = SimpleNamespace(watch=lambda _: None, drain=map(drain, sampled_ms).__next__)
    monkeypatch.setattr(goroutines, "GoroutineSampler", lambda: sampler)
    probe, each_s = goroutines.Goroutines(Clues()), []
    probe.begin([PID])
    for second in range(len(sampled_ms)):
        process = made_up.process(usage=made_up.usage())
        interval = made_up.interval(second, {PID: process})
        probe.end_interval()
        probe.look_at(interval)
        probe.add(interval)
        each_s.append(sum(process.view(Waits).stacks.values()) / WAITING / SECOND)
    assert each_s == pytest.approx(seconds)
