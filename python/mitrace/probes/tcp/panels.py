"""The panels of the tcp probe."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.model.views import View
from mitrace.probes.tcp.tally import KINDS, Kind, Tcp, connection_name
from mitrace.render.panels.common import latency, over_time, process_name
from mitrace.render.panels.panel import (
    Cell,
    Figure,
    Panel,
    Phrase,
    duration_cell,
    joined,
    number_cell,
    percent_cell,
)
from mitrace.render.panels.steps import (
    Formula,
    Steps,
    of_processes,
    of_target,
    share,
)
from mitrace.render.panels.wordings import noun
from mitrace.units import UNAVAILABLE

COLUMNS = ["Resent", "Of sent", "Recovery"]
SACK = {True: "yes", False: "no", None: UNAVAILABLE}
DROPS = {"qdisc_drops": "in its qdisc", "tx_drops": "sending", "rx_drops": "receiving"}


def panels(report: Report) -> list[Panel]:
    tcp, steps = report.total["tcp"], of_target(report).view(Tcp)
    return [
        _summary(report, tcp, steps),
        _listeners(tcp, steps),
        _kinds(tcp, steps),
        _connections(tcp, steps),
        _processes(report),
        _peers(tcp, steps),
    ]


def _summary(report: Report, tcp: Json, steps: Steps[Tcp]) -> Panel:
    def counted(key: str, word: str, formula: Formula) -> Phrase:
        count = tcp[key] or 0
        return Phrase("{} {}", number_cell(count, formula), noun(word, count, formula))

    retransmits, of_sent, recovery = _amounts(tcp, steps)
    resent = Phrase("{}", retransmits)
    if tcp["sent"] is not None:
        resent = Phrase("{} of {}", resent, counted("sent", "TCP segment", steps.sum(Tcp.sent.of)))
    if tcp["retransmits"] and tcp["sent"]:
        timeouts = number_cell(tcp["timeouts"], steps.sum(Tcp.timeouts.of))
        spurious = number_cell(tcp["spurious"], steps.sum(Tcp.spurious.of))
        resent = Phrase("{} ({})   timeouts {}   spurious {}", resent, of_sent, timeouts, spurious)
    rows: list[list[Cell]] = [["Resent", resent]]
    if tcp["recovery_ns"]:
        episodes = counted("episodes", "episode", steps.sum(Tcp.episodes.of))
        rows.append(["Recovery", Phrase("{} in {}   {}", recovery, episodes, latency(tcp, steps))])
    for it in (report.system["tcp"]["interfaces"] or [])[:2]:
        drops = [
            Phrase("{} {}", number_cell(it[key]), how) for key, how in DROPS.items() if it[key]
        ]
        rows.append(["Dropped", Phrase("{}: {}", it["name"], joined(drops))])
    return Panel("TCP", rows + over_time(report, "tcp"))


def _listeners(tcp: Json, steps: Steps[Tcp]) -> Panel:
    listeners = steps.map(lambda it: it.listeners)
    rows: list[list[Cell]] = [
        [
            it["local"],
            number_cell(it["drops"], listeners.row(it["local"]).sum(Tcp.count.of)),
            number_cell(it["queued"]),
            number_cell(it["backlog"]),
        ]
        for it in tcp["listeners"] or []
        if it["drops"]
    ]
    return Panel("Listen queues", rows, ["Listener", "Dropped", "Queued", "Backlog"], ranked=True)


def _kinds(tcp: Json, steps: Steps[Tcp]) -> Panel:
    def row(kind: Kind, amounts: Json) -> list[Cell]:
        return [
            KINDS[kind],
            number_cell(amounts["retransmits"], steps.sum(lambda it: it.of_kind[kind])),
            duration_cell(amounts["recovery_ns"], steps.sum(lambda it: it.recovery_ns[kind])),
        ]

    kinds = sorted((tcp["kinds"] or {}).items(), key=lambda kind: -(kind[1]["recovery_ns"] or 0))
    rows = [row(kind, it) for kind, it in kinds if it["retransmits"] or it["recovery_ns"]]
    return Panel("Kinds", rows, ["Kind", "Resent", "Recovery"])


def _connections(tcp: Json, steps: Steps[Tcp]) -> Panel:
    connections = steps.map(lambda it: it.connections)
    rows: list[list[Cell]] = [
        [
            f":{it['local'].rpartition(':')[2]} → {it['remote']}",
            *_amounts(it, connections.row(connection_name(it["local"], it["remote"]))),
            SACK[it["sack"]],
            duration_cell(it["rtt_ns"]),
            it["congestion_control"] or UNAVAILABLE,
        ]
        for it in tcp["connections"] or []
    ]
    return Panel("Connections", rows, ["Connection", *COLUMNS, "SACK", "RTT", "CC"], ranked=True)


def _processes(report: Report) -> Panel:
    lossy = [it for it in of_processes(report) if it[0]["tcp"]["retransmits"]]
    lossy.sort(key=lambda it: -(it[0]["tcp"]["recovery_ns"] or 0))
    rows: list[list[Cell]] = [
        [process_name(it), *_amounts(it["tcp"], steps.view(Tcp))] for it, steps in lossy
    ]
    return Panel(
        "Processes", rows if report.process_count > 1 else [], ["Process", *COLUMNS], ranked=True
    )


def _peers(tcp: Json, steps: Steps[Tcp]) -> Panel:
    peers = steps.map(lambda it: it.peers)
    rows: list[list[Cell]] = [
        [it["address"], *_amounts(it, peers.row(it["address"]))] for it in tcp["peers"] or []
    ]
    return Panel(
        "Peers",
        rows if len(rows) > 1 and tcp["retransmits"] else [],
        ["Peer", *COLUMNS],
        ranked=True,
    )


def _amounts(it: Json, steps: Steps[View]) -> tuple[Figure, Figure, Figure]:
    resent = steps.sum(Tcp.count.of)
    return (
        number_cell(it["retransmits"], resent),
        percent_cell(it["retransmit_share"], share(resent, steps.sum(Tcp.sent.of))),
        duration_cell(it["recovery_ns"], steps.sum(Tcp.cost_ns.of)),
    )
