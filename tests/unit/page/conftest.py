from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import TIMEOUT_MS, VIEWPORT, load, start, without_strays

expect.set_options(timeout=TIMEOUT_MS)


def pytest_generate_tests(metafunc):
    if "browser_name" in metafunc.fixturenames:
        is_limited = metafunc.definition.get_closest_marker("chromium_only")
        metafunc.parametrize("browser_name", ["chromium", *["firefox"] * (not is_limited)])


# Playwright's event loop must be gone before another test runs one of its own.
@pytest.fixture(scope="package")
def tab_in():
    """Each browser starts once, with one tab: opening that takes longer than most tests do."""
    with sync_playwright() as playwright, ExitStack() as stack:

        @cache
        def tab_in(name):
            browser = start(playwright, name)
            stack.callback(browser.close)
            page = browser.new_page(offline=True, viewport=VIEWPORT)
            page.set_default_timeout(TIMEOUT_MS)
            return page

        yield tab_in


@pytest.fixture
def shared_tab(tab_in, browser_name):
    page = tab_in(browser_name)
    with without_strays(page):
        yield page
    if page.viewport_size != VIEWPORT:
        page.set_viewport_size(VIEWPORT)
    if browser_name == "chromium":
        page.emulate_media(media="null", color_scheme="light")


@pytest.fixture
def browser(shared_tab):
    return shared_tab.context.browser


@pytest.fixture
def show(shared_tab, tmp_path):
    """Saves what mitrace rendered, and opens it."""
    numbers = count()

    def show(content, suffix="html", fragment=""):
        path = tmp_path / f"{next(numbers)}.{suffix}"
        path.write_text(content, encoding="utf-8")
        return load(shared_tab, path.as_uri() + fragment)

    return show
