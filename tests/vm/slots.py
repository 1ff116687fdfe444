"""Caps the guests that run at once, across all checkouts that share the cache."""

from __future__ import annotations

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from scripts.support.cache import CACHE

DEFAULT_SLOTS = 3


@contextmanager
def guest_slot() -> Iterator[None]:
    slots = max(1, int(os.environ.get("MITRACE_VM_SLOTS", DEFAULT_SLOTS)))
    # Only the holder of this lock polls, so a newcomer cannot overtake those who wait.
    with open(CACHE / ".queue.lock", "w") as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        for attempt in count():
            if attempt == slots:
                print(f"lab: waiting, as {slots} guests are running", file=sys.stderr)
            if attempt >= slots:
                time.sleep(0.1)
            with open(CACHE / f".slot-{attempt % slots}.lock", "w") as slot:
                try:
                    fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                queue.close()
                yield
                return
