"""Folded stacks, weighted in microseconds, as flamegraph.pl and inferno read them."""

from __future__ import annotations

from collections import Counter

from mitrace.model.report import Report
from mitrace.render.flame import flame_stacks
from mitrace.units import US


def render(report: Report) -> str:
    lines: Counter[str] = Counter()
    for stack, weight_ns in flame_stacks(report).items():
        # The format cannot escape its separator, and inferno skips a line that starts with "#".
        line = ";".join(frame.replace(";", ":") for frame in stack)
        lines[rf"\x23{line[1:]}" if line.startswith("#") else line] += weight_ns
    return "".join(f"{line} {max(1, round(ns / US))}\n" for line, ns in sorted(lines.items()))
