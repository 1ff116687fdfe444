"""Whichever tests are chosen, they get what importing `tests.support` sets up."""

import pytest

import tests.support  # noqa: F401


def pytest_itemcollected(item):
    if (quick := item.get_closest_marker("quick")) and item.callspec.id not in quick.args:
        item.add_marker(pytest.mark.slow)
