"""What needs the whole host, or the kernel's own threads."""

from tests.support.cli import Trace, mitrace, verdict
from tests.support.workload import Workload


def test_all_puts_the_worst_process_first_and_leaves_mitrace_out():
    with Workload("fault_kinds", "anon", 1) as mild, Trace("faults", "--all") as trace:
        with Workload("family", "new-threads", 4, 65536) as worst:
            worst.go()
        mild.go()

    pids = [process["pid"] for process in trace.report["processes"]]
    assert pids[0] == worst.pid
    assert mild.pid in pids
    assert trace.process.pid not in pids
    assert worst.pid in verdict(trace.report, "faults.storm")["pids"]


def test_a_kernel_thread_is_refused():
    assert "kernel thread" in mitrace("faults", "-p", 2, expect=2).stderr
