"""Retransmits are charged to the socket's owner, and add up to the kernel's own count."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.cli import Trace, process
from tests.support.network import DATA, FAR, FAR_V6, MB, NEAR, OTHER_FAR, PORT, Network
from tests.support.waiting import wait_until

CLEAN_PORT, SERVED_PORT, FORKED_PORT = PORT + 1, PORT + 2, PORT + 3
SIZE = MB // 2


@pytest.fixture(
    scope="module",
    params=[False, pytest.param(True, marks=pytest.mark.lab_full)],
    ids=["offloads-off", "offloads-on"],
)
def scene(request):
    """One trace of every way to come by a socket, beside a bystander that keeps a CPU busy."""
    with Network(offloads=request.param) as net, ExitStack() as stack:
        near, far, start = net.near, net.far, stack.enter_context
        start(far.sink())
        start(far.sink(CLEAN_PORT))
        clients = {
            style: start(near.client(FAR, SIZE, style))
            for style in ("send", "early", "inherited", "shared", "abandon")
        }
        clients["ipv6"] = start(near.client(FAR_V6, SIZE))
        clients["short"] = start(near.client(OTHER_FAR, SIZE // 16, connections=16))
        server = start(near.server("serve", SIZE, port=SERVED_PORT))
        forker = start(near.server("serve-forked", SIZE, port=FORKED_PORT))
        fetchers = [start(far.client(NEAR, 0, port=port)) for port in (SERVED_PORT, FORKED_PORT)]
        bystander = start(near.client(FAR, 100, "chatter", port=CLEAN_PORT))
        far.drop(1, of=8 if request.param else 40, match=f"tcp dport != {CLEAN_PORT} {DATA}")

        traced = clients | {"server": server, "forker": forker, "bystander": bystander}
        pids = {name: workload.pid for name, workload in traced.items()}
        truths, segments = {}, {}
        with Trace("tcp", "-p", ",".join(map(str, pids.values()))) as trace:
            bystander.start()
            # One at a time, so that the namespace's counter says what each one retransmitted.
            for name, workload in (clients | dict(zip(["server", "forker"], fetchers))).items():
                before = near.counter("TcpRetransSegs")
                truths[name] = workload.go()
                near.wait_until_quiet(but_port=CLEAN_PORT)
                segments[name] = near.counter("TcpRetransSegs") - before
            truths["bystander"] = bystander.go()
        return SimpleNamespace(
            report=trace.report,
            tcp={name: process(trace.report, pid)["tcp"] for name, pid in pids.items()},
            truths=truths,
            segments=segments,
            total=near.counter("TcpRetransSegs"),
        )


def about(segments):
    return pytest.approx(segments, rel=0.01, abs=1)


def test_the_total_is_the_namespaces(scene):
    assert scene.total > 50
    assert scene.report["total"]["tcp"]["retransmits"] == pytest.approx(scene.total, rel=0.02)
    assert scene.report["quality"]["lost"].keys() <= {"skipped_runs"}


@pytest.mark.parametrize("name", ["send", "early", "ipv6", "short", "abandon", "server"])
def test_the_owner_is_charged(scene, name):
    assert scene.segments[name] > 1
    assert scene.tcp[name]["retransmits"] == about(scene.segments[name])
    assert scene.tcp[name]["recovery_ns"] > 0


def test_a_busy_bystander_is_charged_only_with_its_own(scene):
    assert scene.tcp["bystander"]["sent"] > 0
    assert scene.tcp["bystander"]["retransmits"] == scene.truths["bystander"]["retransmits"]
    assert all(it["pid"] for it in scene.report["processes"])


def test_an_inherited_socket_is_charged_to_the_child(scene):
    child = process(scene.report, scene.truths["inherited"]["child"])["tcp"]
    assert child["retransmits"] == about(scene.segments["inherited"])
    assert scene.tcp["inherited"]["retransmits"] == 0


def test_a_child_that_exits_without_closing_is_charged_and_not_the_listener(scene):
    charged = [
        it["tcp"]["retransmits"]
        for it in scene.report["processes"]
        if any(row["local"] == f"{NEAR}:{FORKED_PORT}" for row in it["tcp"]["connections"])
    ]
    assert charged == [about(scene.segments["forker"])]
    assert scene.tcp["forker"]["connections"] == []


def test_a_socket_shared_across_fork_is_counted_once(scene):
    child = process(scene.report, scene.truths["shared"]["child"])["tcp"]
    parent = scene.tcp["shared"]
    assert parent["retransmits"] + child["retransmits"] == scene.truths["shared"]["retransmits"]
    first_sends = (it["sent_bytes"] - it["retransmitted_bytes"] for it in (parent, child))
    assert sum(first_sends) == 2 * SIZE


@pytest.mark.parametrize("name", ["send", "early", "short", "abandon", "server"])
def test_bytes_sent_are_the_payload_and_its_retransmits(scene, name):
    tcp = scene.tcp[name]
    assert tcp["sent_bytes"] - tcp["retransmitted_bytes"] == SIZE
    assert tcp["retransmit_share"] == tcp["retransmits"] / tcp["sent"]


def test_a_connection_is_described(scene):
    (connection,) = scene.tcp["ipv6"]["connections"]
    assert connection["remote"] == f"[{FAR_V6}]:{PORT}"
    assert connection["retransmits"] == scene.truths["ipv6"]["retransmits"]
    assert connection["sent"] == scene.tcp["ipv6"]["sent"]
    assert (connection["sack"], connection["congestion_control"]) == (True, "cubic")
    assert 0 < connection["rtt_ns"] < scene.truths["ipv6"]["elapsed_ns"]


def test_peers_kinds_and_connections_each_add_up(scene):
    tcp = scene.report["total"]["tcp"]
    assert {peer["address"] for peer in tcp["peers"]} == {FAR, OTHER_FAR, FAR_V6}
    for parts in (
        tcp["peers"],
        tcp["kinds"].values(),
        [*tcp["connections"], tcp["other_connections"]],
    ):
        assert sum(part["retransmits"] for part in parts) == tcp["retransmits"]
        assert sum(part["recovery_ns"] or 0 for part in parts) == tcp["recovery_ns"]


def test_percentiles_of_one_connection_are_its_total(scene):
    tcp = scene.tcp["send"]
    assert tcp["per_connection"]["count"] == 1
    assert tcp["per_connection"]["p50_ns"] == pytest.approx(tcp["recovery_ns"], rel=0.02)
    assert 0 < tcp["p50_ns"] <= tcp["p99_ns"] <= tcp["max_ns"] <= tcp["recovery_ns"]


def test_an_attempt_that_sent_nothing_is_not_counted():
    """The timer of a newly accepted socket finds its segment still in a slow local queue."""
    with (
        Network() as net,
        net.near.server("serve", 32 * MB) as server,  # too much to buffer and close
        net.far.client(NEAR, 0) as fetcher,
    ):
        net.near.qdisc("tbf rate 8kbit burst 2k limit 1m")
        with Trace("tcp", "-p", server.pid, "--interval", "60s") as trace:
            fetcher.start()
            wait_until(lambda: net.near.counter("TcpExtTCPTimeouts"))
            net.near.qdisc("tbf rate 1gbit burst 64k limit 1m")
            fetcher.result()
            net.near.wait_until_quiet()
        assert trace.report["total"]["tcp"]["retransmits"] == net.near.counter("TcpRetransSegs")
