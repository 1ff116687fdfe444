"""The name and the holder of what a thread waits on: the Python side of objects.h."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache

from mitrace import _native
from mitrace.host.files import c_string, decode, read_fields, read_text
from mitrace.host.processes import sees_host_pids
from mitrace.host.syscall_names import syscall_name
from mitrace.model.addresses import address_text, endpoint
from mitrace.model.tally import OTHER_ROWS
from mitrace.probes.waits.kinds import Kind
from mitrace.probes.waits.tally import Holder
from mitrace.trace.declarations import declarations
from mitrace.trace.paths import Paths
from mitrace.trace.readings import ROW_OTHER
from mitrace.trace.tasks import U64

C = declarations("waits")
OBJECT = C.layout("object", "listener holder file address[] port path_bytes path")
TAGS = C.numbered("TAG_", ("futex", "pipe_reader", "pipe_writer", "inet_peer", "unix_peer"))
STOPPERS = C.numbered("STOPPED_BY_", ("signal", "debugger", "freezer"))

NUMBERED: dict[Kind, str] = {
    "mid_request": "a request on port {}",
    "client": "a client of port {}",
    "semaphore": "semaphore {}",
}
IN_A_CALL: tuple[Kind, ...] = ("unknown", "in_kernel", "other_io")
ON_A_FILE: tuple[Kind, ...] = ("file_lock", "file_read", "file_write", "sync", "pipe_write")
UNNAMED_SOCKET = "a Unix socket"


class Objects:
    """Holders change, so one of these serves for one interval."""

    def __init__(self, bpf: _native.Object, paths: Paths) -> None:
        self._map = bpf.map("objects")
        self._paths = paths
        self.name = cache(self._name)
        self.holder = cache(self._holder)

    def _read(self, number: int) -> tuple[int, int, int, bytes, int, int, bytes]:
        return OBJECT.unpack(self._map.get(U64.pack(number)) or bytes(OBJECT.size))

    def _name(self, kind: Kind, number: int) -> str:
        if number == ROW_OTHER:
            return OTHER_ROWS
        if kind in NUMBERED:
            return NUMBERED[kind].format(number)
        if kind in IN_A_CALL:
            compat = bool(number >> C["COMPAT_SHIFT"] & 1)
            return "io_uring" if number == C["IO_WORKER"] else syscall_name(number, compat)
        if kind == "stopped":
            return f"a {STOPPERS[number]}"
        if tag := TAGS.get(number >> C["TAG_SHIFT"]):
            return self._tagged_name(tag, number)
        if kind in ON_A_FILE:
            return self._paths.of(number)
        return UNNAMED_SOCKET if kind == "connect" else ""

    def _tagged_name(self, tag: str, number: int) -> str:
        if tag == "futex":
            return hex(number % (1 << C["ADDRESS_BITS"]))
        _, _, file, address, port, path_bytes, path = self._read(number)
        if tag == "inet_peer":
            return endpoint(address_text(address), port) if port else OTHER_ROWS
        if tag != "unix_peer":
            return self._paths.of(file) if file else f"pipe:[{number % 2**32}]"
        if not path_bytes:
            return UNNAMED_SOCKET
        return c_string(path) or "@" + decode(path[1:path_bytes].rstrip(b"\0"))

    def _holder(self, kind: Kind, number: int, waiter_pid: int) -> Holder | None:
        tag = TAGS.get(number >> C["TAG_SHIFT"])
        if not (tag or kind == "file_lock"):
            return None
        listener, holder, *_ = self._read(number)
        if tag == "futex":
            return _thread(waiter_pid, holder) if holder else None
        # The kernel keeps a file lock's owner by the host's numbers.
        if kind == "file_lock" and not sees_host_pids():
            return None
        pid = self._read(listener)[1] if listener else holder
        comm = read_text(f"/proc/{pid}/comm") if pid else None
        return Holder(pid=pid, tid=None, comm=comm) if comm is not None else None


def _thread(pid: int, own_tid: int) -> Holder | None:
    """A mutex holds a TID as its process sees it, and may hold anything at all."""
    candidates = [str(own_tid)]
    if len(_tids(pid, str(pid))) > 1:
        with suppress(OSError):
            candidates = os.listdir(f"/proc/{pid}/task")
    for tid in candidates:
        if _tids(pid, tid)[-1:] == [str(own_tid)]:
            comm = read_text(f"/proc/{pid}/task/{tid}/comm") or "?"
            return Holder(pid=pid, tid=int(tid), comm=comm)
    return None


def _tids(pid: int, tid: str) -> list[str]:
    """In each of its PID namespaces, from ours inwards."""
    return read_fields(f"/proc/{pid}/task/{tid}/status").get("NSpid", "").split()
