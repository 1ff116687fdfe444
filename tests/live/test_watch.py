"""`mitrace watch` on this kernel. The compaction incident and restarts are in tests/vm."""

import signal
import time
from pathlib import Path

import pytest

from tests.support.captures import report_of, small_disk
from tests.support.cli import Trace, mitrace, verdicts
from tests.support.waiting import wait_until
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only

CALM_S = 2


def watching(workload, folder, *options):
    """Without a budget, which could pause the probes during the one stall that a test stages."""
    options = ("--output-dir", folder, "--budget", "off", "-i", "200ms", *options)
    return Trace("watch", "-p", workload.pid, *options, format=None)


@pytest.mark.slow
def test_a_stall_leaves_one_capture_with_the_calm_before_it(tmp_path):
    with (
        Workload("userfault", 1, 4, 400) as victim,
        watching(victim, tmp_path, "--after", 1) as watch,
    ):
        time.sleep(CALM_S)  # it is the calm, and waits for nothing
        victim.go()
        line = next(line for line in watch.process.stderr if line.startswith("Saved"))
    (path,) = tmp_path.iterdir()
    assert line.startswith(f"Saved {path}.")
    mitrace("verify", path)
    report = report_of(path)
    assert "faults.slow" in verdicts(report, "warning")
    stalled = [moment for moment in report["timeline"] if moment["faults"]["lost_ns"] > 10**7]
    assert stalled[0]["offset_ns"] + stalled[0]["duration_ns"] >= CALM_S * 10**9


def test_an_idle_target_leaves_none(tmp_path):
    with Workload("busy", 1) as idle, watching(idle, tmp_path, "-d", 1) as watch:
        watch.stop(how=None)
    assert not list(tmp_path.iterdir())
    assert watch.stdout == ""


def test_stopping_saves_the_capture_that_sigusr1_began(tmp_path):
    with Workload("busy", 1) as idle, watching(idle, tmp_path, "--after", "1h") as watch:
        watch.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: list(tmp_path.glob("*.partial")))
        watch.stop(signal.SIGTERM)
    (path,) = tmp_path.iterdir()
    assert path.name.endswith("_signal.mitrace")
    mitrace("verify", path)


def test_a_full_disk_only_puts_the_saving_off(tmp_path):
    with small_disk(tmp_path, "256k") as disk, Workload("busy", 1) as idle:
        (disk / "ballast").write_bytes(bytes(256 << 10))
        with watching(idle, disk, "--after", 0) as watch:
            watch.process.send_signal(signal.SIGUSR1)
            failed = next(line for line in watch.process.stderr if "SIGUSR1" in line)
            assert "No space left on device" in failed
            (disk / "ballast").unlink()
            assert next(watch.process.stderr).startswith("Saved")
        assert f"the disk of {disk} is full" in watch.stderr
        (path,) = disk.iterdir()
        mitrace("verify", path)


def test_brief_programs_are_summed_by_name_and_lose_none_of_their_time(tmp_path):
    with Workload("forks", "spawn", 1, 200, 2) as starter:
        options = ["-p", starter.pid, "--output-dir", tmp_path, "--budget", "off"]
        with Trace("watch", *options, format=None) as watch:
            starter.go()
            by_the_kernel = int(Path(f"/proc/{starter.pid}/stat").read_text().split()[10])
            watch.process.send_signal(signal.SIGUSR1)
    (saved,) = tmp_path.glob("*.mitrace")
    report = report_of(saved)
    programs = [it for it in (*report["processes"], report["others"]) if it["comm"] == "true"]
    assert len(programs) < 12
    assert sum(it["faults"]["count"] for it in programs) == pytest.approx(by_the_kernel, rel=0.1)
    assert "201 processes" in mitrace("report", saved).stdout
