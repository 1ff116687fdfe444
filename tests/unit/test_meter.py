"""Making up for the time that a probe was paused."""

from types import SimpleNamespace

from mitrace.model.capture import Usage
from mitrace.probes.faults.tally import Faults
from mitrace.trace.budget import Gap
from mitrace.trace.meter import Meter
from mitrace.trace.readings import Readings
from mitrace.trace.tracer import EventCost
from mitrace.units import MS

from tests.support import made_up


def metered(windows, stall=None):
    """Each second the kernel counts 1,000 faults, and the probe is paused for 0.9 of it."""

    def collect_long(_, long_events):
        if stall:
            long_events.merge(made_up.interval(0, made_up.process(faults=stall)))

    probe = SimpleNamespace(
        cost=EventCost(0, 0),
        missed=lambda process: process.view(Usage).faults - process.view(Faults).count,
        measure=lambda tally: Faults(tally).count,
        collect_long=collect_long,
        clock_counters=(),
    )
    governor = SimpleNamespace(
        take_gap=lambda: Gap(900 * MS, 0), observe=lambda *_: None, failed=False
    )
    meter = Meter("faults", probe, governor)
    for second, seen in enumerate(windows):
        process = made_up.process(usage=made_up.usage(faults=1000), **seen)
        meter.end_interval()
        meter.complete(Readings(), made_up.interval(second, process))
        yield process.view(Faults)


def test_faults_are_not_lost_with_a_window_in_which_the_target_did_not_run():
    windows = [{"faults": made_up.faults(100, anon=MS)}, {}]
    assert [faults.count for faults in metered(windows)] == [1000, 1000]


def test_a_long_stall_is_never_scaled_up():
    stall = made_up.faults(1, sleep=300 * MS)
    (faults,) = metered([{"faults": made_up.faults(111, anon=MS)}], stall)
    assert (faults.count, faults.cause_ns["anon"]) == (1000, 9 * MS)
    assert faults.cause_ns["sleep"] == 300 * MS
