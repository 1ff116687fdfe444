"""Captures of real traces, also when the trace is killed, hung up on or short of disk."""

import ctypes
import errno
import json
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.captures import report_of, small_disk, whole_members
from tests.support.cli import MITRACE, Trace, mitrace
from tests.support.waiting import wait_until
from tests.support.workload import Workload, workload_path

pytestmark = pytest.mark.host_only

SYS_BPF = {"x86_64": 321, "aarch64": 280}
GET_FD_BY_ID = {"prog": 13, "map": 14}
NOBODY = 65534
# The checkout may lie in a home that others cannot enter, so all is imported while still root.
AS_NOBODY = f"""
import os, sys
import mitrace.cli.report, mitrace.render.folded, mitrace.render.json, shutil, locale
from mitrace.cli.main import main
os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY})
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def idle():
    with Workload("busy", 100) as workload:
        yield workload


def test_an_ordinary_user_gets_the_same_report_with_the_binary_gone(tmp_path):
    program = Path(shutil.copy(workload_path("fault_kinds"), tmp_path / "doomed"))
    path = tmp_path / "a.mitrace"
    with (
        Workload(program, "anon", 64) as workload,
        Trace("faults", "-p", workload.pid, "-i", "50ms", "-o", path) as live,
    ):
        truth = workload.go()
    program.unlink()
    os.chown(path, NOBODY, NOBODY)
    tmp_path.chmod(0o755)

    def report(format):
        argv = [sys.executable, "-c", AS_NOBODY, "report", path.name, "--format", format]
        return subprocess.check_output(argv, cwd=tmp_path, text=True)

    assert live.report["total"]["faults"]["count"] >= truth["faults"] > 0
    assert report("json") == live.stdout
    assert ";main;" in report("folded")


def test_a_capture_holds_no_arguments_or_environment(tmp_path):
    path = tmp_path / "a.mitrace"
    command = ("sh", "-c", "exit 3", "hunter2")
    environment = os.environ | {"PASSWORD": "hunter2"}
    live = mitrace("faults", "--json", "-o", path, "--", *command, env=environment, expect=5)
    assert b"hunter2" not in subprocess.check_output(["zcat", path])
    assert report_of(path) == json.loads(live.stdout)


def bpf_objects(pid):
    texts = (path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir() if path.exists())
    fields = (line.split() for text in texts for line in text.splitlines())
    kinds = {"prog_id:": "prog", "map_id:": "map"}
    return {(kinds[field[0]], int(field[1])) for field in fields if field and field[0] in kinds}


def is_loaded(kind, id_):
    attributes = struct.pack("III", id_, 0, 0)
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.syscall(SYS_BPF[os.uname().machine], GET_FD_BY_ID[kind], attributes, len(attributes))
    if fd < 0:
        assert ctypes.get_errno() == errno.ENOENT
        return False
    os.close(fd)
    return True


def test_after_kill_9_the_capture_reads_and_nothing_stays_loaded(tmp_path, idle):
    path = tmp_path / "a.mitrace"
    with Trace("faults", "-p", idle.pid, "-i", "50ms", "-o", path) as live:
        wait_until(lambda: whole_members(path) > 3)
        live.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, live.process.pid, os.WSTOPPED)
        ours, written = bpf_objects(live.process.pid), whole_members(path)
        assert {kind for kind, id_ in ours if is_loaded(kind, id_)} == {"prog", "map"}
        live.stop(signal.SIGKILL, expect=-signal.SIGKILL)
    wait_until(lambda: not any(is_loaded(*it) for it in ours))
    assert len(report_of(path)["timeline"]) == written - 1
    assert "cut short" in mitrace("report", path).stdout
    assert "cut short" in mitrace("verify", path, expect=1).stdout


def test_a_disk_that_fills_stops_neither_the_trace_nor_the_report(tmp_path, idle):
    with small_disk(tmp_path, "8k") as disk:
        path = disk / "a.mitrace"
        with Trace("faults", "-p", idle.pid, "-i", "50ms", "-o", path) as live:
            assert "No space left on device. The trace goes on." in live.process.stderr.readline()
            with_room_ns = report_of(path)["duration_ns"]
            idle.go()
            live.stop(expect=4)
        assert live.report["duration_ns"] > with_room_ns > 0
        assert not live.report["quality"]["cut_short"]
        assert report_of(path)["quality"]["cut_short"]

        # Now that it is full, nothing is traced, run or overwritten.
        before = path.read_bytes()
        command = ("touch", tmp_path / "ran")
        refused = mitrace("faults", "-o", path, "--force", "--", *command, expect=4)
        assert "Tracing" not in refused.stderr
        assert not (tmp_path / "ran").exists()
        assert [it.read_bytes() for it in disk.iterdir()] == [before]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_a_complete_capture(tmp_path, idle, how):
    with Trace("faults", "-p", idle.pid, "-o", tmp_path / "a") as live:
        live.stop(how)
    mitrace("verify", tmp_path / "a")
    assert report_of(tmp_path / "a") == live.report


def test_a_dropped_connection_leaves_a_complete_capture(tmp_path, idle):
    """As sshd does: the terminal's other end closes, so SIGHUP comes and every write fails."""
    path = tmp_path / "a.mitrace"
    connection, terminal = pty.openpty()
    argv = ["setsid", "--ctty", MITRACE, "faults", "-p", str(idle.pid), "-d", "0", "-o", path]
    with subprocess.Popen(argv, stdin=terminal, stdout=terminal, stderr=terminal) as live:
        try:
            os.close(terminal)
            shown = b""
            while b"lost to" not in shown:
                shown += os.read(connection, 4096)
            os.close(connection)
            live.wait(120)
        finally:
            live.kill()
    mitrace("verify", path)
    assert live.returncode == 0


@pytest.mark.parametrize("command", [("demo",), ("faults", "--", "true")])
def test_a_file_that_cannot_be_written_fails_before_tracing(tmp_path, command):
    refused = mitrace(command[0], "-o", tmp_path / "no" / "a", *command[1:], expect=4)
    assert "No such file" in refused.stderr
    assert "Tracing" not in refused.stderr


@pytest.mark.parametrize("name", ["old", "new"])
def test_a_failed_attach_leaves_no_file_and_destroys_none(tmp_path, name):
    (tmp_path / "old").write_text("evidence")
    powerless = ("setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin")
    mitrace("faults", "-o", tmp_path / name, "--force", "--", "true", prefix=powerless, expect=3)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "evidence"}
