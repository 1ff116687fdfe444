"""The panels of the tcp probe."""

from __future__ import annotations

from mitrace.model.report import Report
from mitrace.model.tally import Json
from mitrace.model.tcp import KINDS
from mitrace.render.panels.common import TOP_ROWS, Panel, latency, over_time, process_name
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
    rows = [
        [it["local"], number(it["drops"]), number(it["queued"]), number(it["backlog"])]
        for it in (tcp["listeners"] or [])[:TOP_ROWS]
        if it["drops"]
    ]
    return Panel("Listen queues", rows, ["Listener", "Dropped", "Queued", "Backlog"])


def _kinds(tcp: Json) -> Panel:
    kinds = sorted((tcp["kinds"] or {}).items(), key=lambda kind: -(kind[1]["recovery_ns"] or 0))
    rows = [
        [KINDS[kind], number(it["retransmits"]), duration(it["recovery_ns"])]
        for kind, it in kinds
        if it["retransmits"] or it["recovery_ns"]
    ]
    return Panel("Kinds", rows, ["Kind", "Resent", "Recovery"])


def _connections(tcp: Json) -> Panel:
    rows = [
        [
            f":{it['local'].rpartition(':')[2]} → {it['remote']}",
            *_amounts(it),
            SACK[it["sack"]],
            duration(it["rtt_ns"]),
            it["congestion_control"] or UNAVAILABLE,
        ]
        for it in (tcp["connections"] or [])[:TOP_ROWS]
    ]
    return Panel("Connections", rows, ["Connection", *COLUMNS, "SACK", "RTT", "CC"])


def _processes(report: Report) -> Panel:
    lossy = [process for process in report.processes if process["tcp"]["retransmits"]]
    lossy.sort(key=lambda process: -(process["tcp"]["recovery_ns"] or 0))
    rows = [[process_name(it), *_amounts(it["tcp"])] for it in lossy[:TOP_ROWS]]
    return Panel("Processes", rows if report.process_count > 1 else [], ["Process", *COLUMNS])


def _peers(tcp: Json) -> Panel:
    rows = [[it["address"], *_amounts(it)] for it in (tcp["peers"] or [])[:TOP_ROWS]]
    return Panel("Peers", rows if len(rows) > 1 and tcp["retransmits"] else [], ["Peer", *COLUMNS])


def _amounts(it: Json) -> list[str]:
    return [number(it["retransmits"]), percent(it["retransmit_share"]), duration(it["recovery_ns"])]
