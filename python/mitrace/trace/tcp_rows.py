"""Reading the rows of bpf/tcp_rows.h."""

from __future__ import annotations

import socket
import struct
import time
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from mitrace import _native
from mitrace.host.files import decode
from mitrace.model.capture import ProcessKey
from mitrace.model.tally import Json
from mitrace.model.tcp import KINDS, UNKNOWN_OWNER, endpoint
from mitrace.trace.tasks import SELF, process_key
from mitrace.units import SECOND

SUMS = (
    *(f"kind.{kind}" for kind in KINDS),
    *(f"recovery.{kind}" for kind in KINDS),
    *("bytes", "timeouts", "spurious", "episodes", "connections", "no_sack_ns", "host_no_sack_ns"),
    *("sent", "sent_bytes", "busy_ns", "listen_drops"),
)
SEGMENTS, RECOVERY_NS = slice(len(KINDS)), slice(len(KINDS), 2 * len(KINDS))
SENT = SUMS.index("sent")

KEY = struct.Struct("IIIII16s16sHH")
AMOUNTS = struct.Struct(f"{len(SUMS)}Q")
DETAILS = struct.Struct("QQ16sQII")
SACK = (None, True, False, False)  # by `enum sack`
IPV4_PREFIX = bytes(10) + b"\xff\xff"

CLOCK_MONOTONIC_COARSE = 6  # it ticks once a jiffy
JIFFY_NS = round(time.clock_getres(CLOCK_MONOTONIC_COARSE) * SECOND)


class Scope(IntEnum):
    PROCESS = 0
    PEER = 1
    CONNECTION = 2
    LISTENER = 3


class Row(NamedTuple):
    """Most rows are only ever summed, so the rest is decoded on demand."""

    owner: ProcessKey
    scope: int
    netns: int
    local_address: bytes
    remote_address: bytes
    local_port: int
    remote_port: int
    sums: tuple[int, ...]
    details: bytes

    @property
    def local(self) -> str:
        return endpoint(address_text(self.local_address), self.local_port)

    @property
    def remote(self) -> str:
        return endpoint(address_text(self.remote_address), self.remote_port)

    @property
    def sent_earlier(self) -> int:
        return int(DETAILS.unpack(self.details)[0])

    def facts(self) -> Json:
        _, rtt_ns, algorithm, sack, queued, backlog = DETAILS.unpack(self.details)
        if self.scope == Scope.LISTENER:
            return {"queued": queued, "backlog": backlog}
        return {
            "sack": SACK[sack],
            "rtt_ns": rtt_ns or None,
            "congestion_control": decode(algorithm.partition(b"\0")[0]),
        }


def take_rows(rows: _native.Map, epoch: int) -> list[Row]:
    """Removes the rows of earlier epochs. Epoch 0 is the time spent attaching."""
    taken = []
    for key, value in rows.items():
        its_epoch, scope, pid, birth, netns, local, remote, port, remote_port = KEY.unpack(key)
        if its_epoch < epoch:
            rows.discard(key)
        if 0 < its_epoch < epoch and (pid, birth) != SELF:
            owner = process_key(pid, birth) if pid else UNKNOWN_OWNER
            sums, details = AMOUNTS.unpack_from(value), value[AMOUNTS.size :]
            taken.append(Row(owner, scope, netns, local, remote, port, remote_port, sums, details))
    return taken


def weight(rows: Iterable[Row]) -> tuple[int, int, int]:
    """Recovery time, retransmits and segments sent."""
    recovery_ns = retransmits = sent = 0
    for row in rows:
        recovery_ns += sum(row.sums[RECOVERY_NS])
        retransmits += sum(row.sums[SEGMENTS])
        sent += row.sums[SENT]
    return recovery_ns, retransmits, sent


def total(rows: Iterable[Row]) -> Counter[str]:
    """The rows' sum, as a tally's counters."""
    sums = [sum(column) for column in zip(*(row.sums for row in rows))]
    counters = Counter(dict(zip(SUMS, sums)))
    counters["count"], counters["cost_ns"] = sum(sums[SEGMENTS]), sum(sums[RECOVERY_NS])
    counters["busy_ns"] *= JIFFY_NS
    # The kernel's own figures for what was sent, and for how long, leave the handshake out.
    counters["sent"] += counters["kind.syn"] + counters["kind.syn_ack"]
    counters["busy_ns"] += counters["recovery.syn"]
    return +counters


def address_text(address: bytes) -> str:
    if address.startswith(IPV4_PREFIX):
        return socket.inet_ntop(socket.AF_INET, address[len(IPV4_PREFIX) :])
    return socket.inet_ntop(socket.AF_INET6, address)
