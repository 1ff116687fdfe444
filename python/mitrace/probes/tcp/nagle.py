"""The ledger's rows for small writes that wait for a delayed acknowledgement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mitrace.analysis.causes import phrases, scales
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.causes.remedies import confirm
from mitrace.analysis.causes.scales import Scale, Share
from mitrace.analysis.ledger import Cause, Ledger, Row, by_stack, total_ns
from mitrace.analysis.service import service_of
from mitrace.analysis.subject import Subject
from mitrace.model.remedy import Remedy
from mitrace.model.report import Level
from mitrace.probes.tcp.tally import Place, Stalls, Tcp
from mitrace.units import duration, percent, plural


def believed(tcp: Tcp) -> Iterator[tuple[Place, Stalls]]:
    for key, stalls in tcp.stalls.ranked():
        place = Place.of(key)
        if place and stalls.count and (place.is_here or _follows_acknowledgements(stalls)):
            yield place, stalls


def _follows_acknowledgements(stalls: Stalls) -> bool:
    """A peer that pauses by itself for as long sends just after one now and then, by chance.

    A busy host can make held data late, but never early. So that counts double against it.
    """
    return stalls.count - stalls.late >= max(scales.SEVERAL, stalls.late + 2 * stalls.other_pauses)


def rows(subject: Subject) -> Iterator[Row]:
    for place, stalls in believed(subject.view(Tcp)):
        cause = CAUSES[place.is_here, place.is_accepted]
        row = Row(cause, "asleep", stalls.cost_ns, place.address, samples=stalls.stacks.copy)
        if place.is_accepted:
            # Its threads are free meanwhile. It is its requests that seem to wait for the client.
            yield row._replace(whose="connection", takes_over=("client",))
        else:
            yield row._replace(whose="connection")
            # The connection's row is the one that is graded, so that the time counts once.
            yield row._replace(
                cause=cause._replace(scale=None), basis="inferred", takes_over=("answer",)
            )


def _shares(subject: Subject, ledger: Ledger, rows: Sequence[Row]) -> Iterator[Share]:
    lost_ns, service = total_ns(rows), service_of(subject)
    # One stall may be chance, and 40 ms is too little for anybody to be woken.
    is_often = sum(it.count for _, it in believed(subject.view(Tcp))) >= scales.SEVERAL
    at_most: Level = "warning" if is_often else "info"
    if service and service.is_its_work and service.latency.count:
        every = service.divide(0)
        felt_ns = total_ns(it for it in every.rows if it.cause.verdict == HELD.verdict)
        yield Share(felt_ns, every.time_ns, "its requests' time", at_most)
        at_most = "info"  # for what no request waits for
    whole_ns = ledger.account.working_ns + total_ns(it for it in rows if it.takes_over)
    yield Share(lost_ns, max(lost_ns, whole_ns), "its working time", at_most)


def _say(finding: Finding) -> str:
    place, stalls = _lead(finding)
    name, address = finding.subject.name, place.address
    # Where the second write is not seen, the wait is timed from the first.
    sees_writes = finding.subject.context(Tcp.name, {"sees_writes": bool}).get("sees_writes")
    is_exact = place.is_here and sees_writes is not False
    each = f"{'' if is_exact else 'up to '}{duration(stalls.cost_ns / stalls.count)} each"
    peer = f"its clients on {address}" if place.is_accepted else address
    if place.is_here:
        function = phrases.own_function(by_stack([finding.lead]))
        code = f", in {function}," if function else ""
        what = f"{name}'s small writes to {peer}{code} wait {each} for a delayed acknowledgement"
        why = "its socket lacks TCP_NODELAY"
    else:
        what = f"Small writes to {name} from {peer} wait {each} for its delayed acknowledgement"
        why = "the sender's socket lacks TCP_NODELAY"
    share = finding.share
    much = f" That is {percent(share.value)} of {share.of}." if share else ""
    return f"{what}: {why}, so Nagle's algorithm holds them back.{much}"


def _lead(finding: Finding) -> tuple[Place, Stalls]:
    lead = finding.lead
    return next(
        (place, stalls)
        for place, stalls in believed(finding.subject.view(Tcp))
        if (CAUSES[place.is_here, place.is_accepted].name, place.address)
        == (lead.cause.name, lead.object)
    )


def _facts(finding: Finding) -> list[str]:
    place, stalls = _lead(finding)
    many = plural(stalls.count, "small write")
    if place.is_here:
        return [f"{many} left only when the one before was acknowledged."]
    return [f"{many} came just after this host's delayed acknowledgement."]


def _advise(finding: Finding) -> list[Remedy]:
    place, _ = _lead(finding)
    if place.is_here:
        whose = "the sockets that it accepts" if place.is_accepted else "its socket"
    else:
        whose = "the clients' sockets" if place.is_accepted else f"the sockets of {place.address}"
    remedies = [
        Remedy(
            f"Set TCP_NODELAY on {whose}, or send each message in one write.",
            price="More packets, if it makes many small writes.",
        )
    ]
    if not place.is_here:
        text = "If the sender cannot be changed, set TCP_QUICKACK at this end before each read."
        remedies.append(Remedy(text, price="More acknowledgements.", purpose="or"))
    return [*remedies, confirm(finding.subject, "triage")]


HELD = Cause(
    "nagle",
    "delayed acknowledgement",
    "waiting for a delayed acknowledgement from {}",
    "network",
    topics=("peers",),
    verdict="tcp.nagle",
    scale=Scale(_shares, scales.MOST),
    is_waste=True,
    say=_say,
    facts=_facts,
    advise=_advise,
)
# By whether this end holds the write, and whether it accepted the connection.
CAUSES = {
    (True, False): HELD,
    (True, True): HELD._replace(
        name="nagle_in_answer", doing="waiting for a delayed acknowledgement on {}"
    ),
    (False, False): HELD._replace(name="nagle_at_peer", doing="waiting for what {} holds back"),
    (False, True): HELD._replace(
        name="nagle_at_client", doing="waiting for what its clients on {} hold back"
    ),
}
