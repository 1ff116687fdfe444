"""The scripts on the incidents that need a guest, and bcc's tools beside mitrace."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from mitrace.trace.external_tool import ExternalTool

from tests.support import incidents
from tests.support.cli import Trace
from tests.support.network import FAR, MB, Network
from tests.support.observe import findings
from tests.support.scripts import VERSIONS, environment, script
from tests.support.waiting import wait_until
from tests.support.workload import Workload

# bpftrace and bcc are compilers, and need the room.
roomy = pytest.mark.guest(memory_mb=1024, kernels=["6.12"])
with_headers = pytest.mark.guest(memory_mb=1024, headers=True, kernels=["5.10"])
each_version = pytest.mark.parametrize(
    "version", [VERSIONS[0], pytest.param(VERSIONS[1], marks=pytest.mark.lab_full)]
)


@contextmanager
def compaction_later():
    """The victim, and a function that fragments memory and runs it, once the tools have theirs."""

    def stall():
        with incidents.fragmented_memory():
            before = incidents.vmstat()
            victim.go()
            stalls = (incidents.vmstat() - before)["compact_stall"]
        assert stalls >= 10
        return stalls

    always = {f"{incidents.THP}/enabled": "always", f"{incidents.THP}/defrag": "always"}
    with incidents.calm(always), Workload("huge_pages", "fill", 80) as victim:
        yield victim, stall


@roomy
@each_version
def test_compactstall_counts_the_kernels_stalls(version):
    with compaction_later() as (it, stall), script("compactstall.bt", it.pid, version) as maps:
        stalls = stall()
    assert maps["@stalls"] == {f"{it.pid},9": pytest.approx(stalls, rel=0.05, abs=3)}


@roomy
@each_version
def test_khugepaged_counts_the_kernels_collapses(version):
    with (
        incidents.calm(),
        Workload("huge_pages", "collapse", 16) as victim,
        script("khugepaged.bt", victim.pid, version) as maps,
        incidents.eager_khugepaged(),  # last, or it would take the CPU that bpftrace compiles on
    ):
        before = incidents.vmstat()
        victim.go()
        collapses = (incidents.vmstat() - before)["thp_collapse_alloc"]
    assert maps["@collapses"] == {str(victim.pid): collapses}
    assert maps["@cpu_ns"][str(victim.pid)] > 0


@roomy
@pytest.mark.lab_full
def test_the_backends_agree_on_compaction():
    with (
        compaction_later() as (victim, stall),
        # First, so that its clock stops before the script's slow handler runs.
        Trace("thp", "-p", victim.pid) as timer,
        Trace("thp", "-p", victim.pid, "--backend", "bpftrace", env=environment("0.23")) as second,
        # Last, so that the time that bpftrace takes to compile does not dilute its verdict.
        Trace("thp", "-p", victim.pid) as core,
    ):
        stall()
    ours, theirs = (trace.report["total"]["thp"] for trace in (second, timer))
    assert ours["compaction_stalls"] == pytest.approx(theirs["compaction_stalls"], rel=0.01)
    assert ours["compaction_ns"] == pytest.approx(theirs["compaction_ns"], rel=0.05)
    assert findings(second.report)[0] == findings(core.report)[0] == "thp.compaction"


def has_perf_buffers(pid):
    """bcc opens them last, once it has compiled and attached."""
    return "perf_event" in Path(f"/proc/{pid}/maps").read_text()


@with_headers
@pytest.mark.lab_full
def test_bccs_compactsnoop_runs_beside_a_trace_and_agrees():
    with (
        compaction_later() as (victim, stall),
        Trace("thp", "-p", victim.pid, "--with", "compactsnoop") as trace,
    ):
        children = Path(f"/proc/{trace.process.pid}/task/{trace.process.pid}/children")
        tool = wait_until(children.read_text).strip()
        wait_until(lambda: has_perf_buffers(tool))
        stall()

    (kept,) = trace.report["companions"]
    assert (kept["command"], kept["status"]) == (f"compactsnoop-bpfcc -p {victim.pid}", "ok")
    # It prints each zone that a stall passes over, with the milliseconds.
    passes_ms = [float(it) for it in re.findall(r" (\d+\.\d+) +\w+$", kept["output"], re.MULTILINE)]
    thp = trace.report["total"]["thp"]
    assert len(passes_ms) >= thp["compaction_stalls"] >= 10
    assert sum(passes_ms) * 1e6 == pytest.approx(thp["compaction_ns"], rel=0.1)


@with_headers
@pytest.mark.lab_full
def test_bccs_tcpretrans_agrees_where_each_packet_is_one_segment():
    tool = ExternalTool(
        ["tcpretrans-bpfcc"], subprocess.PIPE, subprocess.STDOUT, {"PYTHONUNBUFFERED": "1"}
    )
    with (
        Network() as net,
        net.far.sink(),
        net.near.client(FAR, MB) as sender,
        tool.process.stdout as out,
    ):
        try:
            wait_until(lambda: has_perf_buffers(tool.process.pid))
            net.far.drop(1, of=40)
            with Trace("tcp", "-p", sender.pid) as trace:
                sender.go()
            tool.interrupt()
            events = out.read().decode().count(f"R> {FAR}:")
        finally:
            tool.finish()
    assert trace.report["total"]["tcp"]["retransmits"] == events > 10
