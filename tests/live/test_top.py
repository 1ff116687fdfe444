"""`mitrace top` on processes of our own. tests/vm/test_whole_host.py has it on a whole host."""

import json
import re
import select
import signal
import subprocess
import time

import pytest
from mitrace.cli.screen import BORROW

from tests.support.askers import answering
from tests.support.cli import MITRACE, PATIENCE_S, mitrace, verdicts
from tests.support.jobs import as_a_shells_job, suspend
from tests.support.terminal import ENTER, TAB, Terminal
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only


def test_it_finds_the_sick_one_opens_it_and_saves_the_evidence(tmp_path):
    with (
        Workload("busy", 0) as idle,
        Workload("waits", "flock", 10, 200) as sick,
        Terminal("top", idle.pid, sick.pid, "-i", 0.5, "--output-dir", tmp_path) as top,
    ):
        top.wait_for("VERDICT")
        sick.start()
        top.wait_for(lambda: re.match(r"▶waits +×2 .* █.* waits\.lock$", top.lines[3]))
        # It waits on a pipe to be told to start, which nothing shows to be idle.
        assert re.match(rf" busy +{idle.pid} +0 .* unclear$", top.lines[4])
        truth = sick.result()
        top.press(ENTER + TAB, until="TID")
        assert re.match(rf"waits +{sick.pid} .* locks", top.lines[5])
        top.press(TAB, until="wait_once")
        top.press(TAB, until=truth["object"])
        top.wait_for(lambda: re.search(rf"waits \({truth['holder']}\) +10 ", top.text))
        top.press("s", until="Saved")
        top.finish("q")
        assert top.is_as_it_was

    (path,) = tmp_path.iterdir()
    mitrace("verify", path)
    report = json.loads(mitrace("report", path, "--json").stdout)
    assert "waits.lock" in verdicts(report)
    locked_ns = report["total"]["account"]["parts_ns"]["lock"]
    assert locked_ns == pytest.approx(truth["waited_ns"], rel=0.2)


def test_it_shows_each_servers_rate_and_latency_and_puts_the_one_that_hurts_first():
    with (
        answering() as (quick, ask_quick),
        answering() as (slow, ask_slow),
        Terminal("top", quick, slow, "--by", "process", "-i", 0.5) as top,
    ):
        top.wait_for("VERDICT")
        with ask_quick() as content, ask_slow() as kept_waiting:
            # The quick one sleeps for longer in all.
            content.ask("wait 10", times=100)
            for _ in range(4):
                kept_waiting.ask("wait 10", times=4)
                kept_waiting.ask("wait 200")
        top.wait_for(lambda: "waits.sleep" in top.text)
        top.watch(seconds=1)
        top.press(" ", until="paused")
        window_s = float(re.search(r"(\S+) s up to", top.lines[0])[1])

    assert re.search(r"REQ/s +P50 +P99 +VERDICT$", top.lines[2])
    assert top.lines[3].endswith(" ! waits.sleep")
    for line, pid, client in ((top.lines[3], slow, kept_waiting), (top.lines[4], quick, content)):
        rate, p50, p99 = re.search(rf" {pid} .* (\S+) +(\S+) ms +(\S+) ms ", line).groups()
        times_ms = sorted(ns / 1e6 for ns in client.times_ns)
        assert float(rate) == pytest.approx(len(times_ms) / window_s, rel=0.1)
        # A client's own time also holds its wait for a CPU.
        assert 10 <= float(p50) <= 1.1 * times_ms[len(times_ms) // 2]
        assert (200 if pid == slow else 10) * 0.95 <= float(p99) <= 1.1 * times_ms[-1]


def test_a_pause_holds_the_view_while_the_trace_goes_on_and_a_signal_ends_both():
    with Workload("busy", 0) as it, Terminal("top", it.pid, "--probe", "cpu", "-i", 0.2) as top:
        top.wait_for("VERDICT")
        title, timeline = top.press(" ", until="paused").splitlines()[:2]
        top.wait_for(lambda: len(top.lines[1]) > len(timeline) + 1)
        assert top.lines[0] == title
        top.resize(100, 30)
        top.press(" ", until=lambda: top.lines[1].endswith("┃") and len(top.lines[0]) == 100)
        top.process.send_signal(signal.SIGTERM)
        top.finish()

        assert top.is_as_it_was


@pytest.mark.slow
def test_a_tight_budget_pauses_the_probes_and_slows_the_view():
    options = ("--probe", "faults", "--budget", "0.1%")
    with (
        Workload("storm", "faults", 10**6) as storm,
        Terminal("top", storm.pid, *options, rows=60) as top,
    ):
        storm.start()
        top.wait_for("live, every ")
        top.press(ENTER, until="To keep within the budget, faults were traced")


def test_the_last_minutes_of_a_target_that_exits_can_still_be_saved(tmp_path):
    with Workload("busy", 0) as it, Terminal("top", it.pid, "--probe", "cpu", cwd=tmp_path) as top:
        top.wait_for("VERDICT")
        it.finish()
        top.wait_for("The target has exited")
        top.process.send_signal(signal.SIGCONT)  # after which it must draw anew
        top.wait_for(lambda: top.output.count(BORROW.encode()) == 2)
        top.press("s", until="Saved")
        top.finish("q")

    assert f"busy ({it.pid})" in mitrace("report", *tmp_path.iterdir()).stdout


def test_piped_it_prints_plain_frames_until_the_reader_has_had_enough():
    with Workload("busy", 0) as it:
        argv = [MITRACE, "top", str(it.pid), "--probe", "cpu", "-i", "0.2"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as top:
            frames = "".join(top.stdout.readline() for _ in range(8))
            top.stdout.close()

    assert top.returncode == 0
    assert re.fullmatch(
        rf"(mitrace top · .* UTC\n NAME .*\n busy +{it.pid} .* ok\n\n){{2}}", frames
    )


def test_ctrl_z_stops_it_while_its_reader_does_not_read():
    with Workload("busy", 0) as it:
        argv = [MITRACE, "top", str(it.pid), "--probe", "cpu", "-i", "0.1"]
        popen = {"stdout": subprocess.PIPE, "pipesize": 4096, "preexec_fn": as_a_shells_job}
        with subprocess.Popen(argv, **popen) as top:
            try:
                select.select([top.stdout], [], [], PATIENCE_S)
                time.sleep(0.5)  # for its next frame, which finds the pipe's one page in use
                suspend(top.pid)
            finally:
                top.kill()
