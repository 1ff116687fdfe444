"""One script running under bpftrace, and snapshots of its maps."""

from __future__ import annotations

import json
import os
import queue
import re
import signal
import subprocess
import threading
from binascii import unhexlify
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any, NamedTuple

from mitrace.errors import CannotTraceError
from mitrace.host.files import decode
from mitrace.host.target import Target
from mitrace.trace.external_tool import ExternalTool

PATIENCE_S = 120
MAX_KEYS = 16384
# bpftrace 0.17 reads a binary's symbols anew for every frame, so only the heaviest are asked for.
STACKS_PER_SNAPSHOT = 200
ENVIRONMENT = {
    "BPFTRACE_MAP_KEYS_MAX": str(MAX_KEYS),
    "BPFTRACE_MAX_MAP_KEYS": str(MAX_KEYS),  # its name in later versions
    # Debian 12's bpftrace loses its own descriptors while it names frames, as if libbcc closed a
    # number that it never set. Once new memory is filled with 0xfe bytes, it does not.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=1",
}
SNAPSHOT, LAUNCH = signal.SIGURG, signal.SIGWINCH

Rows = dict[str, int]  # by the key, whose parts bpftrace joins with commas


class Spec(NamedTuple):
    file: str
    sums: tuple[str, ...]  # maps that are never cleared, so that no event falls between snapshots
    peaks: tuple[str, ...] = ()  # maps that start anew after each snapshot


class Snapshot(NamedTuple):
    maps: dict[str, Rows]  # what each gained since the last snapshot
    lines: list[str]  # printed meanwhile
    dropped: int  # lines that were not, and maps that are full


def ask(request: signal.Signals) -> None:
    """Of every running script at once."""
    os.kill(os.getpid(), request)


def source(spec: Spec, pids: Iterable[int]) -> str:
    """The script as people run it, widened from one PID to a set, and made to answer `ask`."""
    folder = files("mitrace.trace.bpftrace")
    script = (folder / "tools" / spec.file).read_text(encoding="utf-8").partition("*/")[2]
    script = re.sub(r"(\$?pid) == \$1", r"@traced[\1]", script)
    # mitrace is traced until the first snapshot, to time what tracing costs.
    seeds = "".join(f"@traced[(uint32){pid}] = 1; " for pid in (os.getpid(), *pids))
    if "BEGIN {" not in script:  # there can be only one
        script += "BEGIN {}"
    script = script.replace("BEGIN {", f"BEGIN {{ {seeds}")
    prints = [f"print(@{name});" for name in spec.sums]
    prints += [f"print(@{name}, {_top(name)}); clear(@{name});" for name in spec.peaks]
    return f"""{(folder / "follow.bt").read_text(encoding="utf-8")}{script}
tracepoint:signal:signal_generate /pid == $2 && (uint32)args->pid == $2
    && args->sig == {SNAPSHOT:d}/ {{
    @traced[pid] = 0; {" ".join(prints)} printf("end");
}}
interval:ms:20 /!@ready/ {{ @ready = 1; printf("end"); }}
"""


def _top(name: str) -> int:
    return STACKS_PER_SNAPSHOT if name == "stack_ns" else MAX_KEYS


class Script:
    def __init__(self, program: str, spec: Spec, target: Target, pids: Iterable[int]) -> None:
        self.spec = spec
        children = target.children or target.broad
        parameters = (target.kind != "all", os.getpid(), children)
        argv = [program, "-f", "json", "-e", source(spec, pids), *(f"{it:d}" for it in parameters)]
        try:
            self._tool = ExternalTool(argv, subprocess.PIPE, subprocess.STDOUT, ENVIRONMENT)
        except OSError as error:
            raise CannotTraceError(f"{program} could not start: {error.strerror}.") from error
        self.pid = self._tool.process.pid
        self._totals: dict[str, Rows] = {name: {} for name in spec.sums}
        self._complaint = "it gave no reason"
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._ended = False
        threading.Thread(target=self._read, daemon=True).start()

    def snapshot(self) -> Snapshot:
        """Waits for the answer to `ask(SNAPSHOT)` or, the first time, until the probes are live."""
        maps: dict[str, Rows] = {name: {} for name in self.spec.sums + self.spec.peaks}
        lines, dropped = [], 0
        for kind, data in self._until_end():
            if kind == "map":
                maps.update({name.lstrip("@"): rows for name, rows in data.items()})
            elif kind == "printf":
                lines.append(data)
            elif kind == "lost_events":
                dropped += data["events"]
        for name, before in self._totals.items():
            dropped += len(maps[name]) >= MAX_KEYS
            self._totals[name] = before | maps[name]  # a warning can garble a map's line
            maps[name] = dict(Counter(maps[name]) - Counter(before))
        return Snapshot(maps, lines, dropped)

    def close(self) -> None:
        self._tool.finish()

    def _until_end(self) -> Iterator[tuple[str, Any]]:
        while not self._ended:
            try:
                message = self._messages.get(timeout=PATIENCE_S)
            except queue.Empty:
                self._complaint = f"it did not answer for {PATIENCE_S} s"
                break
            if message == ("printf", "end"):
                return
            self._ended = message[0] == "ended"
            yield message
        self._ended = True
        raise CannotTraceError(f"bpftrace could not run {self.spec.file}: {self._complaint}.")

    def _read(self) -> None:
        assert self._tool.process.stdout
        with self._tool.process.stdout as output:
            for line in output:
                try:
                    message = json.loads(_unescaped(line), strict=False)
                    self._messages.put((message["type"], message.get("data")))
                except ValueError:
                    if b"ERROR" in line and b"RLIMIT_MEMLOCK" not in line:
                        self._complaint = decode(line.partition(b"ERROR")[2]).strip(": .\n")
        self._messages.put(("ended", None))


def _unescaped(line: bytes) -> str:
    """bpftrace passes on a name's bytes above 127 as they are, or else as \\uffffffNN."""
    raw = re.sub(rb"\\\\|\\uffffff(..)", lambda it: unhexlify(it[1]) if it[1] else it[0], line)
    return re.sub(
        "[\udc80-\udcff]",
        lambda it: rf"\\x{ord(it[0]) & 0xFF:x}",
        raw.decode(errors="surrogateescape"),
    )
