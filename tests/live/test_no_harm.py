"""The probes go on time whatever hangs, and attaching crowds nobody out."""

import fcntl
import json
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.cli import MITRACE, Trace, verdicts
from tests.support.refusal import altered
from tests.support.waiting import wait_until
from tests.support.workload import ON_ONE_CPU, Workload

pytestmark = pytest.mark.host_only
PATIENCE_S = 60

# The main thread sleeps where no signal reaches it, as it would on a dead file server: in vfork.
STUCK = """
import os, time
from mitrace.trace import {module} as module
real = module.{function}
def stuck(*arguments):
    module.{function} = real
    import ctypes
    libc, actions = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.posix_spawn_file_actions_init(actions)
    libc.posix_spawn_file_actions_addopen(actions, 0, {fifo!r}, os.O_RDONLY, 0)
    argv = (ctypes.c_char_p * 2)(b"true")
    libc.posix_spawnp(ctypes.byref(ctypes.c_int()), b"true", actions, None, argv, argv)
    return real(*arguments)
module.{function} = stuck
"""


def hooks(pid):
    """How many of its programs are on a tracepoint or a perf event."""
    found = 0
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            info = Path(f"/proc/{pid}/fdinfo/{descriptor.name}").read_text()
            found += bool(re.search(r"link_type:\s+(raw_tracepoint|tracing)", info))
            found += "perf_event" in os.readlink(descriptor)
    return found


@contextmanager
def full_pipe():
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1)))
    try:
        yield writer
    finally:
        os.close(reader)
        os.close(writer)


@contextmanager
def started(*arguments, **popen):
    with subprocess.Popen([MITRACE, *map(str, arguments)], **popen) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("ending", ["duration", "signal"])
@pytest.mark.parametrize(
    ("module", "function"), [("session", "Session._wait_until"), ("core", "add_usage")]
)
@pytest.mark.quick("core-add_usage-duration", "session-Session._wait_until-signal")
def test_the_probes_go_while_the_main_thread_is_stuck(tmp_path, ending, module, function):
    os.mkfifo(fifo := tmp_path / "fifo")
    code = STUCK.format(module=module, function=function, fifo=bytes(fifo))
    options = ["-i", "0.5", "-d", 1 if ending == "duration" else 0]
    with (
        Workload("busy", 0) as idle,
        Trace("triage", "-p", idle.pid, *options, prefix=altered(f"exec({code!r})")) as trace,
    ):
        pid = trace.process.pid
        try:
            stat = Path(f"/proc/{pid}/stat")
            wait_until(
                lambda: ") D " in stat.read_text(), "the main thread never got stuck", PATIENCE_S
            )
            if ending == "signal":
                assert hooks(pid)
                trace.process.terminate()
            wait_until(lambda: not hooks(pid), "the probes are still attached", PATIENCE_S)
            assert ") D " in stat.read_text()
        finally:
            fifo.write_bytes(b"")
        trace.stop(how=None)
    assert not trace.report["quality"]["cut_short"]
    # Stuck in the middle of an interval's end, it is left with time that no probe saw.
    assert ("no-data" in verdicts(trace.report)) == (module == "core")


@pytest.mark.slow
def test_the_report_comes_though_nobody_reads_standard_error():
    with (
        Workload("busy", 0) as idle,
        full_pipe() as stalled,
        started(
            "triage", "-p", idle.pid, "-d", 2, "--json", stdout=subprocess.PIPE, stderr=stalled
        ) as process,
    ):
        report = json.loads(process.communicate(timeout=PATIENCE_S)[0])
    assert (process.returncode, report["quality"]["cut_short"]) == (0, False)


def test_top_ends_on_a_signal_though_nobody_reads_its_frames():
    with (
        Workload("busy", 0) as idle,
        full_pipe() as stalled,
        started("top", "-p", idle.pid, "-i", "0.1", stdout=stalled, stderr=subprocess.PIPE) as top,
    ):
        assert top.stderr.readline().startswith(b"Tracing")
        time.sleep(1)
        top.send_signal(signal.SIGTERM)
        assert top.wait(PATIENCE_S) == 0


def test_attaching_takes_less_of_a_shared_cpu_than_a_busy_program_would():
    """That would take as much as the spinner, which is in our session so that they compete."""

    def cpu_ticks(pid):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    spin = [*map(str, ON_ONE_CPU), "sh", "-c", "while :; do :; done"]
    with subprocess.Popen(spin) as spinner:
        try:
            with Trace("triage", "-p", spinner.pid, prefix=ON_ONE_CPU) as trace:
                ours, its = cpu_ticks(trace.process.pid), cpu_ticks(spinner.pid)
        finally:
            spinner.kill()
    assert ours < 0.75 * its
