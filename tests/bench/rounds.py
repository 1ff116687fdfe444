"""Tracers take turns, round after round, so that a change in the machine's speed falls on all."""

import os
import random
from itertools import accumulate
from math import comb
from statistics import median

from tests.bench.targets import target

CONFIDENCE = 0.9


def rounds(usual):
    return int(os.environ.get("ROUNDS", usual))


def in_turns(contenders, usual_rounds):
    order = random.Random(0)
    for _ in range(rounds(usual_rounds)):
        yield from order.sample(list(contenders.items()), len(contenders))


def interval(values):
    """Where the true median lies, whatever the noise is like. Of under 8 values, it spans all."""
    ordered, count = sorted(values), len(values)
    chances_below = accumulate(comb(count, k) / 2**count for k in range(count))
    outside = max(0, sum(chance <= (1 - CONFIDENCE) / 2 for chance in chances_below) - 1)
    return ordered[outside], ordered[-1 - outside]


def spread(values, form=".0f"):
    low, high = interval(values)
    return f"{median(values):{form}} ({low:{form}} to {high:{form}})"


def ratios(ours, theirs):
    """Round by round."""
    return [mine / max(other, 1e-9) for mine, other in zip(ours, theirs)]


def judge(name, values, limit, form=".2f"):
    """Holds the median against the limit, and says if noise could have decided that."""
    low, high = interval(values)
    doubt = ", too close to call" if low <= limit < high else ""
    shown = f"{spread(values, form)}, at most {limit:{form}}{doubt}"
    target(name, median(values), limit, shown)


def allowed_error(true_share):
    """A printed cost may be off by a quarter or by half a point."""
    return max(true_share / 4, 0.005)


def judge_printed(name, printed, true):
    shown = f"{spread(printed, '.1%')}, truly {spread(true, '.1%')}"
    error = abs(median(printed) - median(true))
    target(f"the printed cost for {name}", error, allowed_error(median(true)), shown)
