"""`--with`: a real tool, and stand-ins that fail in each way. Guests run bcc's."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.cli import Trace, mitrace, verdicts
from tests.support.waiting import wait_until
from tests.support.workload import Workload

pytestmark = [pytest.mark.host_only, pytest.mark.slow]

HIDE_TOOLS = 'mount -t tmpfs none /usr/sbin && PATH=/nowhere exec "$@"'
WITHOUT_TOOLS = ["unshare", "-m", "sh", "-c", HIDE_TOOLS, "sh"]


@pytest.fixture
def idle():
    with Workload("busy", 100) as workload:
        yield workload


def stand_in(folder, body):
    """An environment in which `runqlat` notes its PID and then does this."""
    (folder / "runqlat").write_text(f"#!/bin/sh\n{body.replace('READY', f'echo $$ >{folder}/pid')}")
    (folder / "runqlat").chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def started(folder):
    return int(wait_until(lambda: (folder / "pid").exists() and (folder / "pid").read_text()))


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_libbpf_tools_runqlat_is_kept_in_the_report_and_the_capture(tmp_path):
    capture = tmp_path / "a.mitrace"
    napper = ("/usr/bin/python3", "-c", "import time\nfor _ in range(300): time.sleep(0.01)")
    text = mitrace("faults", "--with", "runqlat", "-o", capture, "--", *napper).stdout
    report = json.loads(mitrace("report", capture, "--json").stdout)
    (kept,) = report["companions"]
    assert kept["command"] == f"runqlat -p {report['processes'][0]['pid']}"
    assert kept["status"] == "ok"
    assert "distribution" in kept["output"]
    assert f"$ {kept['command']}" in text


@pytest.mark.parametrize(
    ("body", "status", "output"),
    [
        (
            "trap '' INT; echo no kprobes >&2; READY; exit 7",
            "failed with exit code 7",
            "no kprobes",
        ),
        ("trap '' INT; echo stuck; READY; sleep 600", "hung, and was killed", "stuck"),
        ("trap '' INT; yes | head -c 9000000; READY", "ok", "bytes left out"),
    ],
    ids=["fails", "hangs", "floods"],
)
def test_a_bad_tool_is_reported_and_spoils_nothing(tmp_path, idle, body, status, output):
    with Trace("faults", "-p", idle.pid, "--with", "runqlat", env=stand_in(tmp_path, body)) as it:
        pid = started(tmp_path)
    (kept,) = it.report["companions"]
    assert kept["status"] == status
    assert output in kept["output"]
    assert len(kept["output"]) < 100_000
    assert (f"runqlat {status}." in it.report["quality"]["notes"]) == (status != "ok")
    assert "faults.ok" in verdicts(it.report)
    assert is_gone(pid)


def test_a_tool_does_not_outlive_kill_9(tmp_path, idle):
    env = stand_in(tmp_path, "READY; exec sleep 600")
    with Trace("faults", "-p", idle.pid, "--with", "runqlat", env=env) as trace:
        pid = started(tmp_path)
        assert not is_gone(pid)
        trace.stop(signal.SIGKILL, expect=-signal.SIGKILL)
    wait_until(lambda: is_gone(pid))


def test_with_nothing_installed_all_else_works_and_the_package_is_named():
    asked = ("--with", "runqlat,compactsnoop", "--json")
    report = json.loads(mitrace("triage", *asked, "--", "/bin/true", prefix=WITHOUT_TOOLS).stdout)
    notes = " ".join(report["quality"]["notes"])
    assert report["total"]["faults"]["count"] > 0
    assert "runqlat is not installed: install libbpf-tools or bpfcc-tools" in notes
    assert "compactsnoop is not installed: install bpfcc-tools" in notes


def test_doctor_lists_what_is_installed():
    def tools(*prefix):
        return json.loads(mitrace("doctor", "--json", prefix=prefix).stdout)["tools"]

    assert tools()["compactsnoop"] == "compactsnoop-bpfcc"
    assert all(tools().values())
    assert not any(tools(*WITHOUT_TOOLS).values())


def test_an_unknown_tool_is_wrong_usage():
    assert "not one of runqlat" in mitrace("tcp", "--with", "rm", "--", "true", expect=2).stderr


def test_in_a_pid_namespace_no_tool_is_aimed_at_the_wrong_process(tmp_path):
    inside = ["unshare", "--pid", "--fork", "--mount-proc"]
    command = ("faults", "--json", "--with", "runqlat", "--", "true")
    said = mitrace(*command, prefix=inside, env=stand_in(tmp_path, "READY")).stdout
    assert json.loads(said)["companions"][0]["status"].startswith("was not run")
    assert not (tmp_path / "pid").exists()
