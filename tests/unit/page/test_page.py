"""The HTML page in headless browsers, as the reader of a post-mortem uses it."""

import random
import re
import subprocess

import pytest
from mitrace import units
from mitrace.analysis import fold
from mitrace.analysis.analyse import analyse
from mitrace.model.capture import Capture, Ending
from mitrace.render import render
from mitrace.units import MS, SECOND, percent_range
from playwright.sync_api import expect

from tests.replays import replay
from tests.support import made_up, showcase
from tests.support.browser import address, drag, load
from tests.support.captures import rising, saved
from tests.support.page import column, options, titled

INCIDENT = showcase.incident()


def scene(name):
    return replay.report(replay.runs_of(name)[0], "html")


def test_it_tells_the_whole_story(show):
    shown = show(render(INCIDENT, "html"))
    expect(shown.locator(".verdict h3").first).to_have_text(INCIDENT.verdicts[0].summary)
    assert f"`{shown.locator('.try dd > code').first.inner_text()}`" in INCIDENT.verdicts[0].action
    expect(titled(shown, "Causes")).to_contain_text("compaction")
    expect(shown.locator("header")).to_contain_text("web-1 · 2026-01-05")
    expect(shown.locator("#host")).to_contain_text("6.1.0")
    assert shown.locator("#other-tools pre").inner_text() == "r       b\n2       0\n"

    heights = shown.locator(".lost").evaluate_all("bars => bars.map(it => it.height.baseVal.value)")
    assert [height > max(heights) / 4 for height in heights] == [20 <= s < 40 for s in range(60)]
    cells = shown.locator(".plot [class^=heat] title").all_text_contents()
    events = sum(int(re.search(r": ([\d,]+) event", it)[1].replace(",", "")) for it in cells)
    assert events == INCIDENT.total["faults"]["count"]
    slow = sorted({cell[:8] for cell in cells if cell.endswith(" ms")})
    assert (slow[0], slow[-1], len(slow)) == ("03:12:29", "03:12:48", 20)


def test_a_drag_narrows_the_account(show):
    def second(at):
        usage = made_up.usage(cpu_ns=200 * MS, waiting_ns=600 * MS * (at >= 5))
        return made_up.interval(at, made_up.process(usage=usage))

    capture = Capture(made_up.header(["cpu"]), map(second, range(10)), Ending("duration"))
    shown = show(render(analyse(capture, in_full=True), "html"))

    def account():
        bars = shown.locator("progress").evaluate_all("all => all.map(it => it.value)")
        rows = shown.locator(".account tbody tr").all_inner_texts()
        return [(" ".join(row.split()), bar) for row, bar in zip(rows, bars)]

    assert account() == [("run queue 3.00 s 60%", 0.6), ("own code 2.00 s 40%", 0.4)]
    drag(shown, 0.75, 0.95)
    assert account() == [("run queue 1.80 s 75%", 0.75), ("own code 600 ms 25%", 0.25)]
    drag(shown, 0.05, 0.15)
    assert account() == [("own code 400 ms 100%", 1)]
    expect(shown.locator("#account h3")).to_contain_text("Working time, 400 ms")


def test_any_chart_narrows_and_the_address_keeps_the_stretch(show):
    shown = show(render(INCIDENT, "html"))
    causes = column(titled(shown, "Causes"), 1)
    drag(shown, 0.01, 0.325, "#faults .backdrop")
    assert options(shown) == ["--from", "03:12:09", "--to", "03:12:29"]
    shown.locator("nav a", has_text="Host").click()

    load(shown, address(shown))
    assert column(titled(shown, "Causes"), 1) == [it for it in causes if it != "compaction"]
    expect(shown.locator(".frame", has_text="[compaction]")).to_have_count(0)
    shown.get_by_role("button", name="Whole trace").click()
    assert column(titled(shown, "Causes"), 1) == causes
    expect(shown.locator(".overview .plot")).to_be_focused()


def test_a_heat_map_shades_by_rate_and_shows_its_counts(show):
    # The second step is ten times as long as the others, with ten times the first one's faults.
    intervals = [
        made_up.interval(second, made_up.process(faults=made_up.faults(count, anon=count * 3000)))
        for second, count in [(0, 100), (1, 1000), (11, 1000)]
    ]
    intervals[1].duration_ns = 10 * SECOND
    capture = Capture(made_up.header(), intervals, Ending("duration"))
    shown = show(render(analyse(capture, in_full=True), "html"))
    row = shown.locator("#faults .row")
    shades = row.locator("rect").evaluate_all("all => all.map(it => getComputedStyle(it).fill)")
    assert shades[0] == shades[1] != shades[2]
    assert row.locator(".count:visible").all_text_contents() == ["100", "1,000", "1,000"]
    expect(row.locator(".total")).to_have_text("2,100")
    shown.locator(".overview .plot").press("ArrowRight")
    expect(row.locator(".total")).to_have_text("100")


def test_a_table_that_scrolls_says_so(show):
    shown = show(scene("path_loss"))
    hints = shown.locator(".scroll-hint:visible")
    expect(hints).to_have_count(0)
    shown.set_viewport_size({"width": 360, "height": 700})
    expect(titled(shown, "Connections").locator(".scroll-hint")).to_be_visible()
    expect(titled(shown, "Kinds").locator(".scroll-hint")).to_be_hidden()


def test_the_keys_choose_a_stretch(show):
    shown = show(render(INCIDENT, "html"))
    shown.locator(".overview .plot").focus()
    for key in ("ArrowRight", "ArrowRight", "Shift+ArrowRight", "Shift+ArrowRight", "ArrowRight"):
        shown.keyboard.press(key)
    assert options(shown) == ["--from", "03:12:11", "--to", "03:12:14"]
    shown.keyboard.press("Escape")
    expect(shown.locator(".stretch code")).to_have_count(0)


@pytest.mark.parametrize(
    ("late_ns", "step_ns", "first", "last"),
    [
        (700 * MS, SECOND, "03:12:09", "03:12:17"),
        (0, 250 * MS, "03:12:09", "03:12:11"),
        (0, 4 * 3600 * SECOND, "2026-01-05T03:12:09", "2026-01-06T11:12:09"),
    ],
)
def test_the_axis_spans_the_trace_in_times_that_select_it(
    show, tmp_path, late_ns, step_ns, first, last
):
    capture = rising(8)
    for at, interval in enumerate(capture.intervals):
        interval.start_ns, interval.duration_ns = made_up.START_NS + late_ns + at * step_ns, step_ns
    path = str(saved(capture, tmp_path / "a"))
    shown = show(replay.report(path, "html"))
    ticks = shown.locator(".overview .axis g")
    times = ticks.all_text_contents()
    assert (times[0], times[-1], ticks.last.locator("line").get_attribute("x1")) == (
        first,
        last,
        "100%",
    )
    # The ticks are at every other interval, and the third and fourth took 7,014 faults.
    cut = replay.mitrace("report", path, "--from", times[1], "--to", times[2], "--json")
    assert '"count": 7014' in cut


def test_a_heavy_trace_has_fewer_steps_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(fold, "MAX_HELD_ENTRIES", 2000)
    report = analyse(rising(100), in_full=True)
    assert fold.MIN_MOMENTS <= len(report.steps) <= 2 * fold.MIN_MOMENTS
    spans = [[(it.start_ns, it.duration_ns) for it in of] for of in (report.steps, report.timeline)]
    assert spans[0] == spans[1]
    counts = (
        it.tally("faults").counters["count"] for s in report.steps for it in s.processes.values()
    )
    assert sum(counts) == report.total["faults"]["count"]


def test_the_script_writes_figures_as_python_does(show):
    shown, chance = show(render(INCIDENT, "html")), random.Random(1)
    times = [0, 999, 1125, 2500, 999_499, 999_500, 12_250_000, 10**13]
    times += [round(10 ** chance.uniform(0, 12)) for _ in range(500)]
    shares = [0, 0.0009, 0.0125, 0.0995, 0.125, 1, *(chance.random() ** 3 for _ in range(500))]
    for unit, values in [(units.duration, times), (units.percent, shares), (units.number, times)]:
        written = shown.evaluate(f"values => values.map(UNITS.{unit.__name__})", values)
        assert written == list(map(unit, values))


def test_every_row_can_be_reached_sorted_and_filtered(show):
    def worker(pid):
        return made_up.process(f"w{pid}", faults=made_up.faults(1000 - pid, anon=pid**3 * 100))

    intervals = [made_up.interval(0, {pid: worker(pid) for pid in range(1, 151)})]
    report = analyse(Capture(made_up.header(), intervals, Ending("duration")), in_full=True)
    card = titled(show(render(report, "html")), "Processes")
    names = [f"w{pid} ({pid})" for pid in range(1, 151)]
    assert column(card, 1) == names[:-11:-1]
    expect(card.locator("output")).to_have_text("10 of 150 rows")
    card.get_by_role("button", name="Show all 150").click()
    assert column(card, 1) == names[::-1]
    expect(card.get_by_role("button", name="Show fewer")).to_be_focused()
    # By value, across µs and ms, and by the numbers in a name.
    for heading, order in [
        ("Faults", 1),
        ("Time", -1),
        ("Time", 1),
        ("Process", 1),
        ("Process", -1),
    ]:
        card.get_by_role("button", name=heading).click()
        assert column(card, 1) == names[::order]
    card.get_by_label("Filter rows").fill(" W14")
    assert column(card, 1) == [*names[148:138:-1], "w14 (14)"]
    expect(card.locator("output")).to_have_text("11 of 150 rows")


def test_the_figures_of_a_stall_agree(show):
    shown = show(scene("compaction"))
    lost = re.search(r"(\S+ m?s) lost in ", shown.locator(".verdict").first.inner_text())[1]
    expect(shown.locator(".lane", has_text="thp").locator(".value")).to_have_text(lost)
    assert column(titled(shown, "Stalls"), 3) == [lost]
    expect(shown.locator("#thp")).to_contain_text(
        f"{lost} of the stalls is also time in page faults"
    )
    assert "lost" not in shown.locator("header").inner_text().lower()


def test_the_charts_count_nothing_twice_and_show_no_guess_as_zero(show):
    # One thread, most of whose faults are stalls of the thp probe too.
    tips = show(scene("direct_reclaim")).locator(".overview .plot text title")
    assert re.fullmatch(r"At most 9\d\d ms a second", tips.text_content())
    expect(show(scene("bpftrace_path_loss")).locator(".lane").first).to_have_text("tcpnot measured")
    assert show(scene("busy")).locator(".lost").first.bounding_box()["height"] < 2


def test_a_range_has_two_different_ends(show):
    assert percent_range(0.180, 0.184) == "18.0% to 18.4%"
    assert percent_range(0.1301, 0.1302) == "about 13%"
    assert "CPU time (12% to 28%) at" in show(scene("syscalls_on_a_budget")).inner_text("body")
    assert "CPU time (<0.1% to 0.2%) at" in show(scene("clock_tsc")).inner_text("body")


def test_it_says_at_the_top_that_the_trace_was_sampled(show):
    shown = show(scene("syscalls_on_a_budget"))
    expect(shown.locator("header")).to_contain_text(re.compile(r"Sampled.* syscalls \d"))
    expect(shown.locator(".lane").first).to_contain_text("estimated from")
    assert "Sampled" not in show(scene("small_reads")).locator("header").inner_text()


BROKEN_WORDS = """() => {
  const broken = [], range = new Range();
  for (const cell of document.querySelectorAll(":is(td, th):not(.long)")) {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""
STICKING_OUT = """(scrolling) => {
  const right = (node) => node.getBoundingClientRect().right;
  return [...document.querySelectorAll(".card *:not(svg *)")]
    .filter((it) => !it.parentNode.closest(scrolling) && right(it) > right(it.closest(".card")))
    .map((it) => it.outerHTML.slice(0, 80));
}"""


@pytest.mark.chromium_only
@pytest.mark.parametrize(
    "name",
    [
        "over_memory_high",
        "local_drops",
        "idle_pool",
        "nobody_of_that_name",
        "slow_token_refresh",
        None,
    ],
)
def test_it_fits_a_phone_and_a_sheet_of_paper(show, name):
    shown = show(scene(name) if name else render(showcase.hostile(), "html"))
    shown.locator(".request").evaluate_all("all => all.forEach(it => it.open = true)")
    for media, width_px, scrolling in [("screen", 360, ".scrolls, pre, "), ("print", 720, "")]:
        shown.emulate_media(media=media)
        shown.set_viewport_size({"width": width_px, "height": 700})
        assert shown.evaluate("document.documentElement.scrollWidth") == width_px
        assert shown.evaluate(STICKING_OUT, scrolling + ".frame, output") == []
        assert shown.evaluate(BROKEN_WORDS) == []


@pytest.mark.chromium_only
def test_printed_it_has_its_colours_and_no_blank_page(show, tmp_path):
    shown, path = show(scene("over_memory_high")), tmp_path / "page.pdf"
    keys = shown.locator(".legend.heat i").evaluate_all(
        "all => all.map(it => getComputedStyle(it).color)"
    )
    shown.emulate_media(color_scheme="dark")
    shown.pdf(path=path, format="A4")  # without backgrounds, as browsers print by default

    def read(*command):
        return subprocess.run(command, capture_output=True, check=True).stdout

    sheets = read("pdftotext", path, "-").decode().split("\f")[:-1]
    assert min(len(sheet.split()) for sheet in sheets) > 20
    pixels = read("pdftoppm", "-r", "40", path)
    assert [it for it in keys if bytes(map(int, re.findall(r"\d+", it))) * 2 not in pixels] == []
