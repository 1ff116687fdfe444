"""A subject's waits, in figures."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mitrace.analysis.bookkeeping import ledger_of
from mitrace.analysis.figures import percentiles
from mitrace.analysis.subject import Subject
from mitrace.model.tally import Json, Tally
from mitrace.probes.waits.kinds import BY_FRAMES, KINDS, Kind
from mitrace.probes.waits.tally import DISK_PARTS, Disk, DiskPart, Disks, Sleeper, Waited, Waits

LISTED = 32


class Wait(NamedTuple):
    kind: Kind
    object: str
    waited: Waited
    time_ns: int


def figures(subject: Subject) -> Json:
    waits, ledger = subject.view(Waits), ledger_of(subject)
    open_waits: Counter[tuple[Kind, str]] = Counter()
    for key in subject.keys:
        for kind, name, waited, _ in heaviest(subject.trace.processes[key].view(Waits), KINDS):
            open_waits[kind, name] += waited.open or 0
    peers = sorted(waits.peers.ranked(), key=lambda it: -it[1].cost_ns)
    asleep = [
        it for it in ledger.rows if it.state == "asleep" and it.whose == "thread" and it.probe
    ]
    held_up_ns = dict.fromkeys((cause.part for cause in KINDS.values()), 0)
    for row in asleep:
        if row.cause.part in held_up_ns:
            held_up_ns[row.cause.part] += row.time_ns * row.cause.holds_up
    return {
        "total_ns": sum(it.time_ns for it in asleep if it.cause.part != "idle"),
        "held_up_ns": held_up_ns,
        "on": [
            {
                "reason": KINDS[kind].part,
                "kind": kind,
                "object": name,
                "count": _if_timed(kind, waited.count + open_waits[kind, name]),
                "total_ns": time_ns,
                "max_ns": _if_timed(kind, _longest_ns(waits, kind, name, waited)),
                "open": open_waits[kind, name],
                "holder": waited.holder,
            }
            for kind, name, waited, time_ns in heaviest(waits, KINDS)[subject.listed(LISTED)]
        ],
        "peers": [
            {
                "remote": remote,
                "requests": peer.count,
                "total_ns": peer.cost_ns,
                **percentiles(peer.latency),
                "connects": peer.connects.count,
                "connect_ns": peer.connect_ns,
                "given_up": peer.given_up,
                "holder": peer.holder,
            }
            for remote, peer in peers[subject.listed(LISTED)]
        ],
        "disks": _disks(subject),
        "goroutines": waits.goroutines
        and {
            "alive": waits.goroutines,
            "on": [
                {"reason": row.cause.part, "object": row.object, "total_ns": row.time_ns}
                for row in sorted(ledger.rows, key=lambda it: -it.time_ns)
                if row.whose == "goroutine"
            ],
        },
        "short_programs": [
            {"name": name, "count": it.count, "total_ns": it.cost_ns}
            for name, it in subject.usage.short_programs.ranked()[subject.listed(LISTED)]
        ],
        "asleep": [{"pid": pid, **it} for pid, it in list(sleepers(subject))[:LISTED]],
    }


def _disks(subject: Subject) -> list[Json]:
    """The waits that were divided stand for all of their kind."""
    waits, known = subject.view(Waits), subject.system(Disks).by_name
    parts_ns: defaultdict[str, Counter[DiskPart]] = defaultdict(Counter)
    for kind in KINDS:
        divided_ns = max(1, sum(it.total_ns for _, it in waits.disks[kind].items()))
        for name, it in waits.disks[kind].items():
            for part in DISK_PARTS:
                parts_ns[name][part] += it.part_ns[part] * waits.time_ns[kind] // divided_ns
    return [
        {
            "name": name,
            "total_ns": sum(parts.values()),
            **{f"{part}_ns": ns for part, ns in parts.items()},
            "others": [
                {"comm": comm, "pid": it.pid, "requests": it.count, "in_service_ns": it.cost_ns}
                for comm, it in (known.get(name) or Disk(Tally())).others.ranked()
            ],
        }
        for name, parts in sorted(parts_ns.items(), key=lambda it: -sum(it[1].values()))
    ]


def _if_timed(kind: Kind, figure: int) -> int | None:
    """A runtime's lock is known only from sampled stacks, which give its share of the time."""
    return None if kind in BY_FRAMES.values() else figure


def _longest_ns(waits: Waits, kind: Kind, name: str, waited: Waited) -> int:
    peer = waits.peers.get(name) if kind == "answer" else None
    in_parts_ns = peer.latency.max_ns if peer and peer.rest_asleep_ns else 0
    return max(waited.latency.max_ns, in_parts_ns)


def heaviest(waits: Waits, kinds: Iterable[Kind]) -> list[Wait]:
    found = {(kind, name): it for kind in kinds for name, it in waits.on[kind].items()}
    for name, peer in waits.peers.items():
        if peer.rest_asleep_ns:  # the first part may have come without a sleep
            found.setdefault(("answer", name), Waited(Tally()))
    timed = (Wait(*key, it, waits.time_on_ns(*key)) for key, it in found.items())
    listed = (it for it in timed if it.time_ns or not it.waited.cost_ns)
    return sorted(listed, key=lambda it: (-it.time_ns, it.kind, it.object))


def sleepers(subject: Subject) -> Iterator[tuple[int, Sleeper]]:
    """Each with its PID."""
    for key in subject.keys:
        for sleeper in subject.trace.processes[key].view(Waits).sleepers:
            yield key.pid, sleeper
