"""Debian's Redis and BIND 9, on the loopback interface of a network namespace of their own."""

import re
import subprocess

import pytest

from tests.support.cli import PATIENCE_S, Trace, verdict, verdicts
from tests.support.servers import ALONE, server

pytestmark = pytest.mark.host_only

REQUESTS, QUERIES = 1000, 200
NAMED_CONF = """
options {{
    directory "{folder}"; pid-file none; session-keyfile none;
    listen-on port 5353 {{ 127.0.0.1; }}; listen-on-v6 {{ none; }};
    recursion no; dnssec-validation no; notify no;
}};
controls {{ }};
zone "lab.test" {{ type primary; file "zone"; }};
"""
ZONE = """\
$TTL 60
@ SOA ns root 1 60 60 60 60
@ NS ns
ns A 127.0.0.1
www A 127.0.0.1
"""


def beside(pid, *argv):
    argv = ["nsenter", "--net", "--target", str(pid), *map(str, argv)]
    return subprocess.run(argv, capture_output=True, text=True, check=True, timeout=PATIENCE_S)


def succeeded(report, *names):
    by_name = report["total"]["syscalls"]["by_name"]
    return sum(by_name[it]["count"] - by_name[it]["errors"] for it in names if it in by_name)


@pytest.fixture
def redis(tmp_path):
    argv = ("redis-server", "--bind", "127.0.0.1", "--save", "", "--dir", tmp_path)
    with server(*ALONE, *argv, ready="Ready to accept connections") as process:
        yield process.pid


def test_an_idle_redis_is_waiting_and_not_costly(redis):
    with Trace("syscalls", "-p", redis, "-d", 2, "--budget", "off") as trace:
        trace.stop(how=None)

    assert verdicts(trace.report, "info") in ([], ["cpu.waiting"])
    found = verdict(trace.report, "syscalls.ok")
    assert re.search("waiting in .*epoll_", " ".join([found["summary"], *found["evidence"]]))
    by_name = trace.report["total"]["syscalls"]["by_name"]
    (epoll,) = [call for name, call in by_name.items() if name.startswith("epoll_")]
    assert epoll["asleep_ns"] > 10 * epoll["cpu_ns"]


def test_redis_reads_and_writes_once_a_request(redis):
    with Trace("syscalls", "-p", redis, "--budget", "off") as trace:
        beside(redis, "redis-benchmark", "-t", "set", "-c", 1, "-n", REQUESTS, "-q")

    # Its timer reads a file in /proc ten times a second.
    timer_reads = 20 * trace.report["duration_ns"] / 1e9
    assert REQUESTS <= succeeded(trace.report, "write") <= REQUESTS + 20
    assert REQUESTS <= succeeded(trace.report, "read") <= REQUESTS + 20 + timer_reads
    assert 0 < trace.report["total"]["syscalls"]["entry_exit_share"] < 1


def test_bind_sends_one_reply_for_each_of_dnsperfs_queries(tmp_path):
    (tmp_path / "named.conf").write_text(NAMED_CONF.format(folder=tmp_path))
    (tmp_path / "zone").write_text(ZONE)
    (tmp_path / "queries").write_text("www.lab.test A\n" * QUERIES)
    named = ("/usr/sbin/named", "-g", "-n", 2, "-c", tmp_path / "named.conf")
    # One query at a time, or it would send several replies in one call.
    load = ("-s", "127.0.0.1", "-p", 5353, "-d", tmp_path / "queries", "-q", 1, "-t", 60)

    with (
        server(*ALONE, *named, ready=r" running$") as bind,
        Trace("syscalls", "-p", bind.pid, "--budget", "off") as trace,
    ):
        output = beside(bind.pid, "dnsperf", *load).stdout

    answered = int(re.search(r"Queries completed: +(\d+)", output)[1])
    assert answered == QUERIES
    # The client can have the last reply, and stop the trace, before the server's call returns.
    # BIND also makes one call that sends no reply, which syscount counts too.
    assert answered - 2 <= succeeded(trace.report, "sendmsg", "sendmmsg") <= answered + 1
    assert 0 < trace.report["total"]["syscalls"]["entry_exit_share"] < 1
