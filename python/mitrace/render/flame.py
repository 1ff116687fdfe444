"""The stacks that every flame-graph format draws."""

from __future__ import annotations

from collections import Counter

from mitrace.model.report import Report
from mitrace.model.tally import Stack
from mitrace.render.names import printable


def flame_stacks(report: Report) -> Counter[Stack]:
    """The process's name, then the probe's if there are several, then the frames. Weights in ns."""
    several = len(report.header.options["probes"]) > 1
    stacks: Counter[Stack] = Counter()
    for probe, named in report.stacks.items():
        for (comm, *frames), weight_ns in named.items():
            path = (comm, probe, *frames) if several else (comm, *frames)
            stacks[tuple(printable(frame) or "?" for frame in path)] += weight_ns
    return stacks
