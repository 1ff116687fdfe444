"""What the lab downloads or builds once, and every checkout then shares."""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
CACHE = CACHE_HOME / "mitrace"


class LabError(Exception):
    """The lab itself failed, as opposed to a test in it."""


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """Return the cache's folder `name`, which `fill` populates if nobody has yet.

    The folder appears by a rename, so one that exists is complete. That lets a guest, to which
    the cache is read-only, use it without the lock.
    """
    folder = CACHE / name
    if folder.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"lab: preparing {folder}", file=sys.stderr)
            partial = CACHE / f".{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder
