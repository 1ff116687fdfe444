"""Reading the rows of bpf/probes/tcp/tcp_rows.h."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from mitrace import _native
from mitrace.host.files import decode
from mitrace.host.processes import JIFFY_NS
from mitrace.model.addresses import address_text, endpoint
from mitrace.model.capture import UNKNOWN_OWNER, ProcessKey
from mitrace.model.tally import Tally
from mitrace.probes.tcp.tally import KINDS, Connection, Listener, Traffic
from mitrace.trace.declarations import declarations
from mitrace.trace.tasks import SELF, process_key

C = declarations("tcp")
KIND_OF = C.numbered("KIND_", KINDS)
SEGMENTS = slice(C["SUM_SEGMENTS"], C["SUM_SEGMENTS"] + C["KINDS"])
RECOVERY_NS = slice(C["SUM_RECOVERY_NS"], C["SUM_RECOVERY_NS"] + C["KINDS"])
SENT = C["SUM_SENT"]
PLAIN_SUMS = {
    C["SUM_BYTES"]: Traffic.bytes,
    C["SUM_TIMEOUTS"]: Traffic.timeouts,
    C["SUM_SPURIOUS"]: Traffic.spurious,
    C["SUM_EPISODES"]: Traffic.episodes,
    C["SUM_CONNECTIONS"]: Traffic.lossy_connections,
    C["SUM_NO_SACK_NS"]: Traffic.no_sack_ns,
    C["SUM_HOST_NO_SACK_NS"]: Traffic.host_no_sack_ns,
    C["SUM_SENT"]: Traffic.sent,
    C["SUM_SENT_BYTES"]: Traffic.sent_bytes,
    C["SUM_LISTEN_DROPS"]: Traffic.listen_drops,
    C["SUM_RECEIVED"]: Traffic.received,
    C["SUM_OUT_OF_ORDER"]: Traffic.out_of_order,
}

KEY = C.layout(
    "row_key",
    "epoch scope process.pid process.birth "
    "ends.netns ends.local[] ends.remote[] ends.local_port ends.remote_port",
)
SUMS = C.layout("row", "sums")
OF_CONNECTION = C.layout("row", "sent_earlier rtt_ns congestion_control sack")
OF_LISTENER = C.layout("row", "queued backlog")


class Scope(IntEnum):
    PROCESS = C["SCOPE_PROCESS"]
    PEER = C["SCOPE_PEER"]
    CONNECTION = C["SCOPE_CONNECTION"]
    LISTENER = C["SCOPE_LISTENER"]
    INBOUND = C["SCOPE_INBOUND"]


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
    raw: bytes

    @property
    def local(self) -> str:
        return endpoint(address_text(self.local_address), self.local_port)

    @property
    def remote(self) -> str:
        return endpoint(address_text(self.remote_address), self.remote_port)

    def describe_connection(self, connection: Connection) -> None:
        sent_earlier, rtt_ns, algorithm, sack = OF_CONNECTION.unpack(self.raw)
        connection.sent += sent_earlier
        connection.sack = None if sack == C["SACK_UNSETTLED"] else sack == C["SACK_AGREED"]
        connection.rtt_ns = rtt_ns or None
        connection.congestion_control = decode(algorithm.partition(b"\0")[0])

    def describe_listener(self, listener: Listener) -> None:
        listener.count += self.sums[C["SUM_LISTEN_DROPS"]]
        listener.queued, listener.backlog = OF_LISTENER.unpack(self.raw)


def take_rows(rows: _native.Map, epoch: int) -> list[Row]:
    """Removes the rows of earlier epochs. Epoch 0 is the time spent attaching."""
    taken = []
    for key, value in rows.items():
        its_epoch, scope, pid, birth, netns, local, remote, port, remote_port = KEY.unpack(key)
        if its_epoch < epoch:
            rows.discard(key)
        if 0 < its_epoch < epoch and (pid, birth) != SELF:
            owner = process_key(pid, birth) if pid else UNKNOWN_OWNER
            sums = SUMS.unpack(value)
            taken.append(Row(owner, scope, netns, local, remote, port, remote_port, sums, value))
    return taken


def weight(rows: Iterable[Row]) -> tuple[int, int, int]:
    """Recovery time, retransmits and segments sent."""
    recovery_ns = retransmits = sent = 0
    for row in rows:
        recovery_ns += sum(row.sums[RECOVERY_NS])
        retransmits += sum(row.sums[SEGMENTS])
        sent += row.sums[SENT]
    return recovery_ns, retransmits, sent


def add_up(rows: Iterable[Row], traffic: Traffic) -> None:
    """Only what is above 0 is added, which keeps a capture small."""
    sums = [sum(column) for column in zip(*(row.sums for row in rows))]
    new = Traffic(Tally())
    for at, counter in PLAIN_SUMS.items():
        counter.add(new, sums[at])
    for at, kind in KIND_OF.items():
        new.of_kind[kind], new.recovery_ns[kind] = sums[SEGMENTS][at], sums[RECOVERY_NS][at]
    new.count, new.cost_ns = sum(sums[SEGMENTS]), sum(sums[RECOVERY_NS])
    # The kernel's own figures for what was sent, and for how long, leave the handshake out.
    new.sent += new.of_kind["syn"] + new.of_kind["syn_ack"]
    new.busy_ns = sums[C["SUM_BUSY_JIFFIES"]] * JIFFY_NS + new.recovery_ns["syn"]
    traffic.tally.counters.update(+new.tally.counters)
