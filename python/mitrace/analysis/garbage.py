"""Keeping Python's collector from searching the tallies, which hold no cycles, over and over."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Python's own 700 is less than one interval makes, so each would be searched before it is freed.
NEW_OBJECTS_BETWEEN_SEARCHES = 25_000


@contextmanager
def collecting_rarely() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(NEW_OBJECTS_BETWEEN_SEARCHES)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
