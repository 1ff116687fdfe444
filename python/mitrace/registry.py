"""The probes that the engine has been handed, and its only way to them.

A probe's modules are imported on demand: a trace attaches before it loads what reports, and
reading a capture never loads what traces.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from mitrace.model.views import Kept
    from mitrace.probe import Probe, Reporting
    from mitrace.trace.bpftrace.reader import Reader
    from mitrace.trace.tracer import Tracer

_packages: dict[str, str] = {}


def register(packages: Mapping[str, str]) -> None:
    """Takes the package of each probe by its name, in the order in which reports list them."""
    _packages.update(packages)


def probe_names() -> tuple[str, ...]:
    assert _packages, "no probes were registered"
    return tuple(_packages)


@cache
def about(name: str) -> Probe:
    return cast("Probe", import_module(_packages[name]).PROBE)


def kept(name: str) -> Kept:
    return cast("Kept", import_module(f"{_packages[name]}.tally").KEPT)


@cache
def reporting(name: str) -> Reporting:
    return cast("Reporting", import_module(f"{_packages[name]}.reporting").REPORTING)


def tracer(name: str) -> type[Tracer]:
    return cast("type[Tracer]", import_module(f"{_packages[name]}.tracer").TRACER)


def has_bpftrace_script(name: str) -> bool:
    return find_spec(f"{_packages[name]}.bpftrace") is not None


def bpftrace_reader(name: str) -> type[Reader]:
    return cast("type[Reader]", import_module(f"{_packages[name]}.bpftrace").READER)
