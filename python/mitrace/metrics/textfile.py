"""The file for node_exporter's textfile collector. A thread writes it, since a disk can hang."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from mitrace.errors import FileError

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

LAST_WRITE_PATIENCE_S = 30


def check_writable(path: str) -> None:
    """A path that can never work is refused before tracing starts. A full disk may yet clear."""
    folder = os.path.dirname(path) or "."
    if os.path.lexists(path) and (os.path.islink(path) or not os.path.isfile(path)):
        raise FileError(f"{path} is not a regular file, and --textfile would replace it.")
    if not os.path.isdir(folder):
        raise FileError(f"cannot write {path}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK | os.X_OK, effective_ids=True):
        raise FileError(f"cannot write {path}: {folder} is not writable.")


class Textfile:
    """The file is replaced by a rename, so a reader sees a whole one, also on a full disk."""

    def __init__(self, path: str, registry: CollectorRegistry, say: Callable[[str], None]) -> None:
        self.failure: str | None = None  # of the latest write
        self._path, self._registry, self._say = path, registry, say
        self._stale = threading.Event()
        self._closing = False
        self._writer = threading.Thread(target=self._keep_fresh, daemon=True)

    def __enter__(self) -> Textfile:
        self._writer.start()
        self.refresh()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self.refresh()
        self._writer.join(LAST_WRITE_PATIENCE_S)
        if self._writer.is_alive():
            self.failure = f"cannot write {self._path}: the disk does not answer."

    def refresh(self) -> None:
        self._stale.set()

    def _keep_fresh(self) -> None:
        last = False
        while not last:
            self._stale.wait()
            self._stale.clear()
            last = self._closing
            self._write()

    def _write(self) -> None:
        from prometheus_client import write_to_textfile

        failure = None
        try:
            write_to_textfile(self._path, self._registry)
        except OSError as error:
            failure = f"cannot write {self._path}: {error.strerror}."
        if failure != self.failure:
            self._say(
                f"{failure} The trace goes on." if failure else f"{self._path} is written again."
            )
        self.failure = failure
