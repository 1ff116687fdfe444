"""The name and the holder of what a thread waits on: the Python side of objects.h."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from mitrace import _native
from mitrace.host.files import read_fields, read_text, unix_socket_name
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
OBJECT = C.layout("object", "listener holder file flags address[] port path_bytes path")
NUMBERED = {
    "request": "a request on port {}",
    "client": "a client of port {}",
    "semaphore": "semaphore {}",
}
PIPE_ENDS = ("pipe_reader", "pipe_writer")
HELD = ("futex", *PIPE_ENDS, "inet_peer", "unix_peer")
TAGS = C.numbered("TAG_", (*HELD, *NUMBERED, "call", "stopper"))
STOPPERS = C.numbered("STOPPED_BY_", ("signal", "debugger", "freezer"))
IN_PLACE_OF_A_CALL = {C["IO_WORKER"]: "io_uring", C["EXITING"]: "exit"}
SYNC_FLAGS = {os.O_SYNC: "O_SYNC", os.O_DSYNC: "O_DSYNC"}


class Objects:
    """Holders change, so one of these serves for one interval."""

    def __init__(self, bpf: _native.Object, paths: Paths, find_holders: Callable[[], None]) -> None:
        self._find_holders = cache(find_holders)
        self._map = bpf.map("objects")
        self._paths = paths
        self.name = cache(self._name)
        self.holder = cache(self._holder)

    def sync_flag(self, number: int) -> str | None:
        return SYNC_FLAGS.get(self._read(number)[3])

    def _read(self, number: int) -> tuple[int, int, int, int, bytes, int, int, bytes]:
        return OBJECT.unpack(self._map.get(U64.pack(number)) or bytes(OBJECT.size))

    def _name(self, number: int) -> str:
        if number == ROW_OTHER:
            return OTHER_ROWS
        tag, value = TAGS.get(number >> C["TAG_SHIFT"]), number % (1 << C["TAG_SHIFT"])
        if not tag:
            return self._paths.of(number) if number else ""
        if tag in NUMBERED:
            return NUMBERED[tag].format(value)
        if tag == "call":
            compat = bool(value >> C["COMPAT_SHIFT"] & 1)
            return IN_PLACE_OF_A_CALL.get(value) or syscall_name(value, compat)
        if tag == "stopper":
            return f"a {STOPPERS[value]}"
        return self._held_name(tag, number)

    def _held_name(self, tag: str, number: int) -> str:
        if tag == "futex":
            return hex(number % (1 << C["ADDRESS_BITS"]))
        _, _, file, _, address, port, path_bytes, path = self._read(number)
        if tag == "inet_peer":
            return endpoint(address_text(address), port) if port else OTHER_ROWS
        if tag != "unix_peer":
            return self._paths.of(file) if file else f"pipe:[{number % 2**32}]"
        return unix_socket_name(path[:path_bytes])

    def _holder(self, kind: Kind, number: int, waiter_pid: int) -> Holder | None:
        tag = TAGS.get(number >> C["TAG_SHIFT"])
        if not (tag in HELD or kind == "file_lock"):
            return None
        listener, holder, *_ = self._read(number)
        if tag == "futex":
            return thread_holding(waiter_pid, holder) if holder else None
        # The kernel keeps a file lock's owner by the host's numbers.
        if kind == "file_lock" and not sees_host_pids():
            return None
        pid = self._read(listener)[1] if listener else holder
        if not pid and (listener or tag in PIPE_ENDS):
            self._find_holders()
            pid = self._read(listener or number)[1]
        comm = read_text(f"/proc/{pid}/comm") if pid else None
        return Holder(pid=pid, tid=None, comm=comm) if comm is not None else None


def thread_holding(pid: int, own_tid: int) -> Holder | None:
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
