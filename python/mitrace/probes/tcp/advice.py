"""Where packets are lost, on the way to whom, and who refused SACK; and what to try for each."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from mitrace.analysis.subject import Subject
from mitrace.model.remedy import Command, Remedy, command
from mitrace.model.tally import OTHER_ROWS, Json
from mitrace.model.views import Count
from mitrace.probes.tcp import conntrack, figures
from mitrace.probes.tcp.tally import Tcp, Traffic
from mitrace.units import number, percent, plural, ratio

MOSTLY = 0.8
# Other peers are well if they retransmit this many times less than the worst.
CLEANER_BY = 5
# Linux gives clients their ports from here up, and other systems from higher still.
FIRST_EPHEMERAL_PORT = 32768

ANYBODYS = "That count includes other processes' packets."
ONLY_NEW = "Only new connections change, so have long-lived ones reconnect."
SACK_PRICE = "None on a kernel with the June 2019 SACK fixes, as every 5.10 has."


class Diagnosis(NamedTuple):
    clause: str  # ends the verdict's sentence
    facts: list[str]
    remedies: list[Remedy]


def mostly_spurious(tcp: Traffic) -> bool:
    return tcp.spurious > MOSTLY * tcp.count


def peers(subject: Subject) -> str:
    tcp = subject.view(Tcp)
    rows = tcp.peers.ranked()
    if not rows or rows[0][0] == OTHER_ROWS:
        return "across many peers"
    address, worst = rows[0]
    if len(rows) == 1:
        return f"with its only peer, {address}"
    others = figures.retransmit_share(figures.summed(row for _, row in rows[1:]))
    if others * CLEANER_BY <= figures.retransmit_share(worst):
        share = ratio(worst.cost_ns, tcp.cost_ns)
        if share >= MOSTLY:
            return f"{percent(share)} of it with one peer, {address}"
    lossy = sum(1 for _, row in rows if row.count)
    if rows[-1][0] == OTHER_ROWS:
        return "across many peers"
    return f"with {'all' if lossy == len(rows) else f'{lossy} of'} its {len(rows)} peers"


def outgoing_drops(subject: Subject) -> int | None:
    interfaces = figures.own_interfaces(subject)
    if interfaces is None:
        return None
    return sum(it["qdisc_drops"] + it["tx_drops"] for it in interfaces)


def place(subject: Subject) -> Diagnosis:
    tcp = subject.view(Tcp)
    # A full table drops only the first packet of a connection.
    if (table := conntrack.full_table(subject)) and 2 * tcp.recovery_ns["syn"] >= tcp.cost_ns:
        return Diagnosis(conntrack.clause(table), [], conntrack.remedies(table))
    drops, peer = outgoing_drops(subject), worst_peer(subject, Traffic.cost_ns) or "PEER"
    # A queue counts a batch of segments as one drop, so drops are set against episodes.
    if drops and 2 * drops >= tcp.episodes:
        return local_drop(subject)
    for uplink in figures.uplinks(subject)[:1]:
        if 2 * (uplink["qdisc_drops"] + uplink["tx_drops"]) >= tcp.episodes:
            return _dropped_by(uplink, command, " of the host")
    if mostly_spurious(tcp):
        text = f"Look for reordering or delay on the way to {peer}, or a lack of CPU there."
        return Diagnosis(
            "the packets were late, not lost",
            [f"The peer reported {number(tcp.spurious)} retransmits as duplicates."],
            [Remedy(text)],
        )

    remedies = [
        Remedy("Find the hop that loses them.", inside(subject, *_mtr(tcp, peer))),
        Remedy("Check the firewalls at both ends, and the peer's drops with `ip -s link`."),
    ]
    if tcp.recovery_ns["syn"] >= MOSTLY * tcp.cost_ns:
        text = (
            f"Handshakes go unanswered: check that {peer} is up, that no firewall drops the port, "
            "and its listen queue with `mitrace tcp` there."
        )
        remedies = [Remedy(text)]
    if drops is None:
        return Diagnosis("whether this host drops them could not be seen", [], remedies)
    local = f"This host's qdiscs and interfaces dropped {plural(drops, 'outgoing packet')}."
    return Diagnosis("the loss is on the path or at the peer", [local], remedies)


def local_drop(subject: Subject) -> Diagnosis:
    return _dropped_by((figures.own_interfaces(subject) or [])[0], partial(inside, subject), "")


def inside(subject: Subject, *words: str) -> Command:
    """A command that sees the subject's network."""
    enter = [] if figures.is_in_our_namespace(subject) else ["nsenter", "-t", subject.pid, "-n"]
    return command(*enter, *words)


def _mtr(tcp: Tcp, peer: str) -> list[str]:
    """A path and its firewalls can differ by port. But nothing listens on a client's."""
    for name, _ in tcp.connections.ranked():
        local, _, remote = name.partition(" ")
        (address, _, theirs), ours = remote.rpartition(":"), local.rpartition(":")[2]
        if address.strip("[]") == peer and _is_ephemeral(ours) and not _is_ephemeral(theirs):
            return ["mtr", "--tcp", "-P", theirs, peer]
    return ["mtr", peer]


def _is_ephemeral(port: str) -> bool:
    return port.isdecimal() and int(port) >= FIRST_EPHEMERAL_PORT


def _dropped_by(worst: Json, there: Callable[..., Command], whose: str) -> Diagnosis:
    device, qdisc = worst["name"], worst["qdisc"]
    if worst["qdisc_drops"] >= worst["tx_drops"]:
        text = "Send less, or raise its rate or its limit with `tc qdisc change`. This shows them."
        show = there("tc", "-s", "qdisc", "show", "dev", device)
        return Diagnosis(
            f"it looks like a local drop: the {qdisc} qdisc on {device}{whose} dropped "
            f"{plural(worst['qdisc_drops'], 'packet')}",
            [ANYBODYS],
            [Remedy(text, show, "A longer queue adds delay.")],
        )
    return Diagnosis(
        f"it looks like a local drop: {device}{whose} dropped "
        f"{plural(worst['tx_drops'], 'outgoing packet')}",
        [ANYBODYS],
        [
            Remedy("See why.", there("ip", "-s", "-s", "link", "show", device)),
            Remedy("See what its driver counts.", there("ethtool", "-S", device)),
        ],
    )


def missing_sack(subject: Subject) -> Diagnosis:
    tcp = subject.view(Tcp)
    if tcp.host_no_sack_ns * 2 >= tcp.no_sack_ns:
        on, off = (inside(subject, "sysctl", f"net.ipv4.tcp_sack={it}") for it in (1, 0))
        turn_on = Remedy(f"{ONLY_NEW} Turn it on.", on, SACK_PRICE, off)
        return Diagnosis("because this host has it off (net.ipv4.tcp_sack=0)", [], [turn_on])
    peer = worst_peer(subject, Traffic.no_sack_ns) or "PEER"
    text = (
        f"Set net.ipv4.tcp_sack=1 on {peer}. If it is set, look for a firewall or load balancer "
        f"that strips the option from SYNs. {ONLY_NEW}"
    )
    return Diagnosis(
        f"which the peer {peer} did not agree to, unless it was off here when they were opened",
        [],
        [Remedy(text, price=SACK_PRICE)],
    )


def worst_peer(subject: Subject, counter: Count) -> str | None:
    rows = [row for row in subject.view(Tcp).peers.ranked() if row[0] != OTHER_ROWS]
    return max(rows, key=lambda row: counter.of(row[1]))[0] if rows else None
