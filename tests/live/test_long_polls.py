"""Clients of a real Redis that wait for work, and ones that it holds up."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.cli import mitrace, verdict, verdicts
from tests.support.network import Side
from tests.support.servers import ALONE, server
from tests.support.waiting import wait_until

pytestmark = pytest.mark.host_only


@pytest.fixture
def redis():
    settings = ["--save", "", "--enable-debug-command", "yes"]
    with server(*ALONE, "redis-server", *settings, ready="ready to accept") as process:
        yield Side(process.pid)


@contextmanager
def client(redis, *argv):
    with subprocess.Popen([*redis.prefix, *map(str, argv)], stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def redis_cli(*words):
    return ["redis-cli", "-r", -1, *words]


def redis_py(call):
    loop = f"import redis\nr = redis.Redis('127.0.0.1')\nwhile True: r.{call}"
    return ["/usr/bin/python3", "-c", loop]


def traced_client(redis, argv, command):
    """From when Redis itself says that the client has sent that command."""
    with client(redis, *argv) as pid:
        wait_until(lambda: f"cmd={command} " in redis.run("redis-cli", "client", "list"))
        return json.loads(mitrace("waits", "-p", pid, "-d", 3, "--json").stdout)


@pytest.mark.parametrize("timeout_s", [0, 1])
@pytest.mark.quick("0")
def test_a_worker_in_a_known_blocking_pop_is_idle(redis, timeout_s):
    report = traced_client(redis, redis_py(f"blpop('jobs', {timeout_s})"), "blpop")

    assert not verdicts(report, "warning")
    assert "unclear" not in verdicts(report)
    parts_ns = report["total"]["account"]["parts_ns"]
    assert parts_ns["idle"] > 0.9 * sum(filter(None, parts_ns.values()))


def test_a_worker_whose_jobs_come_as_often_as_a_slow_peers_answers_is_idle(redis):
    with client(redis, *redis_cli("-i", 0.2, "lpush", "jobs", "job")):
        report = traced_client(redis, redis_py("brpop('jobs')"), "brpop")
    assert not verdicts(report, "warning")


@pytest.mark.parametrize(
    ("argv", "command"),
    [
        (redis_cli("blpop", "jobs", 0), "blpop"),
        (redis_cli("blpop", "jobs", 1), "blpop"),
        (redis_py("xread({'jobs': '$'}, block=1000)"), "xread"),
    ],
)
@pytest.mark.quick("argv0-blpop")
def test_what_may_be_a_long_poll_is_unclear(redis, argv, command):
    report = traced_client(redis, argv, command)

    assert not verdicts(report, "warning")
    assert "long poll" in verdict(report, "unclear")["summary"]


@pytest.mark.parametrize(
    ("argv", "sleep_s"),
    [(redis_cli("get", "key"), 0.2), (redis_py("get('key')"), 0.2), (redis_py("get('key')"), 1)],
)
@pytest.mark.quick("argv0-0.2")
def test_a_slow_redis_alarms_its_client(redis, argv, sleep_s):
    with client(redis, *redis_cli("debug", "sleep", sleep_s)):
        report = traced_client(redis, argv, "get")
    assert verdict(report, "waits.dependency")["level"] == "critical"
