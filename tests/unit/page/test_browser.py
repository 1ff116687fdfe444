"""Flame graphs, on the page and as an SVG file, in headless browsers."""

import colorsys
import re
import subprocess
from collections import Counter

import pytest
from mitrace.analysis.analyse import analyse
from mitrace.model.stacks import FRAME_KINDS
from mitrace.render import render
from mitrace.render.flame import flame_stacks
from mitrace.render.names import printable
from mitrace.render.panels.panel import Panel
from mitrace.render.web.flame_graph import flame_graph, svg_file
from mitrace.render.web.page import Header, card, page, panel_block
from playwright.sync_api import expect

from tests.support import showcase
from tests.support.browser import address, load, tab

INCIDENT = showcase.incident()
both_formats = pytest.mark.parametrize("suffix", ["html", "svg"])


def frame(shown, name):
    """The first frame of this name."""
    return shown.locator(".frame", has=shown.get_by_text(name, exact=True)).first


def width_share(shown, name):
    return frame(shown, name).bounding_box()["width"] / frame(shown, "all").bounding_box()["width"]


def time_share(name, within="php-fpm"):
    stacks = {stack: ns for stack, ns in flame_stacks(INCIDENT).items() if within in stack}
    return sum(ns for stack, ns in stacks.items() if name in stack) / sum(stacks.values())


def colour(box):
    spelled = box.evaluate("box => getComputedStyle(box).backgroundColor")
    return tuple(map(float, re.findall(r"[\d.]+", spelled)))


def focused(shown):
    return shown.locator(".frame:focus span").text_content()


@both_formats
def test_a_click_zooms_and_reset_undoes_it(show, suffix):
    shown = show(render(INCIDENT, suffix), suffix)
    mysql = pytest.approx(time_share("mysqlnd_fetch_into"), abs=0.005)
    assert width_share(shown, "mysqlnd_fetch_into") == mysql

    frame(shown, "mysqlnd_fetch_into").click()
    expect(frame(shown, "memcpy")).to_be_hidden()
    assert width_share(shown, "mysqlnd_fetch_into") == pytest.approx(1)
    copied = time_share("[copy-on-write]", within="mysqlnd_fetch_into")
    assert width_share(shown, "[copy-on-write]") == pytest.approx(copied, abs=0.005)

    shown.locator(".flame-toolbar button").click()
    assert width_share(shown, "mysqlnd_fetch_into") == mysql
    assert focused(shown) == "all"


@both_formats
def test_search_marks_frames_and_counts_their_time_once(show, suffix):
    shown = show(render(INCIDENT, suffix), suffix)
    for query, frames, result in [
        ("[Compaction]", 2, f"{time_share('[compaction]'):.1%} of this view"),
        ("execute_ex", 2, "100.0% of this view"),  # one calls the other
        ("/^mem(cpy|move)$/", 1, f"{time_share('memcpy'):.1%} of this view"),
        ("absent", 0, "No match"),
        ("/(/", 0, "Not a valid pattern"),
    ]:
        shown.get_by_label("Search").fill(query)
        expect(shown.locator(".flame output")).to_have_text(result)
        expect(shown.locator(".match")).to_have_count(frames)
    shown.keyboard.press("Escape")
    expect(shown.locator(".flame output")).to_have_text("")


def test_search_counts_frames_that_are_too_narrow_to_draw(show):
    stacks = {("app", "wide"): 9000} | {("app", f"tiny{at}"): 1 for at in range(1000)}
    shown = show(svg_file(flame_graph(stacks, "Many"), "Many"), "svg", "#search=tiny")
    expect(shown.locator(".flame output")).to_have_text("10.0% of this view")


@both_formats
def test_inverted_it_sums_a_frame_over_all_its_callers(show, suffix):
    shown = show(render(INCIDENT, suffix), suffix)
    shown.locator("[type=checkbox]").check()
    assert width_share(shown, "[compaction]") == pytest.approx(
        time_share("[compaction]"), abs=0.005
    )
    tops = [frame(shown, it).bounding_box()["y"] for it in ("[compaction]", "memcpy", "main")]
    assert tops == sorted(tops)


@both_formats
def test_a_link_shares_the_view_and_back_undoes_a_zoom(show, suffix):
    shown = show(render(INCIDENT, suffix), suffix)
    shown.locator("[type=checkbox]").check()
    shown.get_by_label("Search").fill("mysql & more")
    shown.get_by_label("Search").fill("/mysql|a&b=c#%/")
    frame(shown, "[compaction]").click()
    view = shown.locator(".frames").inner_text(), shown.locator(".flame output").inner_text()
    link = address(shown)
    shown.go_back()
    expect(shown.locator(".flame-toolbar button")).to_be_disabled()

    load(shown, link)
    assert view == (
        shown.locator(".frames").inner_text(),
        shown.locator(".flame output").inner_text(),
    )
    assert width_share(shown, "[compaction]") == pytest.approx(1)
    assert shown.get_by_label("Search").evaluate("it => it.value") == "/mysql|a&b=c#%/"
    expect(frame(shown, "[compaction]")).to_be_in_viewport()


def test_an_address_that_makes_no_sense_shows_the_whole(show):
    shown = show(render(INCIDENT, "html"), "html", "#faults.zoom=9999.x&from=noon&to=%&other=1")
    assert width_share(shown, "memcpy") == pytest.approx(time_share("memcpy"), abs=0.005)


@both_formats
def test_the_keys_reach_and_zoom_frames(show, suffix):
    shown = show(render(INCIDENT, suffix), suffix)
    shown.locator("[type=checkbox]").focus()
    shown.keyboard.press("Tab")
    assert focused(shown) == "all"
    for _ in range(len(showcase.REQUEST) + 2):
        shown.keyboard.press("ArrowDown")
    assert focused(shown) == "redis_sock_read_bulk_reply"
    shown.keyboard.press("ArrowRight")
    shown.keyboard.press("Enter")
    assert (focused(shown), width_share(shown, "memset")) == ("mysqlnd_fetch_into", 1)
    expect(shown.locator(".flame-detail")).to_contain_text(f"{time_share('memset'):.0%}")
    shown.keyboard.press("ArrowUp")
    assert focused(shown) == "execute_ex"
    shown.keyboard.press("/")
    expect(shown.get_by_label("Search")).to_be_focused()
    shown.keyboard.press("Escape")
    assert (focused(shown), "#" in address(shown).rstrip("#")) == ("all", False)


def test_frames_show_their_kind_their_lines_and_that_they_were_inlined(show):
    shown = show(render(analyse(showcase.mixed_capture()), "html"))
    kinds = [it for it in FRAME_KINDS if it not in ("marker", "label")]
    names = [f"in_{kind}{'_[k]' * (kind == 'kernel')}" for kind in kinds] + ["[new memory]"]
    colours = [colour(frame(shown, name)) for name in names]
    assert len({*colours, colour(frame(shown, "app"))}) == len(names) + 1
    assert set(colours) <= set(map(colour, shown.locator(".flame .legend i").all()))
    assert colour(frame(shown, "main")) == colour(frame(shown, "in_native"))

    # One box for a function, whichever line it was in.
    assert (frame(shown, "main").inner_text(), width_share(shown, "main")) == ("mainmain.c:12", 1)
    frame(shown, "main").hover()
    expect(shown.locator(".flame-detail")).to_contain_text("main.c:12 75%, main.c:19 25%")
    expect(frame(shown, "main")).to_have_css("background-image", "none")
    expect(frame(shown, "parse")).to_have_css("background-image", re.compile("gradient"))
    frame(shown, "parse").hover()
    expect(shown.locator(".flame-detail")).to_contain_text("inlined · parse.h:40")


def test_a_graph_is_as_tall_as_what_it_shows(show):
    deep = tuple(f"deep{at}" for at in range(100))
    stacks = {("app", "flat"): 6000, ("app", *deep): 4000, ("app", "hair", *deep, *deep): 1}
    shown = show(page(Header("Deep", "", ""), {"Graph": [card("", flame_graph(stacks, "Deep"))]}))

    def blank_px():
        return shown.locator(".card").evaluate("""card => card.scrollHeight - Math.max(
            ...[...card.querySelectorAll('.frame')].map(it => it.getBoundingClientRect().bottom)
        ) + card.getBoundingClientRect().top""")

    assert blank_px() < 100
    shown.get_by_text("Show all 102 rows").click()
    expect(frame(shown, "deep99")).to_be_visible()
    assert focused(shown) == "deep39"
    assert blank_px() < 100
    frame(shown, "flat").click()
    assert blank_px() < 100


@pytest.mark.chromium_only
def test_printed_a_graph_has_all_its_rows_and_each_sheet_its_headings(show, tmp_path):
    graph = flame_graph({("app", *(f"deep{at}" for at in range(100))): 1}, "Deep")
    panel = Panel("Long", [[f"row{at}", "x"] for at in range(150)], ["Heading", "Other"])
    shown = show(page(Header("Deep", "", ""), {"All": [card("", graph), panel_block(panel)]}))
    shown.get_by_role("button", name="Show all 150").click()
    shown.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
    assert set(re.findall(r"deep\d+", text)) == {f"deep{at}" for at in range(100)}
    with_rows = [sheet for sheet in text.split("\f") if re.search(r"row\d", sheet)]
    assert len(with_rows) > 1
    assert [sheet.count("Heading") for sheet in with_rows] == [1] * len(with_rows)
    expect(frame(shown, "deep99")).to_be_hidden()


def test_a_tower_too_narrow_to_read_is_cut_short_until_asked_for(show):
    stacks = {("app", "flat"): 990, ("app", *(f"deep{at}" for at in range(30))): 10}
    shown = show(page(Header("Thin", "", ""), {"Graph": [card("", flame_graph(stacks, "Thin"))]}))
    assert shown.locator(".frames").bounding_box()["height"] <= 6 * 20
    shown.get_by_text("Show all 32 rows").click()
    expect(shown.get_by_label("deep29")).to_be_visible()


@both_formats
def test_hostile_names_stay_text(show, suffix):
    shown = show(render(showcase.hostile(), suffix), suffix)
    labels = Counter(shown.locator(".frame span").all_text_contents())
    for name in showcase.HOSTILE_NAMES:
        assert labels[printable(name)] == 2  # the process and its function
    shown.locator(".frame").nth(1).hover()
    assert shown.locator("script").count() == shown.locator("style").count() == 1
    assert shown.locator("img").count() == 0


@pytest.mark.chromium_only
@both_formats
def test_without_its_script_it_is_still_a_flame_graph(browser, tmp_path, suffix):
    path = tmp_path / f"report.{suffix}"
    path.write_text(render(INCIDENT, suffix), encoding="utf-8")
    with tab(browser, java_script_enabled=False) as shown:
        shown.goto(path.as_uri())
        whole, part = (
            shown.locator(".frame", has=shown.get_by_text(it, exact=True))
            .locator("rect")
            .bounding_box()
            for it in ("all", "memcpy")
        )
    assert part["width"] / whole["width"] == pytest.approx(time_share("memcpy"), abs=0.005)


def test_a_compared_graph_colours_by_change_and_shows_what_is_gone(show):
    before = {("app", "grew"): 100, ("app", "same"): 100, ("app", "gone"): 400}
    after = {("app", "grew"): 500, ("app", "same"): 100}
    shown = show(svg_file(flame_graph(after, "Change", before), "Change"), "svg")

    def hue_and_saturation(name):
        hue, saturation, _ = colorsys.rgb_to_hsv(*colour(frame(shown, name)))
        return 360 * hue, saturation

    assert hue_and_saturation("grew") == (pytest.approx(0, abs=20), pytest.approx(0.5, abs=0.2))
    assert hue_and_saturation("gone") == (pytest.approx(220, abs=20), pytest.approx(0.5, abs=0.2))
    assert hue_and_saturation("same")[1] < 0.02
    assert width_share(shown, "gone") == pytest.approx(0.4, abs=0.005)
