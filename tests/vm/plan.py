"""Sorts the tests that pytest's arguments select into boots."""

from __future__ import annotations

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import pytest

from scripts.support.run import Failure
from tests.vm.kernels import KERNELS, X86_KERNELS
from tests.vm.machine import Machine


@dataclass(frozen=True)
class Batch:
    """The tests of one boot or, without a machine, tests that boot their own guests."""

    kernel: str
    machine: Machine | None
    pytest_args: list[str]

    def __str__(self) -> str:
        return f"{self.kernel}, {self.machine or 'driven from the host'}"


def plan(kernels: Iterable[str], pytest_args: list[str], *, full: bool) -> list[Batch]:
    collector = _Collector()
    with redirect_stdout(io.StringIO()) as said:
        arguments = ["--collect-only", "-qq", "-o", "testpaths=tests/live tests/vm", *pytest_args]
        outcome = pytest.main(arguments, plugins=[collector])
    if outcome not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise Failure(f"pytest could not collect the tests\n{said.getvalue()}")

    options = [argument for argument in pytest_args if argument not in collector.paths]
    groups: dict[tuple[str, Machine | None], list[str]] = {}
    for kernel in kernels:
        for test in collector.tests:
            if test.get_closest_marker("host_only"):
                continue
            if test.get_closest_marker("lab_full") and not full:
                continue
            allowed, machine = _needs(test)
            if kernel in allowed:
                groups.setdefault((kernel, machine), []).append(test.nodeid)
    return [Batch(*key, [*options, *tests]) for key, tests in groups.items()]


class _Collector:
    def __init__(self) -> None:
        self.paths: list[str] = []
        self.tests: list[pytest.Item] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.paths = session.config.args
        self.tests = session.items


def _needs(test: pytest.Item) -> tuple[list[str], Machine | None]:
    """The kernels and machine that a test's markers ask for. Its own override its module's."""
    wanted: dict[str, Any] = {}
    for marker in reversed(list(test.iter_markers("guest"))):
        wanted.update(marker.kwargs)
    kernels = wanted.pop("kernels", list(KERNELS))
    try:
        if unknown := set(kernels) - set(KERNELS):
            raise ValueError(f"no such kernel: {', '.join(sorted(unknown))}")
        machine = Machine(**wanted)
    except (TypeError, ValueError) as error:
        raise Failure(f"{test.nodeid}: bad guest marker: {error}") from None
    if machine.cpu:  # The models that tests name are x86's.
        kernels = [name for name in kernels if name in X86_KERNELS]
    return kernels, None if test.get_closest_marker("boots_guests") else machine
