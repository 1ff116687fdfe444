"""The kernel's own counters, where no probe has seen what they show."""

import pytest
from mitrace.analysis.analyse import analyse
from mitrace.model.kernel_counts import KernelCounts
from mitrace.units import MS

from tests.support import made_up


def judged(probe, fill):
    capture = made_up.capture(made_up.process(), probes=[probe])
    for interval in capture.intervals:
        fill(KernelCounts(interval.system[KernelCounts.name]))
    return analyse(capture).verdicts


@pytest.mark.parametrize(
    ("stall_ms", "expected"),
    [(5, ("thp.ok", "ok")), (60, ("unexplained", "info")), (150, ("unexplained", "warning"))],
)
def test_stalls_for_memory_that_a_probe_would_have_warned_of_get_no_all_clear(stall_ms, expected):
    def fill(counts):
        cgroup = counts.cgroups["/sys/fs/cgroup/app"]
        cgroup.memory_stall_ns, cgroup.pids, cgroup.shared = stall_ms * MS, [100], False

    assert [(it.id, it.level) for it in judged("thp", fill)] == [expected]


@pytest.mark.parametrize(
    ("pids", "id_"), [(None, "tcp.loss"), ([100], "tcp.loss"), ([7], "tcp.ok")]
)
def test_a_full_conntrack_table_counts_if_it_is_its_own_or_the_hosts(pids, id_):
    def fill(counts):
        table = counts.conntrack["4026531840"]
        table.count, table.limit, table.pids = 3, 65536, pids

    (found,) = judged("tcp", fill)
    assert found.id == id_
    assert ("conntrack table of 65,536 entries is full" in found.summary) == (id_ == "tcp.loss")
