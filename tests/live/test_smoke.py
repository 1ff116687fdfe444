"""One trace in which every probe sees something, and is held to a count that is not mitrace's.

This is the live part of `make check`, and the first thing to run on a new kernel.
"""

import mmap
import os

import pytest
from mitrace.probes import PROBES

from tests.support.cli import Trace, folded, mitrace, process, verdicts
from tests.support.network import lossy_sender
from tests.support.schema import validate
from tests.support.workload import Workload

HUGE_PAGE_MB = mmap.PAGESIZE**2 // 8 >> 20
HUGE_PAGES = 4 if os.path.exists("/sys/kernel/mm/transparent_hugepage") else 0  # real time has none


def test_every_probe_counts_and_the_capture_gives_the_stacks(tmp_path):
    capture = tmp_path / "smoke.mitrace"
    with (
        Workload("fault_kinds", "anon", 16, 2) as small,
        Workload("fault_kinds", "huge", HUGE_PAGE_MB * HUGE_PAGES or 1) as huge,
        Workload("known_calls", 500) as caller,
        lossy_sender() as (sender, net),
    ):
        pids = [it.pid for it in (small, huge, caller, sender)]
        with Trace("triage", "-p", *pids, "--budget", "off", "-o", capture) as trace:
            faults, _, calls = small.go()["faults"], huge.go(), caller.go()
            sender.go()
            net.near.wait_until_quiet()
        retransmits = net.near.counter("TcpRetransSegs")

    report = trace.report
    validate(report)
    assert set(report["quality"]["traced_share"]) == set(PROBES), report["quality"]["notes"]
    assert process(report, small.pid)["faults"]["count"] == pytest.approx(faults, rel=0.005)
    thp = process(report, huge.pid)["thp"]
    assert thp["huge_faults"] + thp["fallbacks"] == HUGE_PAGES
    by_name = process(report, caller.pid)["syscalls"]["by_name"]
    assert by_name["getppid"]["count"] == calls["getppid"]
    assert process(report, sender.pid)["tcp"]["retransmits"] == retransmits > 0
    assert "tcp.loss" in verdicts(report, "warning")

    stacks = folded(mitrace("report", capture, "--probe", "faults", "--format", "folded").stdout)
    assert any(stack[0] == "fault_kinds" and "main" in stack for stack in stacks)
