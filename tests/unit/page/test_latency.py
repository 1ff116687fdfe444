"""The page of a server, which leads with its requests."""

import json
import re

import pytest
from mitrace.analysis.analyse import analyse
from mitrace.model.account import REQUEST_PARTS
from mitrace.model.capture import Capture, Ending
from mitrace.probes import PROBES
from mitrace.render import render
from mitrace.render.names import printable
from mitrace.units import MS, duration
from playwright.sync_api import expect

from tests.replays import replay
from tests.support import made_up, served, showcase
from tests.support.browser import address, drag, load
from tests.support.page import choose, column, titled
from tests.support.served import CODE, FILE, LOCK, PEER, QUERY, QUEUE, QUICK

TAIL = "slow_token_refresh.mitrace"
LOCKED = {QUEUE: 30, CODE: 10, LOCK: 260}
ASKING = {CODE: 10, QUERY: 490}


def page_of(seconds, **options):
    header = made_up.header(PROBES)
    header.options |= options
    intervals = [made_up.interval(at, it) for at, it in enumerate(seconds)]
    return render(analyse(Capture(header, intervals, Ending("duration")), in_full=True), "html")


# Each second has 100 quick requests. From the third, some wait for a lock; later, for a peer.
SECONDS = [
    served.second((100, QUICK), *slow)
    for slow in ([], [], [(3, LOCKED)], [(3, LOCKED)], [(1, ASKING)], [(1, ASKING)])
]
SHOP = page_of(SECONDS)


def symptom(shown):
    return " ".join(shown.locator(".symptom:visible").text_content().split())


def bars(shown, speed):
    card = shown.locator(".speeds .card", has_text=f"{speed} request")
    return dict(zip(column(card, 1), column(card, 3)))


def slowest(shown):
    rows = shown.locator(".request > summary")
    return list(zip(*(rows.locator(it).all_text_contents() for it in ("b", ".mostly"))))


def test_it_leads_with_latency_and_the_verdict(show):
    shown = show(SHOP)
    assert shown.locator("h2").all_text_contents()[:3] == ["Latency", "Verdict", "Requests"]
    expect(shown.locator("#latency .plot")).to_be_in_viewport(ratio=1)
    assert symptom(shown).startswith("Requests608 on :8080 (101/s) p50 7.0")
    line_px = shown.locator("#latency .slow line").evaluate("it => it.y1.baseVal.value")
    cells = shown.locator("#latency .row rect").evaluate_all(
        "all => all.map(it => [it.y.baseVal.value, it.textContent])"
    )
    assert sorted(words for y_px, words in cells if y_px < line_px) == [
        *(f"03:12:{it} UTC: 3 requests of 200 ms to 400 ms" for it in (11, 12)),
        *(f"03:12:{it} UTC: 1 request of 400 ms to 800 ms" for it in (13, 14)),
    ]
    assert sum("100 requests of 6.25 ms to 12.5 ms" in words for _, words in cells) == 6


def test_quick_and_slow_requests_stand_side_by_side(show):
    shown = show(SHOP)
    quick, slow = (it.bounding_box() for it in shown.locator(".speeds .card").all())
    assert (quick["y"], quick["x"] < slow["x"]) == (slow["y"], True)
    assert list(bars(shown, "quick")) == ["network", "own code"]
    assert list(bars(shown, "slow")) == ["locks", "network", "queue", "own code"]
    drag(shown, 0.7, 0.95, "#latency .backdrop")
    assert list(bars(shown, "slow")) == ["network", "own code"]
    assert slowest(shown)[:2] == [("500 ms", f"network {PEER}, in Cart::total")] * 2
    assert symptom(shown).startswith("Requests202 on")


@pytest.mark.parametrize("stretch", [None, (1, -1)])
def test_its_figures_are_those_of_the_json(show, stretch):
    shown = show(replay.report(TAIL, "html"))
    chosen = choose(shown, *stretch) if stretch else []
    figures = json.loads(replay.mitrace("report", TAIL, *chosen, "--json"))["total"]["requests"]
    p50, p99, longest = (duration(figures[f"{it}_ns"]) for it in ("p50", "p99", "max"))
    assert symptom(shown).startswith(f"Requests{figures['count']} on fpm.socket")
    assert symptom(shown).endswith(f"p50 {p50} p99 {p99} max {longest}")
    parts_ns = figures["slow"]["parts_ns"]
    assert bars(shown, "slow") == {REQUEST_PARTS[it]: duration(ns) for it, ns in parts_ns.items()}
    lengths = [duration(it["duration_ns"]) for it in figures["slowest"]]
    assert [length for length, _ in slowest(shown)] == lengths


def test_a_slow_request_is_a_timeline_that_opens_onto_its_stacks(show):
    shown = show(SHOP)
    longest_px = shown.locator(".track").first.bounding_box()["width"]
    request = shown.locator(".request", has_text=FILE).first
    spans = [it.bounding_box() for it in request.locator(".track i").all()]
    assert [it["width"] / longest_px for it in spans] == pytest.approx([0.06, 0.02, 0.52], abs=0.01)
    assert spans[0]["x"] < spans[1]["x"] < spans[2]["x"]

    frames = request.locator(".stack li:visible")
    expect(frames).to_have_count(0)
    request.locator("summary").first.press("Enter")
    expect(frames).to_have_text(["reserve/srv/1/cart.php:88"])
    request.locator(".track .user").click()
    expect(frames).to_have_text(["render/srv/1/cart.php:88"])


def test_a_recorded_request_has_its_whole_stack(show):
    request = show(replay.report(TAIL, "html")).locator(".request").first
    request.locator("time").click()
    frames = request.locator(".stack li:visible > :first-child")
    expect(frames).to_have_text(["file_get_contents", "refresh_token", "{main}"])
    request.get_by_role("button", name="Show native frames").click()
    names = frames.all_text_contents()
    at = names.index("refresh_token")
    assert (names[at + 1], names[-1]) == ("{main}", "_start")
    expect(request.locator(".stack b:visible")).to_have_text("refresh_token")


def test_time_in_a_queue_says_what_held_the_event_loop(show):
    held = {("unread.loop.code", "", "renderReport"): 170, CODE: 2}
    shown = show(page_of([served.second((5, held))]))
    assert slowest(shown) == [("172 ms", "queue, behind its event loop: own code, in renderReport")]


def test_only_the_slow_requests_narrows_the_rest_or_hides_it(show):
    shown = show(SHOP)
    shown.get_by_label("Only slow").check()
    load(shown, address(shown))
    assert re.fullmatch(r"Slow requests8 on :8080 \(1/s\) p50 \d+ ms .* max 500 ms", symptom(shown))
    expect(shown.locator(".speeds .card:visible")).to_have_count(1)
    expect(shown.locator("#latency .quick")).to_have_css("opacity", "0.2")
    causes = shown.locator(".frame.is-marker:visible").evaluate_all(
        "all => all.map(it => it.flameNode.name)"
    )
    assert {re.search(r"from (\d+) ms", it)[1] for it in causes} == {"200", "400"}
    waited = titled(shown, "What they waited for").filter(visible=True)
    assert column(waited, 2) == [FILE, PEER]
    assert {length for length, _ in slowest(shown)} == {"500 ms", "300 ms"}
    for section in ("account", "timeline", "waits", "cpu"):
        expect(shown.locator(f"#{section}")).to_have_css("display", "none")
        expect(shown.locator(f"nav [href='#{section}']")).to_have_css("display", "none")
    expect(shown.get_by_text("They are hidden while")).to_be_visible()

    choose(shown, 0, 2)
    assert (slowest(shown), bars(shown, "slow")) == ([], {})
    shown.get_by_label("Only slow").uncheck()
    assert slowest(shown) == [("7.00 ms", f"network {PEER}, in Cart::total")] * 2
    expect(shown.locator("#account")).to_be_visible()


def test_what_is_slow_is_for_the_reader_to_say(show):
    shown = show(page_of(SECONDS, slow_ns=400 * MS))
    expect(shown.locator("#latency .slow text")).to_have_text("400 ms")
    assert list(bars(shown, "slow")) == ["network", "own code"]
    shown = show(page_of(SECONDS[:2]), fragment="#only=slow")
    expect(shown.locator(".speeds")).to_contain_text("No slow request")
    expect(shown.get_by_label("Only slow")).to_have_count(0)
    expect(shown.locator("#account")).to_be_visible()


def test_hostile_names_in_requests_stay_text(show):
    names = showcase.HOSTILE_NAMES
    seconds = [served.second((1, {("file_lock", it, it): 200}), local=it) for it in names]
    shown = show(page_of(seconds))
    shown.get_by_role("button", name=f"Show all {len(names)}").first.click()
    for selector, words in [
        (".stack b", "{0}"),
        (".request > summary .mostly", "locks {0}, in {0}"),
        (".request > .aside", "On {0}, read by thread 100"),
    ]:
        found = shown.locator(selector).all_text_contents()
        assert sorted(found) == sorted(words.format(printable(it)) for it in names)
    choose(shown, 8, 9)
    assert printable(names[8]) in symptom(shown)
    assert (shown.locator("script").count(), shown.locator("img").count()) == (1, 0)
    assert "pwned" not in shown.title()
