"""Keeps tests that change machine-wide settings off the host."""

from __future__ import annotations

import os

import pytest

from tests.vm.kernels import DEFAULT_KERNEL
from tests.vm.machine import in_guest


@pytest.hookimpl(tryfirst=True)  # Before any fixture has touched a setting.
def pytest_runtest_setup(item):
    if not in_guest() and not item.get_closest_marker("boots_guests"):
        pytest.fail(f"runs only in a guest: python -m tests.vm {item.nodeid}", pytrace=False)


@pytest.fixture(scope="session")
def lab_kernel():
    """The name of the kernel under test, such as "5.10": the one running, or the one to boot."""
    return os.environ.get("MITRACE_VM_KERNEL", DEFAULT_KERNEL)
