"""Saying in a line where the weight of some stacks lies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from mitrace.model.tally import Stack

PATH_FRAMES = 3


def hot_paths(stacks: Mapping[Stack, int], cause: str | None = None) -> list[tuple[str, float]]:
    """The innermost frames, as `callee ← caller`, each with its share; the heaviest come first.

    With `cause`, only the stacks that end in that frame are counted.
    """
    paths: Counter[str] = Counter()
    for stack, weight_ns in stacks.items():
        if cause is None or stack[-1] == cause:
            paths[" ← ".join(reversed(stack[:-1][-PATH_FRAMES:]))] += weight_ns
    total_ns = sum(paths.values())
    ranked = sorted(paths.items(), key=lambda path: (-path[1], path[0]))
    return [(path, weight_ns / total_ns) for path, weight_ns in ranked if path and weight_ns]
