"""Where a request begins and ends, and where its time goes, against the client's own clock."""

import json
import os
import subprocess
import time

import pytest
from mitrace.units import MS

from tests.servers.stage import Stage
from tests.support.askers import PORT, Asker, answering
from tests.support.cli import Trace, mitrace, verdict, verdicts
from tests.support.network import FAR, Network
from tests.support.schema import validate
from tests.support.workload import Workload

SEES_UNIX = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 3)


def near(time_ns):
    return pytest.approx(time_ns, rel=0.1)


def requests_of(trace):
    validate(trace.report)
    figures = trace.report["total"]["requests"]
    for mean in (figures["all"], figures["slow"]):
        assert sum(mean["parts_ns"].values()) == (mean["mean_ns"] or 0)
    for story in figures["slowest"]:
        assert sum(it["duration_ns"] for it in story["spans"]) == story["duration_ns"]
    return figures


@pytest.mark.parametrize("over", ["tcp", "unix"])
def test_time_in_the_accept_queue_counts(over, tmp_path):
    path = tmp_path / "shop.socket" if over == "unix" else None
    with answering(path) as (pid, connect), Trace("requests", "-p", pid) as trace:
        with connect() as first:
            first.ask("rest 700")
        with connect() as second:
            waited_ns = second.ask("wait 0")
        time.sleep(0.1)

    figures = requests_of(trace)
    if path and not SEES_UNIX:
        assert figures["count"] == 0
        assert any("Unix sockets" in it for it in trace.report["quality"]["notes"])
        return
    assert [it["local"] for it in figures["by_listener"]] == [str(path or f"0.0.0.0:{PORT}")]
    assert (figures["count"], figures["open"]) == (2, 0)
    assert figures["max_ns"] == near(waited_ns)
    assert figures["slowest"][0]["spans"][0]["part"] == "queue"
    assert figures["slowest"][0]["spans"][0]["duration_ns"] == near(waited_ns)


def test_a_request_lasts_until_the_last_byte_of_its_answer():
    with answering() as (pid, connect), connect() as client, Trace("requests", "-p", pid) as trace:
        client.ask("split 400", times=6)
        client.socket.close()
        time.sleep(0.1)

    figures = requests_of(trace)
    assert figures["count"] == 6
    assert figures["p50_ns"] == near(sorted(client.times_ns)[2])
    first = trace.report["verdicts"][0]
    assert (first["id"], first["cause"]["function"]) == ("waits.sleep", "retry_later")
    assert first["requests"] == {"share": 1, "added_ns": near(400 * MS)}


def test_neither_a_clients_pause_nor_a_message_that_needs_no_answer_is_latency():
    with answering() as (pid, connect), connect() as client, Trace("requests", "-p", pid) as trace:
        for _ in range(3):
            client.tell("note")
            time.sleep(0.5)
            client.ask("wait 0")
        time.sleep(0.3)

    figures = requests_of(trace)
    assert figures["count"] == 3
    assert figures["max_ns"] <= 1.02 * max(client.times_ns)
    assert verdicts(trace.report, "warning") == []


def test_the_time_from_a_pong_to_the_next_ping_is_no_latency():
    with answering() as (pid, connect), connect() as client, Trace("requests", "-p", pid) as trace:
        client.ask("pong 300", times=5)

    assert requests_of(trace)["count"] == 0
    assert verdicts(trace.report, "warning") == []


@pytest.mark.parametrize("who", ["server", "client"])
def test_a_request_that_is_given_up_is_slow_and_does_not_vanish(who, tmp_path):
    path = tmp_path / "shop.socket" if who == "client" and SEES_UNIX else None
    with answering(path) as (pid, connect), Trace("requests", "-p", pid) as trace:
        with connect() as client:
            client.ask("wait 0")
        with connect() as client:
            client.tell(f"{'drop' if who == 'server' else 'wait'} 1200 {'.' * 80}")
            time.sleep(1.5 if who == "server" else 0.3)
        time.sleep(1.2 * (who == "client"))

    assert (requests_of(trace)["count"], requests_of(trace)["max_ns"]) == (2, near(1200 * MS))
    assert verdicts(trace.report, "warning") == ["waits.sleep"]


def test_a_body_that_comes_intervals_after_its_header_is_waited_for():
    with (
        answering() as (pid, connect),
        connect() as client,
        Trace("requests", "-p", pid, "-i", 0.3) as trace,
    ):
        took_ns = client.ask("split 1500")

    assert (requests_of(trace)["count"], requests_of(trace)["max_ns"]) == (1, near(took_ns))


def test_news_for_a_subscriber_is_no_slow_answer():
    with answering() as (pid, connect), connect() as client, Trace("requests", "-p", pid) as trace:
        client.ask("news 100")
        time.sleep(1.5)

    figures = requests_of(trace)
    assert (figures["count"], figures["max_ns"]) == (0, None)
    assert any("share a connection" in it for it in trace.report["quality"]["notes"])
    assert verdicts(trace.report, "warning") == []


def test_requests_that_are_never_answered_are_open_and_are_explained():
    with (
        answering() as (pid, connect),
        Trace("requests", "-p", pid) as trace,
        connect() as stuck,
        connect() as queued,
    ):
        stuck.tell("wait 100000")
        queued.tell("wait 0")
        time.sleep(2.2)
        trace.stop()

    assert (requests_of(trace)["count"], requests_of(trace)["open"]) == (0, 2)
    first = trace.report["verdicts"][0]
    assert (first["id"], first["level"]) == ("waits.sleep", "warning")
    assert first["cause"]["function"] == "retry_later"


@pytest.mark.host_only
def test_page_faults_are_a_part_of_a_request():
    with answering() as (pid, connect), connect() as client, Trace("requests", "-p", pid) as trace:
        client.ask("touch 400", times=4)
        time.sleep(0.3)

    slow, first = requests_of(trace)["all"], trace.report["verdicts"][0]
    running_ns = slow["mean_ns"] - slow["parts_ns"].get("runqueue", 0)
    assert slow["mean_ns"] == near(sum(client.times_ns) / 4)
    assert slow["parts_ns"]["faults"] > running_ns / 2
    assert verdict(trace.report, "faults.storm")["requests"]["added_ns"] > running_ns / 2, first
    assert verdict(trace.report, "faults.storm")["cause"]["function"] == "build_page"


def test_an_answer_that_is_lost_lasts_until_it_is_sent_again():
    with Network() as net, Workload("answers", PORT, prefix=net.far.prefix) as server:
        net.near.drop(1, 4, f"tcp sport {PORT} tcp flags & psh == psh")
        with (
            Asker(net.near.pid, (FAR, PORT)) as client,
            Trace("requests", "-p", server.pid) as trace,
        ):
            client.ask("wait 0", times=16)
            time.sleep(0.3)

    lost_ns = [it for it in client.times_ns if it > 190 * MS]
    figures, first = requests_of(trace), trace.report["verdicts"][0]
    assert (figures["count"], figures["max_ns"]) == (16, near(max(lost_ns)))
    assert figures["slow"]["parts_ns"]["network"] == near(sum(lost_ns) / len(lost_ns))
    assert (first["id"], first["requests"]["share"]) == ("tcp.loss", len(lost_ns) / 16)


@pytest.mark.host_only
def test_a_client_that_reads_slowly_raises_no_alarm():
    with answering() as (pid, connect), connect() as client, Trace("requests", "-p", pid) as trace:
        for _ in range(4):
            client.tell("send 12000")
            client.listen(pause_s=0.003)
        client.socket.close()
        time.sleep(0.1)

    assert requests_of(trace)["slow"]["count"] == 4
    assert verdicts(trace.report, "warning") == []


@pytest.mark.host_only
def test_a_team_says_what_is_normal_as_it_traces_or_afterwards(tmp_path):
    capture = tmp_path / "shop.mitrace"
    with (
        answering() as (pid, connect),
        connect() as client,
        Trace("requests", "-p", pid, "--slow", "1s", "-o", capture) as trace,
    ):
        client.ask("wait 150", times=5)
        time.sleep(0.3)

    def alarms(*flags):
        return verdicts(json.loads(mitrace("report", capture, "--json", *flags).stdout), "warning")

    assert "requests.ok" in verdicts(trace.report)
    assert verdicts(trace.report, "warning") == alarms() == []
    assert alarms("--slow", "100ms") == ["waits.sleep"]
    assert alarms("--slow", "100ms", "--ignore", f":{PORT}") == []
    assert alarms("--slow", "100ms", "--ignore", f":{PORT + 1}") == ["waits.sleep"]


@pytest.mark.host_only
@pytest.mark.slow
def test_on_a_server_too_fast_for_the_budget_no_slow_request_is_missed():
    with Stage() as stage:
        pid = stage.redis("--enable-debug-command", "yes")
        with Trace("requests", "-p", pid) as trace:
            flood = [*stage.inside, "redis-benchmark", "-c", 1, "-n", 60000, "-t", "get", "-q"]
            with subprocess.Popen(list(map(str, flood)), stdout=subprocess.DEVNULL):
                stage.run("redis-cli", "-r", 5, "-i", 0.2, "debug", "sleep", 0.3)
            time.sleep(0.1)

    figures = requests_of(trace)
    assert trace.report["quality"]["traced_share"]["waits"] < 1
    assert figures["count"] == pytest.approx(60005, abs=2)  # it asks for the settings first
    culprits = [it for it in figures["slowest"] if it["spans"][-1]["part"] == "timer"]
    assert 5 <= figures["slow"]["count"] <= 10  # each, and the one that it held up
    assert culprits
    assert verdict(trace.report, "requests.blocked-loop")["cause"]["function"] == "debugCommand"
