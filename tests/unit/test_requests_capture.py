"""A capture with requests: in every format, selected, redacted and damaged."""

import copy
import gzip
import json
from typing import NamedTuple

import pytest
from mitrace.cli.main import main
from mitrace.model.capture import Capture, Ending
from mitrace.probes.requests.tally import Requests
from mitrace.render import FORMATS
from mitrace.units import MS

from tests.support import made_up, served
from tests.support.captures import records, saved, sealed
from tests.support.cli import mitrace, verdicts
from tests.support.schema import validate_made_up
from tests.support.served import FILE, LOCAL, LOCK, PEER, QUEUE, QUICK, second


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Two quick seconds, and then two in which some requests wait for a lock."""
    calm, sick = second((100, QUICK)), second((95, QUICK), (5, QUICK | {LOCK: 300, QUEUE: 20}))
    kept = sick.view(Requests)
    kept.open, kept.unanswered = 1, [kept.slowest.ranked()[0][1].story]
    intervals = [made_up.interval(at, it) for at, it in enumerate([calm, calm, sick, sick])]
    capture = Capture(served.capture({}).header, intervals, Ending("duration"))
    return saved(capture, tmp_path_factory.mktemp("requests") / "shop.mitrace")


def report(*arguments):
    found = json.loads(mitrace("report", *arguments, "--json").stdout)
    validate_made_up(found)
    return found


@pytest.mark.parametrize("format_name", sorted({*FORMATS, "full"}))
def test_every_format_has_the_code_of_slow_requests(path, format_name):
    flags = ["--full"] if format_name == "full" else ["--format", format_name]
    output = mitrace("report", path, *flags, text=False).stdout
    text = (gzip.decompress(output) if format_name == "pprof" else output).decode(errors="replace")
    of_stacks = format_name in ("svg", "folded", "speedscope", "pprof")
    assert "reserve" in text
    assert ("file_lock, in requests from 200 ms" if of_stacks else "p99") in text


def test_a_stretch_of_time_has_its_own_requests(path):
    calm, sick = report(path, "--to", 2), report(path, "--from", 2)
    assert [it["total"]["requests"]["slow"]["count"] for it in (calm, sick)] == [0, 10]
    assert "requests.ok" in verdicts(calm)
    assert sick["verdicts"][0]["requests"]["share"] == 0.05


def test_selecting_requests_keeps_the_probes_that_explain_them(path):
    alone, without = report(path, "--probe", "requests"), report(path, "--probe", "waits")
    assert list(alone["total"]["lost_ns"]) == ["cpu", "waits", "requests"]
    assert alone["total"]["requests"] == report(path)["total"]["requests"]
    assert "requests" not in without["total"]
    assert {it["requests"] for it in without["verdicts"]} == {None}


def test_a_report_can_be_judged_by_other_norms(path):
    assert verdicts(report(path), "warning") == ["waits.lock"]
    for flags in (("--slow", "1s"), ("--ignore", ":8080")):
        assert verdicts(report(path, *flags), "warning") == []


@pytest.mark.parametrize("ignored", [":8080", LOCAL, FILE, PEER, "10.0.0.7"])
def test_redacting_keeps_the_figures_and_what_was_ignored(tmp_path, ignored):
    slow = {LOCK: 300} if ignored == FILE else {served.QUERY: 300}
    capture = served.capture(second((95, QUICK), (5, slow)), 2, ignore=[ignored], slow_ns=50 * MS)
    whole, public = saved(capture, tmp_path / "whole"), tmp_path / "public"
    plain, redacted = report(whole), report(whole, "--redact", "-o", public)
    text = gzip.decompress(public.read_bytes()).decode() + json.dumps(redacted)

    assert [it for it in ("10.0.0.", "stock", "cart.php", "/srv") if it in text] == []
    assert redacted["total"]["requests"]["slow"] == plain["total"]["requests"]["slow"]
    assert verdicts(redacted, "warning") == verdicts(plain, "warning") == []


def test_requests_that_share_connections_get_no_latency_anywhere(tmp_path):
    shared = second((100, QUICK))
    shared.view(Requests).listeners[LOCAL].protocol = "HTTP/2"
    found = report(saved(served.capture(shared, 2), tmp_path / "shared"))
    assert found["total"]["requests"]["p50_ns"] is None
    assert [it["requests"]["p50_ns"] for it in found["timeline"]] == [None, None]
    assert "share a connection, as in HTTP/2" in " ".join(found["quality"]["notes"])


@pytest.mark.parametrize(
    ("sees_unix_sockets", "each", "is_said"),
    [(False, QUICK, True), (True, QUICK, False), (False, QUICK | {LOCK: 300}, False)],
)
def test_quick_requests_do_not_vouch_for_those_that_an_old_kernel_hides(
    tmp_path, sees_unix_sockets, each, is_said
):
    capture = served.capture(second((100, each)), 2)
    capture.header.context[Requests.name] = {"sees_unix_sockets": sees_unix_sockets}
    notes = report(saved(capture, tmp_path / "old"))["quality"]["notes"]
    assert ("Unix sockets are not seen" in " ".join(notes)) == is_said


def places(node, path=()):
    members = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    for key, member in members:
        yield (*path, key)
        yield from places(member, (*path, key))


class Renamed(NamedTuple):
    key: str


HOSTILE = [
    *(None, -1, 0, 2**64 - 1, "\x1b[2J.", {}),
    Renamed("9" * 5000),
    Renamed("\x1b[2J."),
]


@pytest.mark.parametrize("value", HOSTILE, ids=lambda it: repr(it)[:24])
def test_a_hostile_tally_gives_a_report_or_a_clear_error(path, tmp_path, capfd, value):
    header, first, _, sick, _, ending = records(path)
    for name in ("frames", "stacks"):
        sick["interval"][name] = first["interval"][name] + sick["interval"][name]
    tallies, hostile = sick["interval"]["processes"][0]["tallies"], tmp_path / "hostile"
    whole, exits = tallies["requests"], {}
    for *parents, key in places(whole):
        node = tallies["requests"] = copy.deepcopy(whole)
        for parent in parents:
            node = node[parent]
        if not isinstance(value, Renamed):
            node[key] = value
        elif isinstance(node, dict):
            node[value.key] = node.pop(key)
        hostile.write_bytes(sealed([header, sick, ending]))
        exits[(*parents, key)] = code = main(["report", str(hostile)])
        out, err = capfd.readouterr()
        assert "\x1b[2J" not in out + err
        assert code != 4 or "is damaged" in err
    assert {place: code for place, code in exits.items() if code not in (0, 4)} == {}
    assert 0 in exits.values()
