"""The page of a comparison, in headless browsers."""

import re

from mitrace.render.comparison import render
from playwright.sync_api import expect

from tests.replays import replay
from tests.support.page import column, titled
from tests.support.simulated import Machine, compared
from tests.support.simulated_shop import QUERY, shop


def test_it_names_its_captures_marks_what_regressed_and_has_a_graph_for_each_part(show):
    machine = Machine(seed=1, run_noise=0.02, second_noise=0.05)
    before = shop(machine, header={"host": {"hostname": "web-1"}})
    after = shop(machine, header={"host": {"hostname": "web-2"}}, waits={QUERY: (10, 5)})
    comparison = compared(before, after)
    shown = show(render(comparison, "html"), "html")

    expect(shown.locator("header")).to_contain_text("web-1 · 2026-01-05 → web-2 · 2026-01-05")
    captures = shown.locator("#captures table").first.locator("tbody tr")
    for at, side in enumerate((comparison.before, comparison.after)):
        (source,) = side.sources
        for text in (source.name, f"web-{at + 1}", source.started):
            expect(captures.nth(at)).to_contain_text(text)

    marked = shown.locator("#account tr.regressed td:first-child")
    assert marked.all_text_contents() == [
        *("working time", "network", QUERY[1], "Cart::total (cart.php:88)", QUERY[1])
    ]
    plain = shown.locator("#account tbody tr:not([class]) td").first
    colours = {it.evaluate("it => getComputedStyle(it).color") for it in (marked.first, plain)}
    assert len(colours) == 2

    graphs = shown.locator("#stacks .card")
    expect(graphs).to_contain_text(["network: ", "own code: "])
    expect(graphs.first).to_contain_text("Cart::total")
    expect(graphs.last).not_to_contain_text("Cart::total")


def pantheon():
    return replay.compare("php_without_thp", "php_with_thp", "html")


def test_each_figure_of_its_headline_is_in_the_row_that_the_words_name(show):
    shown = show(pantheon())
    summary = shown.locator(".verdict h3").inner_text()
    after, before = re.search(r"held up for (.*?) a second, where it was (.*?):", summary).groups()
    expect(shown.locator("#account tr", has_text="held up").first).to_contain_text(before + after)
    share, time = re.search(
        r"(\d+%) of the growth is compacting [a-z ]*: (.*?) a sec", summary
    ).groups()
    cells = shown.locator("#account tr", has_text="compaction").first.locator("td")
    assert {share, time} <= set(cells.all_inner_texts())
    assert summary.endswith(" of that is in Cache::get (cache.php:12).")


def test_a_slow_disk_needs_no_less_cpu_and_no_other_format(show):
    verdict = (
        show(replay.compare("fast_disk", "slow_disk", "html")).locator(".verdict").inner_text()
    )
    assert "Regressed" in verdict
    assert not re.search("less CPU|--format", verdict)


def test_what_is_new_sorts_first_and_counts_sort_as_numbers(show):
    shown = show(pantheon())
    card = titled(shown, "php-fpm8.2")
    card.get_by_role("button", name=re.compile("Show all")).click()
    card.get_by_role("button", name="Change").click()
    changes = column(card, 4)
    assert set(changes[: changes.count("new")]) == {"new"} != set(changes)
    card.get_by_role("button", name="Events").click()
    counts = [int(it.split(" / ")[1].replace(",", "")) for it in column(card, 8) if it]
    assert counts == sorted(counts, reverse=True)
    assert counts[0] > 999


def test_no_regressed_row_is_hidden(show):
    shown = show(pantheon())
    regressed = pantheon().count('<tr class="regressed')
    assert len(column(titled(shown, "php-fpm8.2"), 1)) > 10
    expect(shown.locator("tr.regressed:visible")).to_have_count(regressed)
