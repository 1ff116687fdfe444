"""Summing the processes that are too brief to be judged alone, so that each is added up once."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from mitrace.analysis.causes.scales import LOST_NS, NEARLY
from mitrace.analysis.fold import heaviest_first
from mitrace.model.capture import Interval, Process, ProcessKey, Usage

# Threads that lived for less than this cannot have lost enough for any verdict.
BRIEF_NS = NEARLY * LOST_NS.warning
KEPT_APART = 2  # of each name, so that a verdict on them all still has PIDs to give
SUM = "(brief)"


def with_brief_summed(interval: Interval) -> Interval:
    """By name and container, as they are judged together. The interval itself stays as it is."""
    alike: defaultdict[tuple[str, str | None], dict[ProcessKey, Process]] = defaultdict(dict)
    for key, process in interval.processes.items():
        usage = process.view(Usage)
        if key.pid and 0 < usage.wall_ns < BRIEF_NS:
            alike[process.comm, usage.container][key] = process

    processes = dict(interval.processes)
    for (comm, container), brief in alike.items():
        if light := heaviest_first(brief)[KEPT_APART:]:
            total = processes[ProcessKey(0, 0, f"{SUM} {comm} {container or ''}")] = Process(comm)
            for key in reversed(light):  # so that the worst one's facts hold
                total.merge(processes.pop(key))
    return replace(interval, processes=processes)


def is_sum_of_brief(key: ProcessKey) -> bool:
    return key.group.startswith(SUM)
