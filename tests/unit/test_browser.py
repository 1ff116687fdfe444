"""The HTML page and the SVG flame graph in headless Chromium, with no network."""

import colorsys
import re
import shutil

import pytest
from mitrace.render import render
from mitrace.render.flame import flame_stacks
from mitrace.render.names import printable
from mitrace.render.web.flame_graph import flame_graph, svg_file
from playwright.sync_api import expect, sync_playwright

from tests.support import showcase

INCIDENT = showcase.incident()
both_formats = pytest.mark.parametrize("suffix", ["html", "svg"])
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"],
        )


@pytest.fixture
def show(browser, tmp_path):
    """Opens a file. The test fails if it asks for anything else, or logs an error."""
    page = browser.new_page(offline=True)
    page.set_default_timeout(120_000)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text))

    def show(content, suffix):
        path = tmp_path / f"report.{suffix}"
        path.write_text(content, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield show
    assert (requests, errors) == ([page.url], [])
    page.close()


def frame(page, name):
    """The box of the first frame of this name."""
    named = page.locator("text", has_text=re.compile(f"^{re.escape(name)}$"))
    return page.locator(".frame", has=named).locator("rect").first


def width_share(page, name):
    return frame(page, name).bounding_box()["width"] / frame(page, "all").bounding_box()["width"]


def time_share(name, within="php-fpm"):
    stacks = {stack: ns for stack, ns in flame_stacks(INCIDENT).items() if within in stack}
    return sum(ns for stack, ns in stacks.items() if name in stack) / sum(stacks.values())


@both_formats
def test_a_click_zooms_and_reset_undoes_it(show, suffix):
    page = show(render(INCIDENT, suffix), suffix)
    mysql = pytest.approx(time_share("mysqlnd_fetch_into"), abs=0.005)
    assert width_share(page, "mysqlnd_fetch_into") == mysql

    frame(page, "mysqlnd_fetch_into").click()
    expect(frame(page, "memcpy")).to_be_hidden()
    assert width_share(page, "mysqlnd_fetch_into") == pytest.approx(1)
    copied = time_share("[copy-on-write]", within="mysqlnd_fetch_into")
    assert width_share(page, "[copy-on-write]") == pytest.approx(copied, abs=0.005)

    page.locator("button").click()
    expect(frame(page, "memcpy")).to_be_visible()
    assert width_share(page, "mysqlnd_fetch_into") == mysql


@both_formats
def test_search_marks_frames_and_counts_their_time_once(show, suffix):
    page = show(render(INCIDENT, suffix), suffix)
    for query, frames, result in [
        ("[Compaction]", 2, f"{time_share('[compaction]'):.1%} of this view"),
        ("execute_ex", 2, "100.0% of this view"),  # one calls the other
        ("/^mem(cpy|move)$/", 1, f"{time_share('memcpy'):.1%} of this view"),
        ("absent", 0, "No match"),
        ("/(/", 0, "Not a valid pattern"),
    ]:
        page.locator("input").fill(query)
        expect(page.locator("output")).to_have_text(result)
        expect(page.locator(".match")).to_have_count(frames)
    page.keyboard.press("Escape")
    expect(page.locator("output")).to_have_text("")


@both_formats
def test_hostile_names_stay_text(show, suffix):
    page = show(render(showcase.hostile(), suffix), suffix)
    labels = page.locator(".frame text").all_text_contents()
    for name in showcase.HOSTILE_NAMES:
        assert labels.count(printable(name)) == 2  # the process and its function
    assert page.locator("script").count() == page.locator("style").count() == 1
    assert page.locator("img").count() == 0
    expect(page.locator(".flame.live")).to_have_count(1)


def test_the_page_tells_the_whole_story(show):
    page = show(render(INCIDENT, "html"), "html")
    expect(page.locator(".verdict h3").first).to_have_text(INCIDENT.verdicts[0].summary)
    expect(page.locator("#figures")).to_contain_text("compaction")
    expect(page.locator("#host")).to_contain_text("6.1.0")
    assert page.locator("#other-tools pre").inner_text() == "r       b\n2       0\n"

    heights = page.locator(".lost").evaluate_all("bars => bars.map(it => it.height.baseVal.value)")
    assert [height > max(heights) / 4 for height in heights] == [20 <= s < 40 for s in range(60)]
    cells = page.locator(".plot [class^=heat] title").all_text_contents()
    events = sum(int(re.search(r": ([\d,]+) event", it)[1].replace(",", "")) for it in cells)
    assert events == INCIDENT.total["faults"]["count"]
    slow = sorted({cell[:8] for cell in cells if cell.endswith(" ms")})
    assert (slow[0], slow[-1], len(slow)) == ("03:12:29", "03:12:48", 20)


def test_a_compared_graph_colours_by_change_and_shows_what_is_gone(show):
    before = {("app", "grew"): 100, ("app", "same"): 100, ("app", "gone"): 400}
    after = {("app", "grew"): 500, ("app", "same"): 100}
    page = show(svg_file(flame_graph(after, "Change", before), "Change"), "svg")

    def hue_and_saturation(name):
        fill = frame(page, name).evaluate("box => getComputedStyle(box).fill")
        hue, _, saturation = colorsys.rgb_to_hls(*(int(n) / 255 for n in re.findall(r"\d+", fill)))
        return 360 * hue, saturation

    assert hue_and_saturation("grew") == (pytest.approx(0, abs=20), pytest.approx(1, abs=0.3))
    assert hue_and_saturation("gone") == (pytest.approx(220, abs=20), pytest.approx(1, abs=0.3))
    assert hue_and_saturation("same")[1] == 0
    assert width_share(page, "gone") == pytest.approx(0.4, abs=0.005)
