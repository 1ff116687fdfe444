"""The panels of the tcp probe."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.probes.tcp.tally import KINDS
from mitrace.render.panels.common import latency, over_time, process_name
from mitrace.render.panels.panel import Cell, Panel, duration_cell, number_cell, percent_cell
from mitrace.units import UNAVAILABLE, duration, number, percent, plural

COLUMNS = ["Resent", "Of sent", "Recovery"]
SACK = {True: "yes", False: "no", None: UNAVAILABLE}
DROPS = {"qdisc_drops": "in its qdisc", "tx_drops": "sending", "rx_drops": "receiving"}


def panels(report: Report) -> list[Panel]:
    tcp = report.total["tcp"]
    return [
        _summary(report, tcp),
        _listeners(tcp),
        _kinds(tcp),
        _connections(tcp),
        _processes(report),
        _peers(tcp),
    ]


def _summary(report: Report, tcp: Json) -> Panel:
    resent = f"{number(tcp['retransmits'])} of {plural(tcp['sent'] or 0, 'TCP segment')}"
    rows = [["Resent", resent if tcp["sent"] is not None else number(tcp["retransmits"])]]
    if tcp["retransmits"] and tcp["sent"]:
        rows[0][1] += (
            f" ({percent(tcp['retransmit_share'])})   timeouts {number(tcp['timeouts'])}"
            f"   spurious {number(tcp['spurious'])}"
        )
    if tcp["recovery_ns"]:
        episodes = plural(tcp["episodes"] or 0, "episode")
        rows.append(["Recovery", f"{duration(tcp['recovery_ns'])} in {episodes}   {latency(tcp)}"])
    for interface in (report.system["tcp"]["interfaces"] or [])[:2]:
        drops = (f"{number(interface[key])} {how}" for key, how in DROPS.items() if interface[key])
        rows.append(["Dropped", f"{interface['name']}: {', '.join(drops)}"])
    return Panel("TCP", rows + over_time(report, "tcp"))


def _listeners(tcp: Json) -> Panel:
    rows: list[list[Cell]] = [
        [
            it["local"],
            number_cell(it["drops"]),
            number_cell(it["queued"]),
            number_cell(it["backlog"]),
        ]
        for it in tcp["listeners"] or []
        if it["drops"]
    ]
    return Panel("Listen queues", rows, ["Listener", "Dropped", "Queued", "Backlog"], ranked=True)


def _kinds(tcp: Json) -> Panel:
    kinds = sorted((tcp["kinds"] or {}).items(), key=lambda kind: -(kind[1]["recovery_ns"] or 0))
    rows: list[list[Cell]] = [
        [KINDS[kind], number_cell(it["retransmits"]), duration_cell(it["recovery_ns"])]
        for kind, it in kinds
        if it["retransmits"] or it["recovery_ns"]
    ]
    return Panel("Kinds", rows, ["Kind", "Resent", "Recovery"])


def _connections(tcp: Json) -> Panel:
    rows: list[list[Cell]] = [
        [
            f":{it['local'].rpartition(':')[2]} → {it['remote']}",
            *_amounts(it),
            SACK[it["sack"]],
            duration_cell(it["rtt_ns"]),
            it["congestion_control"] or UNAVAILABLE,
        ]
        for it in tcp["connections"] or []
    ]
    return Panel("Connections", rows, ["Connection", *COLUMNS, "SACK", "RTT", "CC"], ranked=True)


def _processes(report: Report) -> Panel:
    lossy = [process for process in report.processes if process["tcp"]["retransmits"]]
    lossy.sort(key=lambda process: -(process["tcp"]["recovery_ns"] or 0))
    rows: list[list[Cell]] = [[process_name(it), *_amounts(it["tcp"])] for it in lossy]
    return Panel(
        "Processes", rows if report.process_count > 1 else [], ["Process", *COLUMNS], ranked=True
    )


def _peers(tcp: Json) -> Panel:
    rows: list[list[Cell]] = [[it["address"], *_amounts(it)] for it in tcp["peers"] or []]
    return Panel(
        "Peers",
        rows if len(rows) > 1 and tcp["retransmits"] else [],
        ["Peer", *COLUMNS],
        ranked=True,
    )


def _amounts(it: Json) -> list[Cell]:
    return [
        number_cell(it["retransmits"]),
        percent_cell(it["retransmit_share"]),
        duration_cell(it["recovery_ns"]),
    ]
