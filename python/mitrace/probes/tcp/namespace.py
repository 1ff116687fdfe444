"""What a network namespace dropped on this host: in its qdiscs, interfaces and listen queues.

Importing pyroute2 takes longer than attaching does. So the kernel's answers are kept as bytes,
and decoded only once somebody asks what changed between two of them.
"""

from __future__ import annotations

import os
import socket
import struct
from collections import Counter
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

from mitrace.host.counters import namespace_of
from mitrace.host.network import CLONE_NEWNET

RTM_GETLINK, RTM_GETQDISC = 18, 38
REQUEST_BYTES = {RTM_GETLINK: 16, RTM_GETQDISC: 20}  # struct ifinfomsg and struct tcmsg
NLM_F_DUMP_REQUEST = 0x301
NLMSG_ERROR, NLMSG_DONE = 2, 3
MESSAGE_HEADER = struct.Struct("IHHII")
TC_H_ROOT = 0xFFFFFFFF
PATIENCE_S = 1


class Interface(NamedTuple):
    qdisc: str | None
    drops: Counter[str]  # `qdisc_drops`, `tx_drops` and `rx_drops`


class Snapshot:
    def __init__(self, links: bytes, qdiscs: bytes, netstat: bytes) -> None:
        self._links, self._qdiscs, self._netstat = links, qdiscs, netstat

    @cached_property
    def interfaces(self) -> dict[str, Interface]:
        # A root qdisc's count includes its children's.
        roots = {it["index"]: it for it in _decode(self._qdiscs) if it["parent"] == TC_H_ROOT}
        found = {}
        for link in _decode(self._links):
            stats, root = link.get_attr("IFLA_STATS64"), roots.get(link["index"])
            drops = Counter(
                qdisc_drops=root.get_attr("TCA_STATS")["drop"] if root else 0,
                tx_drops=stats["tx_dropped"],
                rx_drops=stats["rx_dropped"] + stats["rx_missed_errors"],
            )
            qdisc = root.get_attr("TCA_KIND") if root else None
            found[str(link.get_attr("IFLA_IFNAME"))] = Interface(qdisc, drops)
        return found

    @property
    def listen_overflows(self) -> int:
        names, values = (it.split() for it in self._netstat.splitlines() if it[:7] == b"TcpExt:")
        return int(values[names.index(b"ListenOverflows")])

    def drops_since(self, earlier: Snapshot) -> dict[str, Interface]:
        """Only the interfaces that dropped something."""
        risen = {}
        for name, now in self.interfaces.items():
            before = earlier.interfaces.get(name)
            if drops := now.drops - (before.drops if before else Counter()):
                risen[name] = Interface(now.qdisc, drops)
        return risen


class Namespace:
    """The network namespace of a process. It cannot be freed until this is closed."""

    def __init__(self, pid: int) -> None:
        with ExitStack() as undo:
            self._netstat = undo.enter_context(open(f"/proc/{pid}/net/netstat", "rb", buffering=0))
            own = namespace_of(pid) == namespace_of(os.getpid())
            self._netlink = undo.enter_context(_route_socket() if own else _route_socket_of(pid))
            self.close = undo.pop_all().close

    def snapshot(self) -> Snapshot:
        self._netstat.seek(0)
        return Snapshot(self._dump(RTM_GETLINK), self._dump(RTM_GETQDISC), self._netstat.readall())

    def _dump(self, request: int) -> bytes:
        body = bytes(REQUEST_BYTES[request])
        length = MESSAGE_HEADER.size + len(body)
        self._netlink.send(MESSAGE_HEADER.pack(length, request, NLM_F_DUMP_REQUEST, 0, 0) + body)
        answer = bytearray()
        at = 0
        while True:
            if at == len(answer):
                answer += self._netlink.recv(1 << 16)
            length, kind, *_ = MESSAGE_HEADER.unpack_from(answer, at)
            if kind == NLMSG_DONE:
                return bytes(answer[:at])
            if kind == NLMSG_ERROR:
                errno = -struct.unpack_from("i", answer, at + MESSAGE_HEADER.size)[0]
                raise OSError(errno, os.strerror(errno))
            at += length + -length % 4


def _route_socket() -> socket.socket:
    netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    netlink.settimeout(PATIENCE_S)
    return netlink


def _route_socket_of(pid: int) -> socket.socket:
    """A socket stays in the namespace that it was made in, so a passing thread goes to make it."""
    import ctypes
    from concurrent.futures import ThreadPoolExecutor

    def visit() -> socket.socket:
        with open(f"/proc/{pid}/ns/net", "rb") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return _route_socket()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(visit).result()


def _decode(messages: bytes) -> list[Any]:
    from pyroute2.netlink.rtnl.marshal import MarshalRtnl  # type: ignore[import-untyped]

    return list(MarshalRtnl().parse(messages))
