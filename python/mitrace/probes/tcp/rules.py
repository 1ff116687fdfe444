"""What the TCP probe says of loss whose cost is small or not known."""

from __future__ import annotations

from collections.abc import Iterator

from mitrace.analysis.causes import phrases, scales
from mitrace.analysis.causes.remedies import trace
from mitrace.analysis.subject import Subject
from mitrace.model.remedy import Remedy
from mitrace.model.report import Culprit, Level, Verdict
from mitrace.model.tally import OTHER_ROWS
from mitrace.probe import Trouble
from mitrace.probes.tcp import advice, figures, ledger
from mitrace.probes.tcp.advice import Diagnosis, inside
from mitrace.probes.tcp.tally import Tcp, Traffic
from mitrace.units import duration, number, percent, plural, ratio

# Of all segments, and in all. One lost segment can put a whole window out of order.
NOTEWORTHY_SHARE, MIN_SEGMENTS = 0.01, 20


def signs(subject: Subject) -> Iterator[Verdict]:
    tcp = subject.view(Tcp)
    if tcp.count and not subject.measures("tcp.recovery_ns"):
        yield _untimed(subject, tcp)
    if _is_noteworthy(tcp.out_of_order, tcp.received):
        yield _inbound(subject, tcp)
    if tcp.cost_ns and ledger.grade(subject, tcp) == "ok":
        yield from _with_one_peer(subject, tcp)
    # A queue that refuses a packet tells the sender, which slows down and need not retransmit.
    drops = advice.outgoing_drops(subject) if tcp.sent else None
    if drops and drops <= tcp.sent and _is_noteworthy(drops, tcp.sent):
        found = advice.local_drop(subject)
        summary = f"{subject.name} loses little time to retransmits, but {found.clause}."
        yield _loss(subject, "info", None, found._replace(clause=summary))


def _is_noteworthy(segments: int, of_all: int) -> bool:
    return segments >= max(MIN_SEGMENTS, NOTEWORTHY_SHARE * of_all)


def _loss(subject: Subject, level: Level, peer: str | None, found: Diagnosis) -> Verdict:
    cause = ledger.LOSS
    verdict = Verdict(cause.verdict, level, Tcp.name, subject.pids, 0, *found)
    verdict.cause, verdict.topics = Culprit(cause.part, peer), cause.topics
    return verdict


def _untimed(subject: Subject, tcp: Tcp) -> Verdict:
    """A count alone is no ground for a warning, nor for an all-clear."""
    peer = advice.worst_peer(subject, Traffic.count)
    summary = (
        f"{subject.name} retransmitted {plural(tcp.count, 'segment')}, most of all "
        f"to {peer or 'one peer'}, but what that costs it was not measured."
    )
    time_it = Remedy("Time the recovery.", trace(subject, Tcp.name, "--backend", "core"))
    return _loss(subject, "info", peer, Diagnosis(summary, [], [time_it]))


def _inbound(subject: Subject, tcp: Tcp) -> Verdict:
    """The sender has to mend this loss, so it leaves no retransmit here."""
    share = ratio(tcp.out_of_order, tcp.received)
    sender = next((address for address, _ in tcp.senders.ranked()), None)
    found = Diagnosis(
        f"Packets are lost or reordered on their way in to {subject.name}: {percent(share)} of "
        f"its segments come out of order, most of all from {sender or 'its peers'}.",
        [f"That is {number(tcp.out_of_order)} of {plural(tcp.received, 'segment')}."],
        [
            Remedy("Look for drops here.", inside(subject, "ip", "-s", "link")),
            Remedy("See the firewall's rules.", inside(subject, "nft", "list", "ruleset")),
            Remedy("What the loss costs shows at the sender: run `mitrace tcp` there."),
        ],
    )
    level: Level = "warning" if share >= scales.HARDLY_ANY.warning else "info"
    return _loss(subject, level, sender, found)


def _with_one_peer(subject: Subject, tcp: Tcp) -> Iterator[Verdict]:
    for address, peer in tcp.peers.ranked()[:1]:
        if address != OTHER_ROWS and ledger.grade(subject, peer) in ("warning", "critical"):
            found = advice.place(subject)
            summary = (
                f"{subject.name}'s connections to {address} spend "
                f"{percent(figures.recovery_share(peer))} of their sending time "
                "recovering from loss, though its traffic as a whole is well."
            )
            facts = [*ledger.recovery_facts(subject), *found.facts]
            verdict = _loss(subject, "info", address, Diagnosis(summary, facts, found.remedies))
            verdict.lost_ns = peer.cost_ns
            yield verdict


def all_clear(subject: Subject) -> Verdict:
    tcp = subject.view(Tcp)
    if tcp.count:
        summary = (
            f"Packet loss is not what slows {subject.name}: it retransmitted "
            f"{number(tcp.count)} of {plural(tcp.sent, 'segment')}, and recovery "
            f"took {duration(tcp.cost_ns)} in all."
        )
    elif tcp.sent:
        summary = (
            f"Packet loss is not what slows {subject.name}: it sent "
            f"{plural(tcp.sent, 'TCP segment')} and retransmitted none."
        )
    elif not subject.measures("tcp.sent"):
        summary = f"{subject.name} retransmitted nothing. Its listen queues were not measured."
    else:
        summary = f"{subject.name} sent no data over TCP, so retransmits are not slowing it."
    evidence = [phrases.where_time_went(subject)]
    evidence += ["A small request that is lost on its way here shows only at its sender."] * bool(
        tcp.received
    )
    return Verdict("tcp.ok", "ok", "tcp", subject.pids, tcp.cost_ns, summary, evidence)


def explains(subject: Subject) -> dict[Trouble, int]:
    """Whatever it sends after a lost segment reaches a peer in its namespace out of order."""
    tcp = subject.view(Tcp)
    return {
        "retransmits": tcp.count,
        "out_of_order": tcp.out_of_order + tcp.sent * bool(tcp.count),
        "listen_overflows": tcp.listen_drops,
    }
