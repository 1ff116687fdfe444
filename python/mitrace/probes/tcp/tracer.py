"""The Python side of bpf/probes/tcp."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from heapq import nlargest

from mitrace import _native
from mitrace.host.counters import namespace_of
from mitrace.model.addresses import address_text
from mitrace.model.capture import UNKNOWN_OWNER, Header, Interval, ProcessKey
from mitrace.model.stacks import Frame, marker
from mitrace.model.tally import OTHER_ROWS
from mitrace.probes.tcp.local_drops import LocalDrops, Urgency
from mitrace.probes.tcp.rows import C, Row, Scope, add_up, take_rows, weight
from mitrace.probes.tcp.stalls import add_stalls
from mitrace.probes.tcp.tally import KINDS, Tcp, connection_name
from mitrace.trace.programs import Programs, loading
from mitrace.trace.readings import Readings
from mitrace.trace.tasks import Tasks
from mitrace.trace.tracer import Tracer

ROWS_PER_INTERVAL = 48  # in each table, for all processes together
# That probe has programs on the same events, which do the work of these unless it is refused.
DOES_NAGLE, FOR_NAGLE = "requests", ["on_packet_out", "on_read", "on_send"]


class TcpTracer(Tracer):
    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        self._tasks = tasks
        self._local_drops = LocalDrops()
        header.context[Tcp.name] = {"netns": namespace_of(os.getpid())}
        self._constants = {
            "report_unowned": tasks.target.kind == "all",
            "attached_ns": time.monotonic_ns(),
        }
        self._header = header
        self._lacking = [] if kernel.has_tracepoint("sock_send_length") else ["on_send"]
        header.context[Tcp.name]["sees_writes"] = not self._lacking
        skip = FOR_NAGLE if DOES_NAGLE in header.options.get("probes", ()) else self._lacking
        self.programs = tasks.load(Tcp.name, self._constants, skip)
        self._in_its_place: Programs | None = None

    def attach(self) -> None:
        # First, so that no entry outlives its socket and passes to the next one at that address.
        self.programs.attach("on_destroy")
        self.programs.attach()
        self._local_drops.watch([*self._tasks.pids(), os.getpid()])
        self.programs.iterate("survey_sockets")

    def begin(self) -> None:
        loaded = self.programs.bpf.programs()
        if DOES_NAGLE not in self._header.probes and loaded.keys().isdisjoint(FOR_NAGLE):
            with loading("the tcp probe"):
                skip = [*loaded, *self._lacking]
                self._in_its_place = self._tasks.load(Tcp.name, self._constants, skip)
                self._in_its_place.attach()

    def detach(self) -> None:
        if self._in_its_place:
            self._in_its_place.detach()
        super().detach()

    def close(self) -> None:
        self._local_drops.close()
        super().close()

    def end_interval(self) -> None:
        self.programs.iterate("survey_sockets")

    def collect(self, readings: Readings, interval: Interval) -> None:
        for timing in readings.timings:
            tcp = interval.view(timing.process if timing.process.pid else UNKNOWN_OWNER, Tcp)
            if timing.series == C["SERIES_EPISODE"]:
                tcp.latency.merge(timing.histogram)
            elif timing.series == C["SERIES_CONNECTION"]:
                tcp.connection_times.merge(timing.histogram)
            else:
                tcp.superseded_times.merge(timing.histogram)

        add_stalls(readings, self._tasks.bpf.map("nagle_places"), interval)
        rows = take_rows(self.programs.bpf.map("tcp_rows"), self._tasks.epoch)
        add_rows(rows, interval)
        active = {row.netns: row.owner.pid for row in rows}
        has_loss = any(weight(rows)[:2]) or any(row.sums[C["SUM_OUT_OF_ORDER"]] for row in rows)
        urgency: Urgency = "last" if self._tasks.clues.is_last else "loss" if has_loss else "none"
        self._local_drops.collect(active, interval, urgency)


TRACER = TcpTracer


def add_rows(rows: list[Row], interval: Interval) -> None:
    for owner, its_rows in _by_owner(rows).items():
        tcp = interval.view(owner, Tcp)
        add_up(its_rows, tcp)
        tcp.netns = max(its_rows, key=lambda row: weight([row])).netns

    for row in rows:
        if row.scope == Scope.LISTENER:
            row.describe_listener(interval.view(row.owner, Tcp).listeners[row.local])

    gaps = [row for row in rows if row.scope == Scope.INBOUND and any(row.remote_address)]
    for row in nlargest(ROWS_PER_INTERVAL, gaps, key=lambda row: row.sums[C["SUM_OUT_OF_ORDER"]]):
        sender = interval.view(row.owner, Tcp).senders[address_text(row.remote_address)]
        sender.count += row.sums[C["SUM_OUT_OF_ORDER"]]

    traffic = [row for row in rows if row.scope not in (Scope.LISTENER, Scope.INBOUND)]
    for owner, first, group in _heaviest(traffic, _peer):
        peer = address_text(first.remote_address) if first else OTHER_ROWS
        _add_peer(interval.view(owner, Tcp), peer, group)
    for owner, first, group in _heaviest([row for row in traffic if _is_lossy(row)], _connection):
        _add_connection(interval.view(owner, Tcp), first, group)


def _peer(row: Row) -> Hashable:
    return None if row.scope == Scope.PROCESS else (row.owner, row.remote_address)


def _connection(row: Row) -> Hashable:
    return row if row.scope == Scope.CONNECTION else None


def _is_lossy(row: Row) -> bool:
    return row.scope == Scope.CONNECTION or any(weight([row])[:2])


def _by_owner(rows: list[Row]) -> dict[ProcessKey, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.owner].append(row)
    return groups


def _heaviest(
    rows: list[Row], group_of: Callable[[Row], Hashable]
) -> Iterator[tuple[ProcessKey, Row | None, list[Row]]]:
    """The heaviest groups, each with its first row, and then each owner's remainder with None."""
    groups = defaultdict(list)
    for row in rows:
        groups[group_of(row)].append(row)
    rest = groups.pop(None, [])
    for name in nlargest(ROWS_PER_INTERVAL, groups, key=lambda name: weight(groups[name])):
        group = groups.pop(name)
        yield group[0].owner, group[0], group
    rest += [row for group in groups.values() for row in group]
    for owner, group in _by_owner(rest).items():
        yield owner, None, group


def _add_peer(tcp: Tcp, address: str, rows: list[Row]) -> None:
    peer = tcp.peers[address]
    add_up(rows, peer)
    for kind, words in KINDS.items():
        if peer.recovery_ns[kind]:
            tcp.stacks[Frame(address, "label"), marker(words)] = peer.recovery_ns[kind]


def _add_connection(tcp: Tcp, row: Row | None, rows: list[Row]) -> None:
    connection = tcp.connections[connection_name(row.local, row.remote) if row else OTHER_ROWS]
    add_up(rows, connection)
    if row:
        row.describe_connection(connection)
