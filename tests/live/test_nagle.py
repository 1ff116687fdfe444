"""Small writes that wait for a delayed acknowledgement, as each end sees them, and look-alikes."""

import sys

import pytest

from tests.support.cli import Trace, verdicts
from tests.support.refusal import refusing
from tests.support.schema import validate
from tests.support.workload import Workload

pytestmark = pytest.mark.host_only


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def exchange(
    splitter, sockets="nagle", pause_ms=0, answer_bytes=300, turns=30, command="triage", prefix=()
):
    """Each end's report, from a trace of it alone, and the workload's own account."""
    with Workload("split_writes", splitter, sockets, pause_ms, answer_bytes, turns) as workload:
        truth = workload.go()
        with (
            Trace(command, "-p", truth["server"], prefix=prefix) as server,
            Trace(command, "-p", truth["client"]) as client,
        ):
            truth |= workload.go()
    return {"server": server.report, "client": client.report}, truth


@pytest.mark.parametrize(
    ("splitter", "command"),
    [("server", "triage"), ("client", "triage"), ("server", "tcp"), slow("client", "tcp")],
)
@pytest.mark.quick("server-triage")
def test_it_leads_at_both_ends_whichever_splits_its_writes(splitter, command):
    reports, truth = exchange(splitter, command=command)
    assert truth["stalls"] >= 25
    for end, report in reports.items():
        validate(report)
        first = report["verdicts"][0]
        assert (first["id"], first["level"]) == ("tcp.nagle", "warning"), (end, first)
        assert first["cause"]["object"] == f"127.0.0.1:{truth['port']}"
        assert first["cause"]["function"] == ("send_message" if end == splitter else None)
        assert "TCP_NODELAY" in first["remedies"][0]["text"]
        assert "waits.dependency" not in verdicts(report)
        (stalls,) = report["total"]["tcp"]["nagle"]
        assert stalls["held_at"] == ("here" if end == splitter else "peer")
        assert stalls["accepted"] == (end == "server")
        assert 0.8 * truth["stalled_ns"] < stalls["total_ns"] <= truth["stalled_ns"]
    if command == "triage":
        added_ns = reports["server"]["verdicts"][0]["requests"]["added_ns"]
        assert added_ns == pytest.approx(truth["stalled_ns"] / 30, rel=0.25)


@pytest.mark.parametrize(
    ("splitter", "sockets", "pause_ms", "answer_bytes", "turns"),
    [
        ("server", "nodelay", 0, 300, 300),
        slow("client", "nodelay", 0, 300, 300),
        slow("none", "nagle", 40, 300, 30),
        # The body follows its header about when the delayed acknowledgement comes.
        slow("server", "nodelay", 40, 300, 30),
        ("server", "nodelay", 42, 300, 30),
        ("none", "nagle", 0, 8_000_001, 30),
    ],
)
@pytest.mark.quick("server-nodelay-42-300-30")
def test_look_alikes_are_not_blamed_on_it(splitter, sockets, pause_ms, answer_bytes, turns):
    reports, _ = exchange(splitter, sockets, pause_ms, answer_bytes, turns)
    for report in reports.values():
        assert report["total"]["tcp"]["sent"] >= turns
        assert "tcp.nagle" not in verdicts(report)
        assert "nagle" not in report["total"]["tcp"]


def test_it_is_seen_where_the_requests_probe_is_refused():
    program = refusing("requests").replace("sys.argv[1:]", "sys.argv[2:]")
    reports, _ = exchange("server", prefix=[sys.executable, "-c", program])
    assert "requests" not in reports["server"]["total"]
    assert "tcp.nagle" in verdicts(reports["server"], "warning")
