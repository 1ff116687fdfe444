"""One module a format, each with `render(report) -> str | bytes`. They are imported on demand."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mitrace.model.report import Report

FORMATS = ("text", "json", "folded", "svg", "pprof", "speedscope", "markdown", "html")
BINARY_FORMATS = ("pprof",)


def render(report: Report, format_name: str) -> str | bytes:
    output: str | bytes = import_module(f"{__name__}.{format_name}").render(report)
    return output
