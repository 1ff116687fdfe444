"""Summing the processes that came and went in a moment, before anything is done for each.

That keeps a long trace's cost from growing with the number of programs that its target starts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from mitrace.model.capture import ProcessKey
from mitrace.units import MS

# Threads that lived for less than this cannot have lost enough for any verdict of their own.
BRIEF_NS = 15 * MS
KEPT_APART = 2  # of each name, so that a verdict on them all still has PIDs to give


def sums_of_brief(
    thread_ns: Mapping[ProcessKey, int], names: Mapping[ProcessKey, str]
) -> dict[ProcessKey, ProcessKey]:
    """The key under which each is summed. `names` has those that began and ended just now."""
    alike = defaultdict(list)
    for key, name in names.items():
        if key.pid and name and 0 < thread_ns.get(key, 0) < BRIEF_NS:
            alike[name].append(key)
    return {
        key: ProcessKey(0, 0, name)
        for name, keys in alike.items()
        for key in sorted(keys, key=thread_ns.__getitem__, reverse=True)[KEPT_APART:]
    }
