"""What the lab and the release download or build once, and every checkout then shares."""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
CACHE = CACHE_HOME / "mitrace"


@contextmanager
def locked(name: str) -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """Return the cache's folder `name`, which `fill` populates if nobody has yet.

    The folder appears by a rename, so one that exists is complete. That lets a guest, to which
    the cache is read-only, use it without the lock.
    """
    folder = CACHE / name
    if folder.exists():
        return folder
    with locked(name):
        if not folder.exists():
            print(f"preparing {folder}", file=sys.stderr)
            partial = CACHE / f".{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder
