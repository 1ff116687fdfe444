"""From one capture a side of a real server, `compare` names what was changed, and nothing else."""

import json
import sys

import pytest
from mitrace.compare.run import summarise
from mitrace.probes.waits.tally import Waits
from mitrace.store.reader import open_capture
from mitrace.units import MS, duration

from tests.servers.regressions import REGRESSIONS, Prices, Shop
from tests.servers.stage import Stage
from tests.support.cli import Trace, mitrace
from tests.support.schema import validate


@pytest.fixture
def shop():
    with Stage() as stage:
        yield Shop(stage)


@pytest.fixture(scope="module")
def prices():
    with Stage() as stage:
        yield Prices(stage)


def compared(shop, before, after, folder, seconds=10):
    files = folder / "before.mitrace", folder / "after.mitrace"
    for how, file in zip((before, after), files):
        shop.record(how, file, seconds)
    comparison = json.loads(mitrace("compare", *files, "--json").stdout)
    validate(comparison, "compare")
    return comparison


def assert_is_named(regression, comparison):
    summary, first = comparison["verdicts"][0]["summary"], comparison["code"][0]
    assert comparison["result"] == "regressed", summary
    assert (first["part"], first["function"]) in [
        (regression.part, function) for function in regression.functions.split()
    ], summary
    assert regression.words in summary
    assert comparison["verdicts"][0]["cause"]["part"] == regression.part


@pytest.mark.slow
@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regression_is_named_first(shop, name, tmp_path):
    regression = REGRESSIONS[name](shop)
    assert_is_named(regression, compared(shop, regression.before, regression.after, tmp_path))


@pytest.mark.slow
def test_twice_the_load_is_called_more_load(shop, tmp_path):
    comparison = compared(shop, shop.serving(clients=2), shop.serving(clients=4), tmp_path)
    assert comparison["verdicts"][0]["summary"].startswith("More load, not a regression")


def test_a_live_trace_is_compared_with_its_baseline(shop, tmp_path):
    regression = REGRESSIONS["one_query_turned_into_ten"](shop)
    shop.record(regression.before, tmp_path / "healthy.mitrace", 3)
    options = ("--baseline", tmp_path, "--json", "--fail-on", "warning")
    with regression.after:
        report = json.loads(mitrace("triage", "-p", shop.pid, "-d", 3, *options, expect=1).stdout)
    validate(report)
    assert_is_named(regression, report["comparison"])
    # PHP resets a kept connection with two round trips of its own.
    peer = report["comparison"]["account"]["objects"][0]
    assert (peer["count_before"], peer["count_after"]) == pytest.approx((3, 12), rel=0.15)


@pytest.mark.slow
def test_a_go_services_slower_peer_gets_the_times_that_triage_gives(prices, tmp_path):
    comparison = compared(prices, prices.serving(2.5), prices.serving(149), tmp_path, 5)
    verdict, waits = comparison["verdicts"][0], comparison["account"]["waits"][0]
    assert comparison["result"] == "regressed", verdict["summary"]
    assert verdict["cause"]["object"] == waits["object"] == Prices.PEER
    assert waits["p50_after_ns"] == pytest.approx(149 * MS, rel=0.1)
    for side in ("before", "after"):
        report = json.loads(mitrace("report", tmp_path / f"{side}.mitrace", "--json").stdout)
        (peer,) = report["total"]["waits"]["peers"]
        assert waits[f"p50_{side}_ns"] == peer["p50_ns"]
    (each,) = (it for it in comparison["requests"]["objects"] if it["object"] == Prices.PEER)
    assert each["after_ns"] == pytest.approx(149 * MS, rel=0.1)
    assert f"{duration(each['after_ns'])} a request" in verdict["summary"]


@pytest.mark.parametrize("under", ["lock", "pool"])
@pytest.mark.slow
def test_a_queue_in_a_go_service_is_a_regression_and_not_its_peers(prices, under, tmp_path):
    before, after = (prices.serving(40, it, clients=20) for it in ("", under))
    comparison = compared(prices, before, after, tmp_path, 6)
    verdict, account = comparison["verdicts"][0], comparison["account"]
    assert comparison["result"] == "regressed"
    assert "time of requests went from" in verdict["summary"]
    assert verdict["cause"]["object"] != Prices.PEER, verdict["summary"]
    peer = [it for it in (*account["objects"], *account["waits"]) if it["object"] == Prices.PEER]
    assert [it["result"] != "regressed" for it in peer] == [True, True]


@pytest.mark.slow
def test_half_the_clients_of_a_go_service_are_no_regression(prices, tmp_path):
    before, after = (prices.serving(40, clients=it) for it in (20, 10))
    comparison = compared(prices, before, after, tmp_path, 6)
    assert comparison["result"] == "inconclusive", comparison["verdicts"][0]["summary"]


ASK = """
import http.client
FORM = {"Content-Type": "application/x-www-form-urlencoded"}  # which PHP reads before it answers
for _ in range(6):
    connection = http.client.HTTPConnection("127.0.0.1")
    for _ in range(5):
        connection.request("POST", "/", b"x" * 300_000, FORM)
        assert connection.getresponse().read() == b"ok"
"""


def test_requests_are_counted_once_however_many_reads_they_take(tmp_path):
    """nginx gets them over kept TCP connections, and php-fpm over a Unix socket."""
    file = tmp_path / "capture"
    with Stage() as stage:
        php = stage.php_fpm()
        nginx = (stage.folder / "nginx.pid").read_text().strip()
        with Trace("waits", "-p", php, nginx, "-o", file):
            stage.run(sys.executable, "-c", ASK)
    with open_capture(file) as capture:
        run = summarise("capture", capture)
    served = {comm[:5]: run.subject(comm).view(Waits).served for comm in run.comms}
    assert served == {"nginx": 30, "php-f": 30}
