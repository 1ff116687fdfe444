"""`--format perfetto`, held against the JSON of the same capture."""

import json

import pytest
from mitrace.analysis.analyse import analyse
from mitrace.model.capture import Capture, Ending
from mitrace.probes.requests.tally import Requests
from mitrace.render import perfetto, render
from mitrace.render.names import printable
from mitrace.units import MS, SECOND

from tests.replays import replay
from tests.support import made_up, served, showcase
from tests.support.captures import saved
from tests.support.cli import mitrace
from tests.support.perfetto import Timeline
from tests.support.served import FILE, LOCAL, LOCK, QUERY, QUEUE, QUICK, second

TAIL = replay.CAPTURES / "slow_token_refresh.mitrace"


def printed(*arguments):
    return mitrace("report", *arguments, "--format", "perfetto", text=False).stdout


def timeline(process):
    return Timeline(render(analyse(served.capture(process, 1)), "perfetto"))


def story_of(process):
    return process.view(Requests).slowest.ranked()[0][1].story


@pytest.fixture(scope="module")
def tail():
    return Timeline(printed(TAIL)), json.loads(replay.report(TAIL.name, "json"))


def test_each_of_the_slowest_requests_is_there_with_its_spans(tail):
    shown, report = tail
    requests = {it.start_ns: it for it in shown.of("request")}

    assert len(requests) > len(report["total"]["requests"]["slowest"]) == 5
    for wanted in report["total"]["requests"]["slowest"]:
        request = requests[wanted["start_ns"]]
        assert request.duration_ns == wanted["duration_ns"]
        assert request.details == {
            "local": wanted["local"],
            **dict.fromkeys(("pid", "tid"), wanted["tid"]),
        }
        assert [
            {key: it.details.get(key) for key in ("part", "object", "function")}
            | {"where": it.details.get("stack"), "duration_ns": it.duration_ns}
            for it in request.children
        ] == wanted["spans"]
        longest = max(request.children, key=lambda it: it.duration_ns)
        assert longest.name == "network 127.0.0.1:9000"
        assert [it.name for it in longest.children] == ["refresh_token"]
    assert shown.of("verdict")[0].name == f"WARNING {report['verdicts'][0]['summary']}"


def test_the_counters_are_the_rate_and_the_latency_of_each_step(tail):
    shown, report = tail
    steps, start_ns = report["timeline"], shown.of("trace")[0].start_ns
    rates = shown.counters["Requests a second"]

    counts = (rates[start_ns + it["offset_ns"]] * it["duration_ns"] / SECOND for it in steps)
    assert sum(counts) == pytest.approx(300)
    for name in ("p50", "p99", "max"):
        assert shown.counters[f"Latency, {name}"] == {
            start_ns + it["offset_ns"]: it["requests"][f"{name}_ns"] / MS
            for it in steps
            if it["requests"]["count"]
        }


def test_a_second_without_answers_has_a_rate_of_nought_and_no_latency():
    intervals = [made_up.interval(0, second((100, QUICK))), made_up.interval(1, {})]
    capture = Capture(served.capture({}).header, intervals, Ending("duration"))
    counters = Timeline(render(analyse(capture), "perfetto")).counters

    assert list(counters["Requests a second"].values()) == [100, 0]
    assert list(counters["Latency, max"].values()) == [7]


def test_requests_that_overlap_keep_their_own_lengths_and_spans():
    shown = timeline(second((1, {LOCK: 300}), (1, {QUEUE: 110, QUERY: 200}), (1, {LOCK: 320})))

    assert {it.track for it in shown.of("request")} == {f"Requests to shop on {LOCAL}"}
    assert [
        (it.duration_ns // MS, [(span.name, span.duration_ns // MS) for span in it.children])
        for it in shown.of("request")
    ] == [
        (300, [(f"locks {FILE}", 300)]),
        (310, [("queue", 110), (f"network {served.PEER}", 200)]),
        (320, [(f"locks {FILE}", 320)]),
    ]


def test_the_longest_are_kept_and_one_without_an_answer_before_them(monkeypatch):
    monkeypatch.setattr(perfetto, "MOST_REQUESTS", 3)
    shop = second(*((1, {LOCK: ms}) for ms in (300, 500, 200, 400)))
    kept = shop.view(Requests)
    kept.open, kept.unanswered = 1, [story_of(second((1, {LOCK: 150})))]

    assert [it.name for it in timeline(shop).of("request")] == [
        "Unanswered after 150 ms",
        "Request, 400 ms",
        "Request, 500 ms",
    ]


def test_a_span_of_a_damaged_capture_stays_inside_its_request():
    shop = second((1, {QUEUE: 10, LOCK: 300, QUERY: 10}))
    for span, length_ns in zip(story_of(shop)["spans"], (0, 2**62, MS)):
        span["duration_ns"] = length_ns
    (request,) = timeline(shop).of("request")

    assert [it.duration_ns for it in (request, *request.children)] == [320 * MS] * 2


def test_a_stretch_has_only_its_own_requests(tail):
    whole, part = tail[0], Timeline(printed(TAIL, "--from", 5))
    (stretch,) = part.of("trace")

    assert 0 < len(part.of("request")) < len(whole.of("request"))
    assert all(
        it.start_ns + it.duration_ns > stretch.start_ns - SECOND for it in part.of("request")
    )


def test_redacting_leaves_no_address_or_path(tmp_path):
    path = saved(served.capture(second((5, {LOCK: 300, QUERY: 50})), 1), tmp_path / "a")
    private = (b"10.0.0.", b"stock.lock", b"cart.php")
    plain, redacted = printed(path), printed(path, "--redact")

    assert [it in plain for it in private] == [True] * 3
    assert [it in redacted for it in private] == [False] * 3
    assert [it.duration_ns for it in Timeline(redacted).of("span")] == [300 * MS, 50 * MS]


@pytest.mark.parametrize("name", showcase.HOSTILE_NAMES)
def test_a_name_stays_text(name):
    shown = timeline(second((5, {("file_lock", name, name): 300}), comm=name))
    (span,) = shown.of("span")

    assert span.track == f"Requests to {printable(name)} on {LOCAL}"
    assert (span.name, span.children[0].name) == (f"locks {printable(name)}", printable(name))


def test_a_capture_without_requests_says_so_and_has_its_verdict_and_lost_time():
    shown = Timeline(printed(replay.CAPTURES / "fault_storm.mitrace"))

    assert "`mitrace requests`" in shown.of("note")[0].name
    assert shown.of("verdict")[0].name.startswith("CRITICAL ")
    assert set(shown.counters) == {"CPU used", "Time lost: faults", "Time lost: syscalls"}
    assert max(shown.counters["Time lost: faults"].values()) > 0.1


def test_requests_that_share_a_connection_get_no_slice_rate_or_latency():
    shared = second((100, QUICK))
    shared.view(Requests).listeners[LOCAL].protocol = "HTTP/2"
    shown = timeline(shared)

    assert [it.name for it in shown.of("note")] == ["No request was timed."]
    assert "as in HTTP/2" in " ".join(shown.of("trace")[0].details.values())
    assert not shown.of("request")
    assert not [name for name in shown.counters if name.startswith(("Requests", "Latency"))]


def test_saving_under_the_name_of_a_trace_says_how_to_get_one(tmp_path):
    refusal = mitrace("report", TAIL, "-o", "slow.pftrace", expect=2, cwd=tmp_path).stderr

    assert "--format perfetto > slow.pftrace" in refusal
