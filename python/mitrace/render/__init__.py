"""One module a format, each with `render(report) -> str | bytes`. They are imported on demand."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mitrace.model.report import Report

FORMATS = ("text", "json", "folded", "svg", "pprof", "speedscope", "perfetto", "markdown", "html")
BINARY_FORMATS = ("pprof", "perfetto")
LINES_ON_REQUEST = ("folded", "svg", "speedscope")
MEMORY_FORMATS = ("folded", "svg")


def render(
    report: Report, format_name: str, *, lines: bool = False, memory: bool = False
) -> str | bytes:
    if memory:
        from mitrace.render.memory import render as in_bytes

        return in_bytes(report, format_name, lines=lines)
    if format_name in LINES_ON_REQUEST and not lines:
        from mitrace.render.flame import without_lines

        report = without_lines(report)
    output: str | bytes = import_module(f"{__name__}.{format_name}").render(report)
    return output
