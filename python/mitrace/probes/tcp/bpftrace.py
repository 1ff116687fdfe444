"""Retransmits, as tools/retransowner.bt sees them."""

from __future__ import annotations

from mitrace.model.tally import Tally
from mitrace.probes.tcp.tally import Tcp
from mitrace.trace.bpftrace.reader import TAILS, Maps, Reader, under
from mitrace.trace.bpftrace.script import Spec


class TcpReader(Reader):
    specs = (Spec("retransowner.bt", ("segments",)),)
    _amounts = (
        "retransmitted_bytes sent sent_bytes retransmit_share timeouts recovery_ns recovery_share"
    )
    unavailable = (
        *under("tcp", f"{_amounts} spurious no_sack_ns kinds episodes max_ns {TAILS}"),
        *under("tcp", "per_connection connections other_connections listen_drops listeners"),
        *under("tcp.peers.*", _amounts),
        *under("tcp.other_peers", _amounts),
        "lost_ns.tcp",
    )
    note = (
        "Of TCP, bpftrace counts only retransmits by peer: not their time, SACK or listen queues."
    )

    def add(self, maps: Maps, tally: Tally) -> None:
        tcp = Tcp(tally)
        for address, n in maps("segments"):
            tcp.count += n
            tcp.peers[address.removeprefix("::ffff:")].count += n


READER = TcpReader
