"""Each verdict on its staged incident and on a healthy look-alike. Guests stage the rest."""

import pytest

from tests.support.cli import verdict, verdicts
from tests.support.workload import traced

pytestmark = pytest.mark.host_only


def test_one_byte_reads_are_overhead_and_want_a_buffer():
    trace, _ = traced("syscalls", "reads", 3_000_000, 1, options=("--budget", "off"))

    found = verdict(trace.report, "syscalls.overhead")
    assert found["level"] in ("warning", "critical")
    assert "read_batch" in " ".join(found["evidence"])
    assert found["action"].startswith("Buffer or batch read")
    syscalls = trace.report["total"]["syscalls"]
    low, share, high = (syscalls[f"entry_exit_share{end}"] for end in ("_low", "", "_high"))
    assert low <= share <= high


def test_large_reads_are_work_and_no_overhead():
    report = traced("syscalls", "reads", 5000, 1 << 20, options=("--budget", "off"))[0].report
    assert "syscalls.overhead" not in verdicts(report)
    assert "chiefly in read" in verdict(report, "syscalls.ok")["summary"]


def test_a_cpu_bound_process_is_ok():
    assert "syscalls.ok" in verdicts(traced("syscalls", "busy", 300)[0].report)


def test_a_storm_is_traced_in_windows_and_still_found():
    trace, _ = traced("syscalls", "syscall_mix", 1500, 0)
    assert trace.report["quality"]["traced_share"]["syscalls"] < 1
    assert "syscalls.overhead" in verdicts(trace.report, "warning")
