"""Each TCP verdict on its staged incident and on a healthy look-alike. Guests stage SACK's."""

import pytest

from tests.support.cli import Trace, folded, verdict, verdicts
from tests.support.network import FAR, MB, NEAR, PORT, Network, lossy_sender, trace_sender
from tests.support.waiting import wait_until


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


def test_a_full_qdisc_is_called_a_local_drop():
    with Network() as net, net.far.sink(), net.near.client(FAR, MB) as sender:
        net.near.qdisc("tbf rate 4mbit burst 3k limit 2k")
        report = trace_sender(sender, net)[0].report
        drops = net.near.qdisc_drops()
    assert "local drop: the tbf qdisc" in verdict(report, "tcp.loss")["summary"]
    assert report["system"]["tcp"]["interfaces"][0]["qdisc_drops"] == drops > 0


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
