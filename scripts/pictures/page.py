"""The pictures of the HTML page, each from a capture of a guest.

The README's is of a server's slow requests. The other is of a stretch in which a shop falls sick,
which `--record` first stages anew.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page

from scripts.support.cache import CHECKOUT
from tests.replays.record import ENTER, GUEST_OUT, refuse_our_paths
from tests.support.browser import chromium, drag, load, tab
from tests.support.cli import Trace, mitrace
from tests.vm.guest import Guest
from tests.vm.machine import in_guest

CAPTURE = Path(__file__).with_name("shop.mitrace")
SERVER = CHECKOUT / "tests/replays/captures/slow_token_refresh.mitrace"
PICTURES = CHECKOUT / "docs/pictures"
WINDOW = {"width": 1100, "height": 1700}
CALM_S, SICK_S = 8, 14
SETTLING_S = 18  # left out: an emulated guest takes that long to read its symbols
GRAPH_PX = 288  # the first flame graph, down to PHP's frames
# What the pictures have no room for.
NOT_WITH_LATENCY = ".speeds tbody tr:nth-child(n + 5)"
NOT_IN_A_STRETCH = "#notes, #timeline, #account .cards, .verdict:not(:first-of-type)"


def stage() -> None:
    script, sale = shutil.copy(Path(__file__).with_name("shop.php"), "/tmp"), Path("/tmp/sale")
    shop = subprocess.Popen(["php", script], stdout=subprocess.PIPE)  # it ends with the guest
    assert shop.stdout and shop.stdout.readline()
    with Trace("triage", "-p", shop.pid, "--budget", "off", "-o", GUEST_OUT / CAPTURE.name):
        time.sleep(SETTLING_S + CALM_S)
        sale.touch()
        time.sleep(SICK_S)
        sale.unlink()
        time.sleep(CALM_S)


def record() -> None:
    with tempfile.TemporaryDirectory() as out:
        done = Guest(out=Path(out), instruction_clock=True).run(
            f"{ENTER} && python -m {__spec__.name}"
        )
        if done.returncode:
            sys.exit(done.stderr)
        refuse_our_paths(Path(out, CAPTURE.name))
        shutil.copyfile(Path(out, CAPTURE.name), CAPTURE)


def draw() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        for name, arguments, arrange in [
            ("page", [SERVER], show_the_slowest),
            ("stretch", [CAPTURE, "--from", f"{SETTLING_S}s"], show_the_sale),
        ]:
            page = Path(folder, f"{name}.html")
            made = mitrace("report", *arguments, "--format", "html")
            page.write_text(made.stdout, encoding="utf-8")
            with tab(browser, viewport=WINDOW) as shown:
                bottom_px = arrange(load(shown, page.as_uri()))
                clip = {"x": 0, "y": 0, "width": WINDOW["width"], "height": bottom_px}
                shown.screenshot(path=PICTURES / f"{name}.png", clip=clip)


def show_the_slowest(shown: Page) -> float:
    """Each of these gives the height of its picture."""
    shown.locator(".request > summary time").first.click()
    remove(shown, NOT_WITH_LATENCY)
    shown.mouse.move(0, 0)
    third = shown.locator(".request").nth(2).bounding_box()
    return third["y"] + third["height"]


def show_the_sale(shown: Page) -> float:
    whole_s = 2 * CALM_S + SICK_S
    drag(shown, (CALM_S + 1) / whole_s, (CALM_S + SICK_S - 1) / whole_s)
    remove(shown, NOT_IN_A_STRETCH)
    return shown.locator(".frames").first.bounding_box()["y"] + GRAPH_PX


def remove(shown: Page, selector: str) -> None:
    shown.locator(selector).evaluate_all("all => all.forEach(it => it.remove())")


if __name__ == "__main__":
    if in_guest():
        stage()
    else:
        if "--record" in sys.argv:
            record()
        draw()
