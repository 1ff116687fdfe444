"""Headless Chromium and Firefox, as the system has them, with no network."""

import shutil
from contextlib import closing, contextmanager
from urllib.parse import urldefrag

from playwright.sync_api import sync_playwright

FLAGS = [
    *("--disable-gpu", "--disable-lcd-text", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
PREFERENCES = {
    "network.dns.disabled": True,
    "fission.autostart": False,  # so that each file does not start a process
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.sessionhistory.max_total_viewers": 0,
    "ui.prefersReducedMotion": 1,
}
VIEWPORT = {"width": 1280, "height": 720}
TIMEOUT_MS = 30_000


def start(playwright, name):
    if name == "chromium":
        return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
    # That channel drives a stock Firefox, through WebDriver BiDi.
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=shutil.which("firefox-esr") or shutil.which("firefox"),
        firefox_user_prefs=PREFERENCES,
    )


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield start(playwright, "chromium")


@contextmanager
def tab(browser, **options):
    with closing(browser.new_page(offline=True, **options)) as page, without_strays(page):
        page.set_default_timeout(TIMEOUT_MS)
        yield page


@contextmanager
def without_strays(page):
    """It is a failure if a file asks for anything else, or logs an error."""
    strays = []
    listeners = {
        "request": lambda it: it.is_navigation_request() or strays.append(it.url),
        "pageerror": lambda error: strays.append(error.stack or error.message),
        "console": lambda message: strays.append(message.text),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        yield
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        assert strays == []


def address(page):
    """`page.url` does not follow the page's own changes in every browser."""
    return page.evaluate("location.href")


def load(page, url):
    """Afresh, even if only the fragment differs, and until its script has drawn it."""
    if urldefrag(page.url).url == urldefrag(url).url:
        page.goto("about:blank")
    page.goto(url)
    page.wait_for_selector(":root.live", state="attached")
    return page


def drag(page, start, end, chart=".overview .backdrop"):
    """From one share of the chart's width to another."""
    page.locator(chart).first.scroll_into_view_if_needed()
    box = page.locator(chart).first.bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
