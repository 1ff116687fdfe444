"""The TCP probe's rows in the ledger. They rest on time, never on a count of retransmits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from mitrace.analysis.causes import phrases, scales
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.causes.remedies import confirm, trace
from mitrace.analysis.causes.scales import Ceiling, Limits, Scale, Share
from mitrace.analysis.ledger import Cause, Ledger, Row, total_ns
from mitrace.analysis.subject import Subject
from mitrace.model.kernel_counts import Conntrack
from mitrace.model.remedy import Remedy
from mitrace.model.report import Level, gravest, mildest
from mitrace.model.tally import OTHER_ROWS, Tally
from mitrace.probes.tcp import advice, conntrack, figures, nagle
from mitrace.probes.tcp.tally import Listener, Tcp, Traffic
from mitrace.units import SECOND, duration, number, percent, plural

# Each dropped handshake makes a client wait for its first timeout.
FIRST_TIMEOUT_NS = SECOND
CRITICAL_DROPS_PER_SECOND = 10


def _sending(tcp: Traffic, lost_ns: int) -> Share:
    return Share(lost_ns, max(tcp.busy_ns, tcp.cost_ns), "its connections' sending time")


def _of_sending_time(subject: Subject, _: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    yield _sending(subject.view(Tcp), total_ns(rows))


def _ceiling(tcp: Traffic) -> Level:
    """Any network loses a packet now and then, so one episode must be a long one."""
    if advice.mostly_spurious(tcp):
        return "info"
    return (
        "critical" if tcp.episodes > 1 else gravest("info", scales.LONG_WAIT_NS.grade(tcp.cost_ns))
    )


RECOVERY = Scale(
    _of_sending_time,
    scales.HARDLY_ANY,
    # A process that hardly uses the network cannot be critically slowed by it.
    Limits(scales.NOTICEABLE.warning, scales.SUSTAINED.warning),
    ceiling=lambda it: Ceiling(_ceiling(it.view(Tcp))),
)


def grade(subject: Subject, tcp: Traffic) -> Level:
    """Of its loss, or of that with one peer."""
    return mildest(RECOVERY.grade(subject, _sending(tcp, tcp.cost_ns)), _ceiling(tcp))


def recovery_facts(subject: Subject) -> list[str]:
    tcp = subject.view(Tcp)
    lines = [
        f"{number(tcp.count)} of {plural(tcp.sent, 'segment')} were retransmits "
        f"({percent(figures.retransmit_share(tcp))}), in "
        f"{plural(tcp.episodes, 'episode')} with {plural(tcp.timeouts, 'timeout')}."
    ]
    if (episodes := tcp.latency).count:
        lines.append(
            f"An episode takes {duration(episodes.quantile(0.5))} at the median, and the longest "
            f"took {duration(episodes.max_ns)}."
        )
    return lines


def _say_loss(finding: Finding) -> str:
    subject = finding.subject
    return f"{finding.spends}, {advice.peers(subject)}; {advice.place(subject).clause}."


def _by_drops(drops: Callable[[Subject], int]) -> Scale:
    """Any is a warning. The share is of the rate that is critical."""

    def shares(subject: Subject, _: Ledger, __: Sequence[Row]) -> Iterator[Share]:
        waited_ns = drops(subject) * FIRST_TIMEOUT_NS
        yield Share(waited_ns, CRITICAL_DROPS_PER_SECOND * subject.lifetime_ns, "")

    return Scale(shares, Limits(0, 1), Limits(0, 0))


def _lost_by_clients_ns(subject: Subject, drops: int) -> int:
    """Whatever keeps a server from accepting has cost it more, and is to lead.

    But a client's wait is no shorter because the trace was.
    """
    return min(drops * FIRST_TIMEOUT_NS, max(subject.duration_ns, FIRST_TIMEOUT_NS))


def _table(subject: Subject) -> Conntrack:
    return conntrack.full_table(subject) or Conntrack(Tally())


def _say_overflow(finding: Finding) -> str:
    subject = finding.subject
    return (
        f"{subject.name} does not accept connections as fast as they come: its full listen queue "
        f"on {finding.lead.object} dropped {plural(subject.view(Tcp).listen_drops, 'packet')}, and "
        "each makes a client wait a second or more."
    )


def _listener(finding: Finding) -> Listener:
    return finding.subject.view(Tcp).listeners[finding.lead.object]


def _overflow_facts(finding: Finding) -> list[str]:
    queued, backlog = _listener(finding).queued or 0, _listener(finding).backlog or 0
    return [
        f"When last seen, {plural(queued, 'connection')} waited in a queue for {backlog}.",
        phrases.where_time_went(finding.subject),
    ]


def _advise_overflow(finding: Finding) -> list[Remedy]:
    subject = finding.subject
    count = advice.inside(subject, "nstat", "-asz", "TcpExtListenOverflows")
    return [
        Remedy("Find what keeps it from calling accept().", trace(subject, "triage")),
        Remedy(
            f"If only bursts overflow, raise its listen backlog (now {_listener(finding).backlog}) "
            "and net.core.somaxconn, which caps it.",
            price="A restart, and clients queue where they now retry.",
        ),
        Remedy("This count stops rising.", count, purpose="confirm"),
    ]


NO_SACK = Cause(
    "no_sack",
    "recovery without SACK",
    "recovering from loss without SACK",
    "network",
    topics=("packet loss", "peers"),
    verdict="tcp.no-sack",
    scale=RECOVERY,
    say=lambda it: f"{it.spends}, {advice.missing_sack(it.subject).clause}.",
    facts=lambda it: [
        "Without SACK, a sender learns of only one lost segment in each round trip.",
        *recovery_facts(it.subject),
        *advice.missing_sack(it.subject).facts,
    ],
    advise=lambda it: [*advice.missing_sack(it.subject).remedies, confirm(it.subject, Tcp.name)],
)
LOSS = NO_SACK._replace(
    name="loss",
    words="recovery",
    doing="recovering from loss",
    verdict="tcp.loss",
    counted_with=(NO_SACK.name,),  # the loss is still there to be cured
    say=_say_loss,
    facts=lambda it: [*recovery_facts(it.subject), *advice.place(it.subject).facts],
    advise=lambda it: [*advice.place(it.subject).remedies, confirm(it.subject, Tcp.name)],
)
BEHIND_LOSS = Cause("behind_loss", "packet loss", "waiting for what loss holds up", "network")
OVERFLOW = Cause(
    "listen_overflow",
    "full listen queue",
    "turning clients away from {}",
    "network",
    topics=("packet loss", "peers"),
    verdict="tcp.listen-overflow",
    scale=_by_drops(lambda it: it.view(Tcp).listen_drops),
    say=_say_overflow,
    facts=_overflow_facts,
    advise=_advise_overflow,
)
TABLE_FULL = Cause(
    "conntrack",
    "full conntrack table",
    "waiting for handshakes that a full conntrack table drops",
    "network",
    topics=("packet loss", "peers"),
    verdict=LOSS.verdict,
    scale=_by_drops(lambda it: _table(it).count),
    say=lambda it: (
        f"New connections to or from {it.subject.name} wait a second or more: "
        f"{conntrack.clause(_table(it.subject))}."
    ),
    advise=lambda it: conntrack.remedies(_table(it.subject)),
)


def rows(subject: Subject) -> Iterator[Row]:
    tcp = subject.view(Tcp)
    if tcp.cost_ns > 0:
        no_sack_ns = min(tcp.no_sack_ns, tcp.cost_ns)
        for cause, time_ns, counter in (
            (LOSS, tcp.cost_ns - no_sack_ns, Traffic.cost_ns),
            (NO_SACK, no_sack_ns, Traffic.no_sack_ns),
        ):
            peer = advice.worst_peer(subject, counter) or ""
            yield Row(cause, "asleep", time_ns, peer, whose="connection")
        yield from _threads_behind_loss(subject, tcp)
    yield from nagle.rows(subject)
    if tcp.listen_drops:
        yield from _overflow(subject, tcp)
    if drops := _table(subject).count:
        lost_ns = _lost_by_clients_ns(subject, drops)
        yield Row(TABLE_FULL, "asleep", lost_ns, whose="connection")
        behind = TABLE_FULL._replace(scale=None)
        handshakes_ns = drops * FIRST_TIMEOUT_NS
        yield Row(behind, "asleep", handshakes_ns, basis="inferred", takes_over=("connect",))


def _threads_behind_loss(subject: Subject, tcp: Tcp) -> Iterator[Row]:
    """A peer is not slow if loss holds up what is sent to it. One that never accepts still is.

    Loss also shrinks the congestion window, and so slows sending between the recoveries too.
    """
    handshakes_ns = tcp.recovery_ns["syn"]
    if grade(subject, tcp) in ("warning", "critical") and 2 * handshakes_ns < tcp.cost_ns:
        sending_ns = max(tcp.busy_ns, tcp.cost_ns) - handshakes_ns
        yield Row(
            BEHIND_LOSS,
            "asleep",
            sending_ns,
            basis="inferred",
            takes_over=("send", "answer", "perhaps_long_poll"),
        )


def _overflow(subject: Subject, tcp: Tcp) -> Iterator[Row]:
    namespace = figures.own_namespace(subject)
    for local, listener in tcp.listeners.ranked()[:1]:
        # A listener also counts what it drops for other reasons, such as a wrong MD5 signature.
        is_full = (listener.queued or 0) > (listener.backlog or 0)
        if local != OTHER_ROWS and (is_full or not namespace or namespace.listen_overflows):
            lost_ns = _lost_by_clients_ns(subject, tcp.listen_drops)
            yield Row(OVERFLOW, "asleep", lost_ns, local, whose="connection")
