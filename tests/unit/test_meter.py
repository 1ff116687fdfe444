"""Making up for the time that a probe was paused."""

from types import SimpleNamespace

from mitrace.trace.budget import Gap
from mitrace.trace.meter import Meter
from mitrace.trace.tracer import EventCost
from mitrace.units import MS

from tests.support import made_up


def test_faults_are_not_lost_with_a_window_in_which_the_target_did_not_run():
    probe = SimpleNamespace(
        cost=EventCost(0, 0),
        kernel_count=lambda usage: usage.faults,
        clock_counters=(),
        unscaled=(),
    )
    governor = SimpleNamespace(
        take_gap=lambda: Gap(900 * MS, 0), observe=lambda *_: None, failed=False
    )
    meter, counts = Meter("faults", probe, governor), []
    for second, seen in enumerate([{"faults": made_up.faults(100, anon=MS)}, {}]):
        process = made_up.process(**seen)
        process.tallies["usage"].counters["faults"] = 1000
        interval = made_up.interval(second, process)
        meter.end_interval()
        meter.complete(interval)
        counts.append(process.tallies["faults"].counters["count"])
    assert counts == [1000, 1000]
