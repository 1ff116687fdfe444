"""`mitrace requests` gives the times that the clients measure by their own clock."""

import json
import os
from typing import NamedTuple

import pytest
from mitrace.units import MS

from tests.servers import stores
from tests.servers.builds import APPS
from tests.servers.clients import Seen
from tests.servers.stage import Stage
from tests.servers.stores import APP, PEER
from tests.support.cli import Trace
from tests.support.schema import validate

COUNT = 400
# So that a client's wait for a CPU, which no server can see, stays small.
URGENT = ("nice", "-n", -15)


class Server(NamedTuple):
    pid: int
    url: str  # its requests take from 5 to 40 ms
    local: str


def _store(pid):
    return Server(pid, f"{APP}/delay?ms={{ms}}", "127.0.0.1:8080")


def nginx(stage, tls, keep_alive):
    url = php_fpm(stage, tls, keep_alive).url
    return Server(stage.front, url, f"127.0.0.1:{443 if tls else 80}")


def php_fpm(stage, tls, keep_alive):
    url = f"http://127.0.0.1:{443 if tls else 80}/delay?ms={{ms}}"
    return Server(stores.php(stage, tls), url, f"{stage.folder}/fpm.socket")


def gunicorn(stage, tls, keep_alive):
    workers, threads = (2, 4) if keep_alive else (4, 1)
    return _store(stores.flask(stage, workers, threads, tls))


def tomcat(stage, tls, keep_alive):
    return _store(stores.tomcat(stage, tls=tls))


def node(stage, tls, keep_alive):
    return _store(stores.node(stage, tls))


def go(stage, tls, keep_alive):
    return _store(stores.go(stage, tls))


def postgres(stage, tls, keep_alive):
    settings = []
    if tls:
        settings = ["ssl=on", *(f"ssl_{it}_file={stage.certificate}" for it in ("cert", "key"))]
    url = "postgres://127.0.0.1/SELECT pg_sleep({ms} / 1000.0)"
    return Server(stage.postgres(*settings), url, "127.0.0.1:5432")


def redis(stage, tls, keep_alive):
    """It has one thread, so one client's request lies unread while another's is served."""
    settings = ["--bind", "127.0.0.1", "--enable-debug-command", "yes"]
    if tls:
        settings += ["--port", 0, "--tls-port", 6379, "--tls-auth-clients", "no"]
        settings += ["--tls-cert-file", stage.certificate, "--tls-key-file", stage.certificate]
    return Server(stage.redis(*settings), "redis://127.0.0.1/DEBUG SLEEP {ms}e-3", "127.0.0.1:6379")


def traced(stage, pid, url, count, clients=4, **plan):
    """The report and the clients' own view, of the same requests.

    Connections that are kept are opened before the trace and closed after it, so that logging in
    is a request on neither side.
    """
    with stage.load(url, clients, 0.002, 0, URGENT, count=count, **plan) as load:
        with Trace("requests", "-p", pid) as trace:
            load.send_all()
        seen = load.seen()
    assert (seen.count, seen.errors) == (count, [])
    validate(trace.report)
    return trace.report, seen


def case(server, tls, keep_alive):
    name = "-".join([server.__name__, "tls" if tls else "plain", "kept" if keep_alive else "each"])
    marks = [] if name in ALWAYS else [pytest.mark.slow]
    return pytest.param(server, tls, keep_alive, id=name, marks=marks)


ALWAYS = {
    "php_fpm-plain-kept",
    "gunicorn-plain-each",
    "node-tls-kept",
    "go-plain-kept",
    "redis-plain-kept",
}
HTTP, DATABASES = (php_fpm, nginx, gunicorn, tomcat, node, go), (postgres, redis)
CASES = [
    *(case(it, tls, True) for it in HTTP for tls in (False, True)),
    *(case(it, False, False) for it in HTTP),
    # A handshake is over before php-fpm hears of the request. It counts in nginx's time.
    *(case(it, True, False) for it in HTTP if it is not php_fpm),
    *(case(it, tls, True) for it in DATABASES for tls in (False, True)),
]


@pytest.mark.parametrize(("start", "tls", "keep_alive"), CASES)
@pytest.mark.quick("node-tls-kept", "php_fpm-plain-kept")
def test_the_times_and_the_count_are_the_clients_own(start, tls, keep_alive):
    with Stage() as stage:
        server, plan = start(stage, tls, keep_alive), {"tls": tls, "keep_alive": keep_alive}
        stage.ask(server.url, count=8, **plan)
        # A handshake costs the client milliseconds of CPU, which others would have to wait for.
        clients = 2 if tls and not keep_alive else 4
        report, seen = traced(stage, server.pid, server.url, COUNT, clients, **plan)

    requests = report["total"]["requests"]
    (listener,) = requests["by_listener"]
    assert listener["local"] == server.local
    assert requests["open"] == 0
    for ours in (requests, listener):
        assert ours["count"] == pytest.approx(seen.count, rel=0.01)
        assert ours["p50_ns"] == pytest.approx(seen.percentile_ns(50), rel=0.1, abs=MS)
        assert ours["p99_ns"] == pytest.approx(seen.percentile_ns(99), rel=0.1, abs=MS)


@pytest.mark.parametrize("attempt", range(int(os.environ.get("MITRACE_REPEAT", 1))))
@pytest.mark.parametrize(
    ("start", "origin", "delay_ms", "function"),
    [
        pytest.param(stores.flask, APP, 300, "refresh_token", id="gunicorn"),
        *(
            pytest.param(*it, id=it[0].__name__, marks=pytest.mark.slow)
            for it in (
                (stores.php, "http://127.0.0.1", 200, "refresh_token"),
                (stores.tomcat, APP, 400, "refreshToken"),
                (stores.go, APP, 250, "refreshToken"),
            )
        ),
    ],
)
def test_a_delay_in_one_request_of_a_hundred_is_found(start, origin, delay_ms, function, attempt):
    with Stage() as stage:
        stores.peer(stage)
        pid = start(stage)
        stage.ask(f"{origin}/search?n=0&every=1&ms=0", count=20)
        url = f"{origin}/search?n={{n}}&every=100&ms={delay_ms}"
        report, seen = traced(stage, pid, url, 800, clients=3)

    delay_ns = pytest.approx(delay_ms * MS, rel=0.05)
    assert sum(it >= delay_ms * MS for it in seen.durations_ns) == 8
    slow, first = report["total"]["requests"]["slow"], report["verdicts"][0]
    assert slow["count"] == 8
    assert slow["parts_ns"]["network"] == delay_ns
    assert (first["id"], first["cause"]["object"]) == ("waits.dependency", PEER), first
    assert first["level"] in ("warning", "critical")
    assert first["requests"]["added_ns"] == delay_ns
    assert first["requests"]["share"] == pytest.approx(0.01, rel=0.05)
    assert function in first["cause"]["function"]


@pytest.mark.parametrize(
    ("start", "options", "origin"),
    [
        pytest.param(stores.node, {"protocol": "http2"}, APP, id="node"),
        pytest.param(
            stores.go, {"tls": True}, "https://127.0.0.1:8080", id="go", marks=pytest.mark.slow
        ),
    ],
)
def test_requests_that_share_a_connection_get_a_note_and_no_times(start, options, origin):
    with Stage() as stage, Trace("requests", "-p", start(stage, **options)) as trace:
        seen = Seen(json.loads(stage.run("node", APPS / "streams.js", origin, COUNT)), [])

    assert seen.count == COUNT
    validate(trace.report)
    requests = trace.report["total"]["requests"]
    assert [requests[f"{it}_ns"] for it in ("p50", "p90", "p99", "max")] == [None] * 4
    assert all(it["p50_ns"] is it["p99_ns"] is None for it in requests["by_listener"])
    notes = trace.report["quality"]["notes"]
    assert any("share a connection" in it for it in notes), notes
