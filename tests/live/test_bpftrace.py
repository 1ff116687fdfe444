"""The scripts against each workload's truth, and the two backends against each other.

Guests stage the incidents of compactstall.bt and khugepaged.bt.
"""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mitrace.render import FORMATS

from tests.support.cli import MITRACE, Trace, mitrace, process, verdicts
from tests.support.metrics import Export
from tests.support.network import FAR, MB, Network
from tests.support.observe import findings
from tests.support.refusal import refusing
from tests.support.schema import validate
from tests.support.scripts import VERSIONS, environment, script
from tests.support.waiting import wait_until
from tests.support.workload import Workload, workload_path

pytestmark = [pytest.mark.host_only, pytest.mark.slow]
each_version = pytest.mark.parametrize("version", VERSIONS)

GETPPID, CHDIR = 110, 80


@each_version
def test_faultlat_times_injected_stalls(version):
    with Workload("userfault", 1, 20, 20) as it, script("faultlat.bt", it.pid, version) as maps:
        truth = it.go()
    assert maps["@count"][f"{it.pid},sleep"] == 20
    assert maps["@total_ns"][f"{it.pid},sleep"] == pytest.approx(truth["stalled_ns"], rel=0.05)


@each_version
def test_syscalltime_counts_calls_and_errors(version):
    with Workload("known_calls", 5000) as it, script("syscalltime.bt", it.pid, version) as maps:
        truth = it.go()
    assert maps["@count"][f"{it.pid},{GETPPID}"] == truth["getppid"]
    assert maps["@errors"][f"{it.pid},{CHDIR},{errno.ENOENT}"] == truth["each_error"]


@each_version
def test_retransowner_charges_the_sender(version):
    with (
        Network(offloads=True) as net,
        net.far.sink(),
        net.near.client(FAR, 2 * MB, "early") as sender,
        script("retransowner.bt", sender.pid, version) as maps,
    ):
        net.far.drop(1, of=8)
        sender.go()
        segments = net.near.counter("TcpRetransSegs")
    assert segments > 10
    assert maps["@segments"] == {f"{sender.pid},::ffff:{FAR}": pytest.approx(segments, rel=0.02)}


def both(command, workload, version="0.17", options=()):
    """The reports of the two backends on one and the same run."""
    target = (command, "-p", workload.pid, "--budget", "off")
    with (
        Trace(*target, "--backend", "bpftrace", *options, env=environment(version)) as second,
        Trace(*target) as core,
    ):
        workload.go()
    return core.report, second.report


@each_version
def test_the_backends_agree_on_the_faults_of_forked_workers(version):
    with Workload("family", "forks", 8, 32768) as workload:
        core, second = both("faults", workload, version)
    assert len(second["processes"]) == len(core["processes"]) == 9
    for theirs in core["processes"]:
        ours = process(second, theirs["pid"])
        assert ours["comm"] == theirs["comm"]
        assert ours["faults"]["count"] == pytest.approx(theirs["faults"]["count"], rel=0.01, abs=2)
    assert second["total"]["cpu_ns"] == pytest.approx(core["total"]["cpu_ns"], rel=0.1)
    assert findings(second) == findings(core) == ["faults.storm"]


def test_the_backends_agree_on_injected_stalls():
    with Workload("userfault", 2, 10, 20) as workload:
        core, second = both("faults", workload)
    slept_ns = [report["total"]["faults"]["causes_ns"]["sleep"] for report in (core, second)]
    assert slept_ns[1] == pytest.approx(slept_ns[0], rel=0.05)
    assert findings(second) == findings(core) == ["faults.slow"]


@each_version
def test_the_backends_agree_on_syscalls(version):
    with Workload("known_calls", 5000) as workload:
        core, second = (it["total"]["syscalls"] for it in both("syscalls", workload, version))
    assert second["count"] == pytest.approx(core["count"], rel=0.01)
    for figure in ("count", "errnos"):
        assert second["by_name"]["chdir"][figure] == core["by_name"]["chdir"][figure]


@pytest.mark.parametrize(
    ("workload", "found"), [(("reads", 1_500_000, 1), ["syscalls.overhead"]), (("busy", 300), [])]
)
def test_bpftrace_reaches_the_verdicts_on_syscalls(workload, found):
    """Alone, since each backend takes only its own cost out of the estimate."""
    command = (workload_path(workload[0]), *workload[1:])
    options = ("--json", "--backend", "bpftrace")
    report = mitrace("syscalls", *options, "--", *command, stdin=subprocess.DEVNULL).stdout
    assert findings(json.loads(report)) == found


def test_retransmits_agree_and_what_is_not_measured_is_null_in_every_format(tmp_path):
    capture = tmp_path / "a.mitrace"
    with Network() as net, net.far.sink(), net.near.client(FAR, MB) as sender:
        net.far.drop(1, of=40)
        core, second = both("triage", sender, options=("-o", capture))

    validate(second)
    tcp = second["total"]["tcp"]
    assert tcp["retransmits"] == pytest.approx(core["total"]["tcp"]["retransmits"], rel=0.01)
    assert [peer["address"] for peer in tcp["peers"]] == [FAR]
    assert tcp["recovery_ns"] is second["total"]["faults"]["p99_ns"] is None
    assert "bpftrace counts only retransmits" in " ".join(second["quality"]["notes"])
    assert "tcp.ok" not in verdicts(second)
    assert json.loads(mitrace("report", capture, "--json").stdout) == second
    for name in FORMATS:
        assert mitrace("report", capture, "--format", name, text=False).stdout


def test_a_hostile_name_stays_text(tmp_path):
    program = tmp_path / '\udcff,"\\x\n a'
    shutil.copy(workload_path("busy"), program)
    options = ("--json", "--backend", "bpftrace")
    said = mitrace("faults", *options, "--", program, 10, stdin=subprocess.DEVNULL).stdout
    assert [it["comm"] for it in json.loads(said)["processes"]] == ['\\xff,"\\x\n a']


def kill_script(trace, word):
    """Kills the bpftrace of this trace whose script has the word."""
    children = Path(f"/proc/{trace.process.pid}/task/{trace.process.pid}/children").read_text()
    (pid,) = [it for it in children.split() if word in Path(f"/proc/{it}/cmdline").read_text()]
    os.kill(int(pid), signal.SIGKILL)


def test_export_shows_a_script_that_died_and_no_histogram_of_zeros():
    options = ("--backend", "bpftrace", "-i", "0.2")
    with Workload("busy", 1) as idle, Export("-p", idle.pid, *options) as export:
        assert export.scrape()["probe_up tcp"] == 1
        kill_script(export, "@segments")
        scrape = export.after_an_interval()
    assert (scrape["probe_up tcp"], scrape["probe_up faults"]) == (0, 1)
    assert "fault_duration_seconds_count" not in scrape


def test_watch_says_once_that_a_script_died(tmp_path):
    options = ("--backend", "bpftrace", "-i", "0.2", "--output-dir", tmp_path)
    with Workload("busy", 1) as idle, Trace("watch", "-p", idle.pid, *options, format=None) as it:
        kill_script(it, "@segments")
        assert any("the tcp probe has stopped" in line for line in it.process.stderr)
    assert "has stopped" not in it.stderr


def test_a_signal_while_it_attaches_starts_no_command(tmp_path):
    argv = [MITRACE, "faults", "--backend", "bpftrace", "--", "touch", tmp_path / "ran"]
    with subprocess.Popen(argv) as trace:
        wait_until(Path(f"/proc/{trace.pid}/task/{trace.pid}/children").read_text)
        trace.send_signal(signal.SIGINT)
    assert trace.returncode == 130
    assert not (tmp_path / "ran").exists()


def test_it_mounts_nothing_that_others_can_see():
    before = Path("/proc/self/mounts").read_text()
    with Workload("busy", 1) as idle, Trace("tcp", "-p", idle.pid, "--backend", "bpftrace") as it:
        during = Path(f"/proc/{it.process.pid}/mounts").read_text()
    assert during == before


@pytest.mark.parametrize("installed", [True, False])
def test_a_refused_program_suggests_bpftrace_only_if_that_works(installed):
    argv = [sys.executable, "-c", refusing("faults"), "faults", "--", "/bin/true"]
    env = None if installed else {"PATH": "/nowhere"}
    refused = subprocess.run(argv, capture_output=True, text=True, env=env)
    assert refused.returncode == 3
    assert ("--backend bpftrace" in refused.stderr) == installed


def test_without_bpftrace_the_package_is_named():
    command = ("faults", "--backend", "bpftrace", "--", "/bin/true")
    refused = mitrace(*command, env={"PATH": "/nowhere"}, expect=3)
    assert "Install the package `bpftrace`" in refused.stderr
