"""Every name and figure of a chosen stretch, against `mitrace report --from --to`."""

import json
import re

import pytest
from playwright.sync_api import expect

from scripts.support.cache import CHECKOUT
from tests.replays import replay
from tests.support.page import choose, column, lines, titled

# Three workers take turns at a lock, for 33 steps.
SHOP = str(CHECKOUT / "scripts/pictures/shop.mitrace")
STRETCHES = [
    (SHOP, -22, -12),
    ("slow_token_refresh.mitrace", 1, -1),
    ("over_memory_high.mitrace", -2, -1),
    ("direct_reclaim.mitrace", 1, -1),
    ("khugepaged_in_the_way.mitrace", 1, -1),
    ("path_loss.mitrace", 1, -1),
    ("quick_peer.mitrace", -2, -1),
]
# What a figure after "≈" may be off by, as a share of the largest time beside it, or of 100%.
ROUGHNESS = 0.015


def differences(narrowed, cut):
    for place in narrowed.keys() | cut.keys():
        own, other = narrowed.get(place, {}), cut.get(place, {})
        figures = [it for line in other.values() for it in line if it.text.endswith("s")]
        largest_s = max((s for it in figures for s in it.amounts.values()), default=0)
        # A report leaves out a table of one row, and a row of nothing.
        for words in own.keys() - other.keys():
            is_nothing = own[words] and not any(any(it.amounts.values()) for it in own[words])
            if not (is_nothing or (not other and len(own) <= 2)):
                yield place, words, own[words], None
        for words, theirs in other.items():
            pairs = zip(own.get(words, ()), theirs)
            if words not in own or not all(agree(*it, largest_s) for it in pairs):
                yield place, words, own.get(words), theirs


def agree(own, other, largest_s):
    if own.mark != "rough":
        return own.mark == "whole" or own.text == other.text
    most = ROUGHNESS * (1 if own.text.endswith("%") else largest_s)
    return own.amounts == pytest.approx(other.amounts, abs=most)


@pytest.mark.parametrize(
    ("capture", "start", "end"), STRETCHES, ids=lambda it: str(it).rpartition("/")[2]
)
def test_a_stretch_has_the_names_and_figures_of_its_report(show, capture, start, end):
    shown = show(replay.report(capture, "html"))
    chosen = choose(shown, start, end)
    narrowed = lines(shown)
    cut = lines(show(replay.mitrace("report", capture, *chosen, "--format", "html")))
    assert list(differences(narrowed, cut)) == []
    marks = [it.mark for place in narrowed.values() for line in place.values() for it in line]
    assert marks.count("") > 5 * marks.count("whole")


def test_so_it_has_with_only_the_slow_requests(show):
    capture = "slow_token_refresh.mitrace"
    shown = show(replay.report(capture, "html"), fragment="#only=slow")
    chosen = choose(shown, 1, -1)
    narrowed = lines(shown)
    cut = replay.mitrace("report", capture, *chosen, "--format", "html")
    assert list(differences(narrowed, lines(show(cut, fragment="#only=slow")))) == []
    assert "requests: The slowest requests" in narrowed


def test_each_second_names_the_holder_of_that_second(show):
    shown, holders = show(replay.report(SHOP, "html")), set()
    for start in range(-20, -14):
        cut = json.loads(replay.mitrace("report", SHOP, *choose(shown, start, start + 1), "--json"))
        (lock,) = (it for it in cut["total"]["waits"]["on"] if it["kind"] == "file_lock")
        holders.add(pid := lock["holder"]["pid"])
        assert f"/tmp/stock.lock, php ({pid})" in column(titled(shown, "Waits"), 2)
    assert len(holders) > 1


def test_what_cannot_be_narrowed_says_so(show):
    shown = show(replay.report("over_memory_high.mitrace", "html"))

    def marks():
        titles = shown.locator("#verdicts h2, #host h2, header .of-whole")
        return titles.evaluate_all("all => all.map(it => getComputedStyle(it, '::after').content)")

    assert marks() == ["none"] * 3
    expect(shown.locator(".whole")).to_have_count(0)
    choose(shown, -2, -1)
    assert marks() == ['"of the whole trace"'] * 3
    worst = shown.locator("tr", has_text=re.compile("worst thread's wall time"))
    expect(worst.locator(".whole")).to_have_css("font-style", "italic")
