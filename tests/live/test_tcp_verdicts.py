"""Each TCP verdict on its staged incident and on a healthy look-alike. Guests stage SACK's."""

import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from mitrace.probes.tcp.namespace import Namespace

from tests.support.cli import Trace, folded, verdict, verdicts
from tests.support.network import (
    DATA,
    DEVICE,
    FAR,
    MB,
    NEAR,
    PORT,
    Network,
    lossy_sender,
    trace_sender,
)
from tests.support.waiting import wait_until
from tests.support.workload import Workload


def tcp_verdicts(report, at_least="ok"):
    return [id_ for id_ in verdicts(report, at_least) if id_.startswith("tcp.")]


def test_loss_on_the_path_is_named_with_its_peer():
    with lossy_sender() as (sender, net):
        trace, truth = trace_sender(sender, net)
    assert tcp_verdicts(trace.report, "warning") == ["tcp.loss"]
    summary = verdict(trace.report, "tcp.loss")["summary"]
    assert FAR in summary
    assert "on the path" in summary
    # The sender does nothing but wait for its timers.
    assert 0.8 < trace.report["total"]["tcp"]["recovery_ns"] / truth["elapsed_ns"] < 1.02


@pytest.mark.host_only
def test_folded_output_is_process_peer_and_kind():
    with lossy_sender() as (sender, net):
        trace, truth = trace_sender(sender, net, format="folded")
    stacks = folded(trace.stdout)
    assert {stack[:2] for stack in stacks} == {("traffic", FAR)}
    assert {stack[2] for stack in stacks} <= {"[timeout]", "[tail-loss probe]"}
    assert 0.8 < sum(stacks.values()) * 1000 / truth["elapsed_ns"] < 1.02


def test_sack_off_without_loss_raises_no_warning():
    with Network() as net, net.far.sink(), net.near.client(FAR, MB // 4) as sender:
        net.near.sysctl(tcp_sack=0)
        report = trace_sender(sender, net)[0].report
    assert report["host"]["tcp_sack"] is False
    assert report["total"]["tcp"]["sent_bytes"] >= MB // 4
    assert tcp_verdicts(report, "warning") == []


@pytest.mark.slow
def test_a_full_qdisc_is_called_a_local_drop():
    with Network() as net, net.far.sink(), net.near.client(FAR, MB) as sender:
        net.near.qdisc("tbf rate 4mbit burst 3k limit 2k")
        report = trace_sender(sender, net)[0].report
        drops = net.near.qdisc_drops()
    assert "local drop: the tbf qdisc" in verdict(report, "tcp.loss")["summary"]
    assert report["system"]["tcp"]["interfaces"][0]["qdisc_drops"] == drops > 0


def test_an_interfaces_drops_are_those_that_ip_shows():
    with Network() as net, closing(Namespace(net.near.pid)) as near:
        # A veth pair drops what is too long for the far end, and both ends count that.
        net.far.run("ip", "link", "set", DEVICE, "mtu", 1280)
        for side, address, packets in ((net.near, FAR, 20), (net.far, NEAR, 3)):
            side.run("ip", "link", "set", DEVICE, "mtu", 2000)
            side.run("bash", "-c", f"head -c 1400 /dev/zero >/dev/udp/{address}/9;" * packets)
            side.run("ip", "link", "set", DEVICE, "mtu", 1280)
        drops = near.snapshot().interfaces[DEVICE].drops
        (link,) = json.loads(net.near.run("ip", "-json", "-stats", "link", "show", DEVICE))
    shown = [link["stats64"][way]["dropped"] for way in ("tx", "rx")]
    assert [drops["tx_drops"], drops["rx_drops"]] == shown
    assert shown[0] > shown[1] >= 3  # a few more are dropped as the link comes up


def test_a_server_that_does_not_accept_overflows_and_one_that_does_is_ok():
    with (
        Network() as net,
        net.near.server("deaf") as deaf,
        net.near.sink(PORT + 1) as healthy,
        net.far.client(NEAR, 0, "knock", connections=10) as knocker,
        net.far.client(NEAR, 100, connections=10, port=PORT + 1) as caller,
        Trace("tcp", "-p", deaf.pid, healthy.pid) as trace,
    ):
        caller.go()
        knocker.go()
        wait_until(lambda: net.near.counter("TcpExtListenOverflows") >= 8)
        knocker.finish()
        overflows = net.near.counter("TcpExtListenOverflows")

    found = verdict(trace.report, "tcp.listen-overflow")
    assert found["level"] in ("warning", "critical")
    assert f":{PORT} " in found["summary"]
    drops = {it["pid"]: it["tcp"]["listen_drops"] for it in trace.report["processes"]}
    assert drops == {deaf.pid: overflows, healthy.pid: 0}


@pytest.mark.host_only
@pytest.mark.parametrize("lossy", [True, False])
def test_loss_on_the_way_in_is_seen_at_the_receiver(lossy):
    with Network() as net, net.far.sink() as sink, net.near.client(FAR, MB) as sender:
        if lossy:
            net.far.drop(1, of=20)
        with Trace("tcp", "-p", sink.pid) as trace:
            sender.go()
        out_of_order = net.far.counter("TcpExtTCPOFOQueue")
    assert trace.report["total"]["tcp"]["out_of_order"] == pytest.approx(out_of_order, rel=0.05)
    assert tcp_verdicts(trace.report, "warning") == ["tcp.loss"] * lossy
    if lossy:
        assert NEAR in verdict(trace.report, "tcp.loss")["summary"]


@pytest.mark.host_only
def test_a_containers_packets_that_the_hosts_qdisc_drops_are_a_local_drop():
    """`far` plays the host, and mitrace runs there. What comes in leaves again through a qdisc."""
    with (
        Network() as net,
        net.far.sink(),
        net.near.client(FAR, 10_000, "patient", connections=4) as sender,
    ):
        for command in (
            "ip link add uplink up type ifb",
            "tc qdisc add dev uplink root tbf rate 4mbit burst 2k limit 2k",
            f"tc qdisc add dev {DEVICE} ingress",
            f"tc filter add dev {DEVICE} ingress u32 match u32 0 0 "
            "action mirred egress redirect dev uplink",
        ):
            net.far.run(*command.split())
        with Trace("tcp", "-p", sender.pid, prefix=net.far.prefix) as trace:
            sender.go()
    assert "the tbf qdisc on uplink of the host" in verdict(trace.report, "tcp.loss")["summary"]


MPTCP_SERVER = f"""
import socket, sys
listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262)
listener.bind(("", {PORT}))
listener.listen(1)
print("ready", flush=True)
if sys.stdin.readline():
    connection = listener.accept()[0]
    connection.sendall(bytes(300_000))
    print("{{}}", flush=True)
    sys.stdin.readline()
"""
MPTCP_CLIENT = f"""
import socket, sys
print("ready", flush=True)
sys.stdin.readline()
connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262)
connection.connect(("{NEAR}", {PORT}))
connection.makefile("rb").read(300_000)
print("{{}}", flush=True)
sys.stdin.readline()
"""


@pytest.mark.host_only
def test_an_mptcp_listener_overflows_like_any_other():
    with (
        Network() as net,
        Workload(Path(sys.executable), "-c", MPTCP_SERVER, prefix=net.near.prefix) as deaf,
        net.far.client(NEAR, 0, "knock", connections=10) as knocker,
        Trace("tcp", "-p", deaf.pid) as trace,
    ):
        knocker.go()
        wait_until(lambda: net.near.counter("TcpExtListenOverflows") >= 8)
    assert tcp_verdicts(trace.report, "warning") == ["tcp.listen-overflow"]


@pytest.mark.host_only
def test_retransmits_on_what_an_mptcp_listener_accepts_are_counted():
    with (
        Network() as net,
        Workload(Path(sys.executable), "-c", MPTCP_SERVER, prefix=net.near.prefix) as server,
        Workload(Path(sys.executable), "-c", MPTCP_CLIENT, prefix=net.far.prefix) as reader,
        Trace("tcp", "-p", server.pid) as trace,
    ):
        net.far.drop(1, of=20, match=f"tcp sport {PORT} {DATA}")
        reader.start()
        server.go()
        reader.result()
        # MPTCP has a timer of its own, by which it can go on sending what has arrived already.
        at_least = net.near.counter("TcpRetransSegs")
        trace.stop()
        at_most = net.near.counter("TcpRetransSegs")
    assert 0 < at_least <= trace.report["total"]["tcp"]["retransmits"] <= at_most
