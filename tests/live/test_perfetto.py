"""`--format perfetto` on a live server, against its client's own clock."""

import signal
import subprocess
import time

import pytest
from mitrace.units import MS

from tests.support.askers import answering
from tests.support.cli import MITRACE, PATIENCE_S, mitrace
from tests.support.perfetto import Timeline

pytestmark = pytest.mark.host_only


def test_a_slow_request_lies_where_its_client_saw_it_and_the_capture_gives_the_same(tmp_path):
    path = tmp_path / "slow.mitrace"
    with answering() as (pid, connect):
        argv = [MITRACE, "requests", "-p", str(pid), "-d", "1m", "--format", "perfetto", "-o", path]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as trace:
            assert trace.stderr.readline().startswith(b"Tracing ")
            with connect() as client:
                client.ask("wait 1", times=5)
                asked_ns = time.time_ns()
                client.ask("wait 300")
                answered_ns = time.time_ns()
            trace.send_signal(signal.SIGINT)
            content, _ = trace.communicate(timeout=PATIENCE_S)
    slowest = max(Timeline(content).of("request"), key=lambda it: it.duration_ns)
    span = max(slowest.children, key=lambda it: it.duration_ns)

    assert asked_ns - 20 * MS <= slowest.start_ns <= answered_ns - 280 * MS
    assert 290 * MS <= slowest.duration_ns <= answered_ns - asked_ns + 20 * MS
    assert (span.details["part"], span.details["function"]) == ("timer", "retry_later")
    assert mitrace("report", path, "--format", "perfetto", text=False).stdout == content
