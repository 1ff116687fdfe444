"""Keeping Python's collector from searching the tallies, which hold no cycles, over and over."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# New objects between searches. Python's own 700 is less than one interval makes, so each would be
# searched before it is freed.
TO_SPARE_TIME = 200_000  # more than the processes that wait to be summed have
TO_SPARE_MEMORY = 25_000


@contextmanager
def collecting_rarely(new_objects: int = TO_SPARE_TIME) -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(new_objects)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
