"""The paths of open files: the Python side of bpf/lib/files.h."""

from __future__ import annotations

from functools import lru_cache

from mitrace import _native
from mitrace.host.files import decode
from mitrace.trace.declarations import Declarations
from mitrace.trace.tasks import U32


class Paths:
    def __init__(self, bpf: _native.Object, declared: Declarations) -> None:
        self._map = bpf.map("file_paths")
        self._layout = declared.layout("path_names", "steps reached_root")
        self._name_bytes = declared["PATH_NAME_BYTES"]
        self.of = lru_cache(maxsize=1024)(self._read)

    def _read(self, number: int) -> str:
        raw = self._map.get(U32.pack(number))
        if raw is None:
            return "a file"
        steps, reached_root = self._layout.unpack(raw)
        names = [steps[at : steps.index(0, at)] for at in range(0, len(steps), self._name_bytes)]
        path = decode(b"/".join(name for name in reversed(names) if name))
        return f"/{path}" if reached_root else f"/…/{path}"
