"""The stacks that every flame-graph format draws."""

from __future__ import annotations

from collections import Counter

from mitrace.model.report import Report
from mitrace.model.stacks import NamedStack, names
from mitrace.render.names import printable


def flame_stacks(report: Report) -> Counter[NamedStack]:
    """The process's name, then the probe's if there are several, then the frames. Weights in ns."""
    several = len(report.header.options["probes"]) > 1
    stacks: Counter[NamedStack] = Counter()
    for probe, named in report.stacks.items():
        for stack, weight_ns in named.items():
            comm, *frames = names(stack)
            path = (comm, probe, *frames) if several else (comm, *frames)
            stacks[tuple(printable(frame) or "?" for frame in path)] += weight_ns
    return stacks


def flame_stacks_by_probe(report: Report) -> dict[str, Counter[NamedStack]]:
    """The same stacks without the probe's frame, for the probes that have any."""
    probes = report.header.probes
    several = len(report.header.options["probes"]) > 1
    graphs: dict[str, Counter[NamedStack]] = {probe: Counter() for probe in probes}
    for (comm, *frames), weight_ns in flame_stacks(report).items():
        probe = frames.pop(0) if several else probes[0]
        graphs[probe][(comm, *frames)] += weight_ns
    return {probe: stacks for probe, stacks in graphs.items() if stacks}


class Numbering(dict[str, int]):
    """Gives each name the next number when it is first asked for."""

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))
