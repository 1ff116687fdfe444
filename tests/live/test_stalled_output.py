"""A reader that stalls holds up neither the trace nor its report."""

import fcntl
import os
import signal
import subprocess

import pytest

from tests.support.cli import MITRACE, PATIENCE_S, Trace
from tests.support.waiting import wait_until_asleep
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only


@pytest.fixture
def idle():
    with Workload("busy", 100) as workload:
        yield workload


@pytest.fixture
def stalled():
    """A pipe that is full and never read, as the arguments of `-o >(sleep inf)`."""
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    yield ("-o", f"/dev/fd/{writing}"), {"pass_fds": [writing]}
    os.close(reading)
    os.close(writing)


@pytest.mark.slow
def test_the_trace_ends_on_time_with_its_report(idle, stalled):
    output, popen = stalled
    with Trace("faults", "-p", idle.pid, "-d", "500ms", *output, **popen) as trace:
        trace.stop(how=None, expect=4)
    assert trace.report["duration_ns"] > 0
    assert "did not answer for 10 s. The capture is cut short" in trace.stderr


@pytest.mark.slow
def test_a_signal_ends_export(idle, stalled):
    output, popen = stalled
    options = ("-p", idle.pid, "--probe", "faults", "--listen", 0, *output)
    with Trace("export", *options, format=None, **popen) as export:
        export.stop(signal.SIGTERM, expect=4)
    assert "The capture is cut short" in export.stderr


def test_a_fifo_with_no_reader_is_waited_for_only_until_a_signal(tmp_path, idle):
    os.mkfifo(tmp_path / "pipe")
    argv = [MITRACE, "faults", "-v", "-p", str(idle.pid), "-o", tmp_path / "pipe"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as waiting:
        try:
            waiting.stderr.readline()
            wait_until_asleep(waiting.pid)
            waiting.terminate()
            assert waiting.wait(PATIENCE_S) == 130
        finally:
            waiting.kill()
