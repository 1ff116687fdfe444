"""The file system under a target's binary stops answering. The report comes, and mitrace exits."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from mitrace.store.reader import open_capture

from tests.support.cli import MITRACE, Trace, mitrace, process
from tests.support.stacks import faulting_stacks, heaviest, weight_with
from tests.support.waiting import wait_until
from tests.support.workload import ROOT, Workload

pytestmark = pytest.mark.host_only
PATIENCE_S = 30
FOR_EVER = ("alone", 600_000)
NOTE = "A file system that holds the target's code did not answer"


class Server:
    def __init__(self, workload, folder):
        self._workload, self.folder = workload, folder
        self.enter = ["nsenter", "-t", str(workload.pid), "--mount"]

    def hold_back(self, what):
        """Returns how many requests it has held back so far."""
        print(what, file=self._workload.process.stdin, flush=True)
        return self._workload.result()["held"]

    @contextmanager
    def hanging(self, on="all"):
        self.hold_back(on)
        try:
            yield
        finally:
            self.hold_back("none")  # or whoever waits for it could not be killed


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    """Static, so that its tables fill pages of their own."""
    path = tmp_path_factory.mktemp("hanging") / "remote"
    source = ROOT / "tests/workloads/callers.c"
    subprocess.run(["cc", "-O2", "-static", "-o", path, source], check=True)
    return path


@pytest.fixture
def server(binary, tmp_path):
    """Its end aborts the connection."""
    (tmp_path / "fuse").mkdir()
    with Workload("hanging_fs", binary, tmp_path / "fuse") as workload:
        yield Server(workload, tmp_path / "fuse")


@contextmanager
def two_targets(server, folder):
    """One from that folder, which has all the pages that it needs, and one from a sound disk."""
    remote = Workload(folder / "remote", *FOR_EVER, prefix=server.enter)
    with remote, Workload("callers", *FOR_EVER) as local:
        remote.start()
        local.start()
        wait_until(lambda: faults_of(remote.pid) > 20_000)
        yield f"{remote.pid},{local.pid}"


def faults_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().split()[9])


def wait_until_it_has_the_file(trace):
    maps = Path(f"/proc/{trace.process.pid}/maps")
    wait_until(lambda: re.search("memfd:copy|/remote", maps.read_text()))


def run_while_hanging(server, on, *arguments):
    """The report. Its pipe must be closed, and the process gone, while the server still hangs."""
    argv = [MITRACE, *map(str, arguments), "--format", "json"]
    server.hold_back(on)
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as tracer:
        try:
            report, _ = tracer.communicate(timeout=PATIENCE_S)
        finally:
            held = server.hold_back("none")
            tracer.kill()
    assert held, "nothing ever waited for the server"
    assert tracer.returncode == 0
    return json.loads(report)


def stacks_in(capture, comm):
    return faulting_stacks(mitrace("report", capture, "--format", "folded").stdout, comm)


def assert_only_names_are_lost(report, capture):
    assert NOTE in " ".join(report["quality"]["notes"])
    assert heaviest(stacks_in(capture, "callers"))[-1] == "touch_pages"
    assert not weight_with(stacks_in(capture, "remote"), "touch_pages")
    with open_capture(capture) as opened:
        intervals = list(opened.intervals)
    # If each had to wait for the file system, there would be three.
    assert len(intervals) >= 6
    tallies = (it.tallies for each in intervals for it in each.processes.values())
    weights_ns = sum(sum(it["faults"].stacks.values()) for it in tallies if "faults" in it)
    spent_ns = sum(it["faults"]["total_ns"] for it in report["processes"])
    assert weights_ns == pytest.approx(spent_ns, rel=0.25)


def test_a_hang_during_the_trace_costs_nothing(server, tmp_path):
    capture = tmp_path / "capture"
    targets = two_targets(server, server.folder)
    with targets as pids, Trace("faults", "-p", pids, "-i", 0.25, "-o", capture) as trace:
        wait_until_it_has_the_file(trace)
        with server.hanging():
            time.sleep(1)
            trace.process.send_signal(signal.SIGTERM)
            trace.process.wait(PATIENCE_S)

    stacks = stacks_in(capture, "remote")
    assert weight_with(stacks, "touch_pages") > 0.7 * sum(stacks.values())


@pytest.mark.slow
def test_a_hang_before_the_trace_costs_only_its_own_names(server, tmp_path):
    capture = tmp_path / "capture"
    with two_targets(server, server.folder) as pids:
        options = ["-p", pids, "-d", 6, "-i", 0.25, "--budget", "off", "-o", capture]
        report = run_while_hanging(server, "all", "faults", *options)
    assert_only_names_are_lost(report, capture)


@pytest.mark.parametrize("table", [".eh_frame", ".symtab"])
@pytest.mark.slow
def test_a_page_that_never_comes_in_a_mapped_file(table, binary, server, tmp_path):
    """Under an overlay, the file passes for a local one. It is like one on a disk that has died."""
    capture, merged, empty = tmp_path / "capture", tmp_path / "merged", tmp_path / "empty"
    merged.mkdir()
    empty.mkdir()
    overlay = ["mount", "-t", "overlay", "-o", f"lowerdir={server.folder}:{empty}", "none", merged]
    subprocess.run([*server.enter, *overlay], check=True)
    sections = subprocess.check_output(["readelf", "-SW", binary], text=True)
    offset, size = re.search(rf" \{table} +\w+ +\w+ (\w+) (\w+)", sections).groups()

    with two_targets(server, merged) as pids:
        options = ["-p", pids, "-d", 6, "-i", 0.25, "--budget", "off", "-o", capture]
        middle = int(offset, 16) + int(size, 16) // 2
        report = run_while_hanging(server, middle, "faults", *options)
    assert_only_names_are_lost(report, capture)


@pytest.mark.slow
def test_names_come_once_the_file_system_answers_again(server, tmp_path):
    capture = tmp_path / "capture"
    with two_targets(server, server.folder) as pids:
        server.hold_back("all")
        with Trace("faults", "-p", pids, "-i", 0.25, "-o", capture) as trace:
            time.sleep(3)
            assert server.hold_back("none")
            wait_until_it_has_the_file(trace)
            time.sleep(2)
    assert weight_with(stacks_in(capture, "remote"), "touch_pages")


def test_a_target_that_is_stuck_in_an_exec(server):
    """It waits to close a file, with a lock that readers of its `stat` and perf events need."""
    program = "import os, sys; f = open(sys.argv[1]); print('ready', flush=True); input(); "
    program += "os.execv('/bin/true', ['true'])"
    python = Path(sys.executable)
    target = Workload(python, "-c", program, server.folder / "remote", prefix=server.enter)
    with target, server.hanging():
        target.start()
        wait_until(lambda: server.hold_back("all"))
        report = run_while_hanging(server, "all", "triage", "-p", target.pid, "-d", 0.3)
    assert process(report, target.pid)
