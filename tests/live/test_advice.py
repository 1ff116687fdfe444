"""Advice that needs no guest is run as printed. tests/vm/test_advice.py has the rest."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.servers.stage import Stage
from tests.support.cgroup import Cgroup
from tests.support.cli import Trace, commands, mitrace, paste, verdict, verdicts
from tests.support.network import DEVICE, FAR, MB, NEAR, PORT, Network, lossy_sender, trace_sender
from tests.support.observe import check_advice
from tests.support.workload import ROOT, Workload, workload_path

pytestmark = pytest.mark.host_only

# Each takes 24 MB and frees it, over and over.
CHURNS = {
    "php": [
        "php",
        "-n",
        "-r",
        'for ($n = 0; $n < 30; $n++) { $s = str_repeat("x", 24 << 20); unset($s); }',
    ],
    "python": [
        sys.executable,
        "-Sc",
        "for _ in range(30): [b'x' * (400 + n % 2) for n in range(60000)]",
    ],
    "glibc": [workload_path("fault_kinds"), "malloc", 24, 30],
}


def check_settings(*program):
    def trace(settings):
        done = mitrace("faults", "--json", "--", *program, env=os.environ | settings, input="")
        return json.loads(done.stdout)

    before = trace({})
    printed = commands(verdict(before, "faults.storm"))[0]
    after = trace(dict(word.split("=", 1) for word in printed.split()))
    assert after["total"]["faults"]["count"] < before["total"]["faults"]["count"] / 3


@pytest.mark.parametrize("allocator", CHURNS)
@pytest.mark.quick("glibc")
def test_the_settings_fit_the_allocator(allocator):
    check_settings(*CHURNS[allocator])


@pytest.mark.slow
def test_the_settings_fit_gos_runtime(tmp_path):
    source = ROOT / "tests/workloads/languages/garbage.go"
    subprocess.run(["go", "build", "-o", tmp_path / "garbage", source], check=True)
    check_settings(tmp_path / "garbage")


@pytest.mark.slow
def test_the_settings_fit_jemalloc():
    churn = "redis.call('setrange', 'k', 24000000, 'x') redis.call('del', 'k')"

    def trace(*settings):
        with Stage() as stage:
            with Trace("faults", "-p", stage.redis(prefix=["env", *settings])) as trace:
                stage.run("redis-cli", "-r", 30, "eval", churn, 0)
            return trace.report

    before = trace()
    after = trace(*commands(verdict(before, "faults.storm"))[0].split())
    assert after["total"]["faults"]["count"] < before["total"]["faults"]["count"] / 3


@pytest.mark.slow
def test_the_limit_of_a_cgroup_of_this_hosts_version():
    """A mapped file of 24 MB is read over and over, with room for 16."""
    with Cgroup("memory") as cgroup, tempfile.NamedTemporaryFile(dir=ROOT / "build") as file:
        file.truncate(24 * MB)
        cgroup.limit_memory(16 * MB)

        def stage():
            with (
                Workload("slow_faults", "scan", 24, file.name, prefix=cgroup.prefix) as reader,
                Trace("faults", "-p", reader.pid) as trace,
            ):
                reader.go()
            return trace.report

        check_advice("faults.reclaim", stage)


@pytest.mark.slow
def test_mtr_probes_the_port_that_loses_from_inside_the_namespace():
    with lossy_sender() as (sender, net):
        (mtr, *_) = commands(verdict(trace_sender(sender, net)[0].report, "tcp.loss"))
        net.far.firewall(f"tcp dport {PORT} counter")
        hops = json.loads(paste(f"{mtr} --json -n -c 1 -G 1"))["report"]["hubs"]
        assert [hop["host"] for hop in hops] == [FAR]
        assert re.search("packets [1-9]", net.far.run("nft", "list", "ruleset"))


def test_the_firewall_that_drops_what_comes_in_is_shown():
    with Network() as net, net.far.sink() as sink, net.near.client(FAR, MB) as sender:
        net.far.drop(1, of=20)
        with Trace("tcp", "-p", sink.pid) as trace:
            sender.go()
        links, rules = map(paste, commands(verdict(trace.report, "tcp.loss"))[:2])
    assert DEVICE in links
    assert "drop" in rules


@pytest.mark.slow
def test_a_qdisc_is_shown_and_a_higher_limit_ends_its_drops():
    def stage(limit):
        net.near.qdisc(f"tbf rate 8mbit burst 3k limit {limit}")
        with net.near.client(FAR, MB // 2) as sender:
            report = trace_sender(sender, net)[0].report
            found = (it for it in report["verdicts"] if it["id"] == "tcp.loss")
            return "".join(paste(commands(it)[0]) for it in found)

    with Network() as net, net.far.sink():
        assert re.search(r"tbf .* rate 8Mbit(.|\n)*dropped [1-9]", stage("2k"))
        assert stage("1m") == ""
        assert "tbf" in stage("2k")


# It accepts ten connections a second.
BURSTY_SERVER = f"""
import socket, sys, time
listener = socket.create_server(("", {PORT}), backlog=int(sys.argv[1]))
print("ready", flush=True)
while time.sleep(0.1) or listener.accept():
    pass
"""


@pytest.mark.slow
def test_a_burst_overflows_until_the_backlog_and_its_cap_are_both_raised():
    def stage(backlog, cap):
        net.near.run("sysctl", f"net.core.somaxconn={cap}")
        program = Path(sys.executable), "-c", BURSTY_SERVER, backlog
        with (
            Workload(*program, prefix=net.near.prefix) as server,
            net.far.client(NEAR, 0, "knock", connections=40) as knocker,
        ):
            with Trace("tcp", "-p", server.pid) as trace:
                knocker.go()
            knocker.finish()
            if "tcp.listen-overflow" not in verdicts(trace.report):
                return False
            *_, nstat = commands(verdict(trace.report, "tcp.listen-overflow"))
            counted = net.near.counter("TcpExtListenOverflows")
            assert f" {counted} " in paste(nstat)
            return True

    with Network() as net:
        overflows = [stage(*sizes) for sizes in ((4, 4), (64, 4), (64, 64), (4, 4))]
    assert overflows == [True, True, False, True]
