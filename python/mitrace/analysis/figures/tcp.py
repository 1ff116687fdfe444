"""A subject's retransmits, in figures."""

from __future__ import annotations

from collections import Counter

from mitrace.analysis.figures.common import percentiles
from mitrace.analysis.subject import Subject
from mitrace.model.histogram import Histogram
from mitrace.model.tally import OTHER_ROWS, Json, Tally
from mitrace.model.tcp import KINDS
from mitrace.units import ratio

LISTED_ROWS = 20
DROPS = ("qdisc_drops", "tx_drops", "rx_drops")


def figures(subject: Subject) -> Json:
    tally = subject.tally("tcp")
    counters = tally.counters
    peers, other_peers = _split(tally, "peers")
    connections, other_connections = _split(tally, "connections")
    return {
        **_amounts(counters),
        "spurious": counters["spurious"] if sees_spurious(counters) else None,
        "no_sack_ns": counters["no_sack_ns"],
        "kinds": {
            kind: {
                "retransmits": counters[f"kind.{kind}"],
                "recovery_ns": None if kind == "syn_ack" else counters[f"recovery.{kind}"],
            }
            for kind in KINDS
        },
        "episodes": counters["episodes"],
        **percentiles(tally),
        "per_connection": {"count": counters["connections"], **_per_connection(tally)},
        "peers": [{"address": address, **_amounts(row.counters)} for address, row in peers],
        "other_peers": _amounts(other_peers),
        "connections": [_connection(name, row) for name, row in connections],
        "other_connections": _amounts(other_connections),
        "listen_drops": counters["listen_drops"],
        "listeners": [
            {"local": local, "drops": row.counters["count"], **row.facts}
            for local, row in _split(tally, "listeners")[0]
        ],
    }


def system(target: Subject) -> Json:
    """What the target's namespaces dropped, whoever sent it. None if none could be read."""
    namespaces = _system(target).tables.get("namespaces")
    if not namespaces:
        return {"listen_overflows": None, "interfaces": None}
    return {
        "listen_overflows": sum(row.counters["listen_overflows"] for row in namespaces.values()),
        "interfaces": _interfaces(target)[:LISTED_ROWS],
    }


def own_interfaces(subject: Subject) -> list[Json] | None:
    """Those that dropped something in the subject's namespace. None if it could not be read."""
    if own_namespace(subject) is None:
        return None
    netns = subject.tally("tcp").facts["netns"]
    return [interface for interface in _interfaces(subject) if interface["netns"] == netns]


def own_namespace(subject: Subject) -> Tally | None:
    namespaces = _system(subject).tables.get("namespaces")
    return namespaces.get(str(subject.tally("tcp").facts.get("netns"))) if namespaces else None


def recovery_share(counters: Counter[str]) -> float:
    """Of the time that connections had something to deliver, which is only known to a jiffy."""
    return ratio(counters["cost_ns"], max(counters["busy_ns"], counters["cost_ns"]))


def retransmit_share(counters: Counter[str]) -> float:
    """A FIN that is sent again carries no data, and so is not among the segments sent."""
    return ratio(counters["count"], max(counters["sent"], counters["count"]))


def sees_spurious(counters: Counter[str]) -> bool:
    """A peer can report a duplicate only in a SACK block."""
    return counters["no_sack_ns"] * 2 <= counters["cost_ns"]


def _amounts(counters: Counter[str]) -> Json:
    return {
        "retransmits": counters["count"],
        "retransmitted_bytes": counters["bytes"],
        "sent": counters["sent"],
        "sent_bytes": counters["sent_bytes"],
        "retransmit_share": retransmit_share(counters),
        "timeouts": counters["timeouts"],
        "recovery_ns": counters["cost_ns"],
        "recovery_share": recovery_share(counters),
    }


def _connection(name: str, row: Tally) -> Json:
    local, _, remote = name.partition(" ")
    return {
        "local": local,
        "remote": remote,
        **{fact: row.facts.get(fact) for fact in ("sack", "rtt_ns", "congestion_control")},
        "retransmits": row.counters["count"],
        "retransmitted_bytes": row.counters["bytes"],
        "sent": row.counters["sent"],
        "retransmit_share": retransmit_share(row.counters),
        "timeouts": row.counters["timeouts"],
        "episodes": row.counters["episodes"],
        "recovery_ns": row.counters["cost_ns"],
    }


def _split(tally: Tally, table: str) -> tuple[list[tuple[str, Tally]], Counter[str]]:
    """The worst rows, and the sum of the rest."""
    rows = tally.ranked(table)
    listed = [(name, row) for name, row in rows[:LISTED_ROWS] if name != OTHER_ROWS]
    rest: Counter[str] = Counter()
    for _, row in rows[len(listed) :]:
        rest.update(row.counters)
    return listed, rest


def _per_connection(tally: Tally) -> dict[str, int | None]:
    totals, superseded = (
        tally.histograms.get(name) or Histogram() for name in ("connection", "superseded")
    )
    latest = Tally()
    buckets = Counter(totals.buckets) - Counter(superseded.buckets)
    latest.histograms["latency"] = Histogram(buckets, totals.max_ns)
    return percentiles(latest)


def _system(subject: Subject) -> Tally:
    return subject.trace.system.get("tcp") or Tally()


def _interfaces(subject: Subject) -> list[Json]:
    found = []
    for key, row in _system(subject).ranked("interfaces"):
        netns, _, name = key.partition(" ")
        if netns.isdigit():
            drops = {kind: row.counters[kind] for kind in DROPS}
            found.append({"name": name, "netns": int(netns), **row.facts, **drops})
    return sorted(found, key=lambda it: -(it["qdisc_drops"] + it["tx_drops"]))
