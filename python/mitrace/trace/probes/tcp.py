"""TCP retransmits: the Python side of bpf/tcp.bpf.c.

A process's tally:
- counters `count` (segments retransmitted), `bytes`, `kind.NAME` (segments), `timeouts`,
  `spurious`, `episodes` and `connections` (those that retransmitted for the first time)
- counters `cost_ns` (recovery time), `recovery.NAME` (the same by kind), `no_sack_ns` (the part on
  connections without SACK) and `host_no_sack_ns` (the part of that where this host has it off)
- counters `sent` (segments, with those sent again), `sent_bytes`, `busy_ns` (time with something
  to deliver, summed over connections) and `listen_drops`
- histogram `latency`: the episodes that ended
- histograms `connection` and `superseded`: each connection's recovery time so far, and the earlier
  figures that those replace. Their difference holds each connection once.
- tables with the same counters: `peers`, by address; `connections`, by "LOCAL:PORT REMOTE:PORT",
  with facts `sack`, `rtt_ns` and `congestion_control`
- table `listeners`, by "ADDRESS:PORT": `count` (drops), with facts `queued` and `backlog`
- stacks (peer, "[kind]"), and the fact `netns`

The system's tally, for the namespaces that could be read:
- table `namespaces`, by inode: `listen_overflows`
- table `interfaces`, by "INODE NAME": `qdisc_drops`, `tx_drops` and `rx_drops`, with fact `qdisc`
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from heapq import nlargest

from mitrace import _native
from mitrace.model.capture import Header, Interval, ProcessKey
from mitrace.model.tally import OTHER_ROWS, Tally
from mitrace.model.tcp import KINDS, UNKNOWN_OWNER, connection_name
from mitrace.trace.harvest import Harvest
from mitrace.trace.local_drops import LocalDrops
from mitrace.trace.probes.base import Probe
from mitrace.trace.programs import Programs
from mitrace.trace.tasks import Tasks
from mitrace.trace.tcp_rows import Row, Scope, address_text, take_rows, total, weight

HISTOGRAMS = ("latency", "connection", "superseded")  # by `enum series`
ROWS_PER_INTERVAL = 48  # in each table, for all processes together


class TcpProbe(Probe):
    def __init__(self, tasks: Tasks, kernel: _native.KernelTypes, header: Header) -> None:
        self._tasks = tasks
        self._local_drops = LocalDrops()
        constants = {
            "report_unowned": tasks.target.kind == "all",
            "attached_ns": time.monotonic_ns(),
        }
        self.programs = Programs(_native.Object("tcp", constants=constants, share=tasks.bpf))

    def attach(self) -> None:
        # First, so that no entry outlives its socket and passes to the next one at that address.
        self.programs.attach("on_destroy")
        self.programs.attach()
        self._local_drops.watch([*self._tasks.pids(), os.getpid()])
        self.programs.iterate("survey_sockets")

    def close(self) -> None:
        self._local_drops.close()
        super().close()

    def end_interval(self) -> None:
        self.programs.iterate("survey_sockets")

    def collect(self, harvest: Harvest, interval: Interval) -> None:
        for timing in harvest.timings:
            tally = interval.tally(timing.process if timing.process.pid else UNKNOWN_OWNER, "tcp")
            tally.histograms[HISTOGRAMS[timing.series]].merge(timing.histogram)

        rows = take_rows(self.programs.bpf.map("tcp_rows"), self._tasks.epoch)
        add_rows(rows, interval)
        active = {row.netns: row.owner.pid for row in rows}
        self._local_drops.collect(active, interval)


def add_rows(rows: list[Row], interval: Interval) -> None:
    for owner, its_rows in _by_owner(rows).items():
        tally = interval.tally(owner, "tcp")
        tally.counters.update(total(its_rows))
        tally.facts["netns"] = max(its_rows, key=lambda row: weight([row])).netns

    for row in rows:
        if row.scope == Scope.LISTENER:
            listener = interval.tally(row.owner, "tcp").tables["listeners"][row.local]
            listener.counters["count"] += total([row])["listen_drops"]
            listener.facts.update(row.facts())

    traffic = [row for row in rows if row.scope != Scope.LISTENER]
    for owner, first, group in _heaviest(traffic, _peer):
        peer = address_text(first.remote_address) if first else OTHER_ROWS
        _add_peer(interval.tally(owner, "tcp"), peer, group)
    for owner, first, group in _heaviest([row for row in traffic if _is_lossy(row)], _connection):
        _add_connection(interval.tally(owner, "tcp"), first, group)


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


def _add_peer(tally: Tally, peer: str, rows: list[Row]) -> None:
    counters = total(rows)
    tally.tables["peers"][peer].counters.update(counters)
    for kind, words in KINDS.items():
        if recovery_ns := counters[f"recovery.{kind}"]:
            tally.stacks[peer, f"[{words}]"] += recovery_ns


def _add_connection(tally: Tally, row: Row | None, rows: list[Row]) -> None:
    name = connection_name(row.local, row.remote) if row else OTHER_ROWS
    connection = tally.tables["connections"][name]
    connection.counters.update(total(rows))
    if row:
        connection.counters["sent"] += row.sent_earlier
        connection.facts.update(row.facts())
