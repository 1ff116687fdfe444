"""What lies behind a wait for a disk: its cgroup's limit, other users, or the disk itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from mitrace.analysis.causes import phrases, scales
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.ledger import Cause, Row
from mitrace.analysis.subject import Subject
from mitrace.model.io_limit import IoLimit
from mitrace.model.remedy import Remedy, command
from mitrace.model.tally import OTHER_ROWS
from mitrace.probes.waits import advice
from mitrace.probes.waits.kinds import Kind
from mitrace.probes.waits.tally import DISK_PARTS, Disk, DiskPart, Disks, DiskUser, Waits
from mitrace.units import SECOND, percent, ratio, size

THROTTLED = "disk.throttled"
READING = ("file_read", "fault_io")
# What is left to a neighbour that takes the disk, of its present rate.
LEFT_TO_A_NEIGHBOUR = 0.1


def divided(subject: Subject, kind: Kind, rows: Iterable[Row]) -> Iterator[Row]:
    """The rows of one kind of wait, with the time that a limit held it apart."""
    disks = list(subject.view(Waits).disks[kind].items())
    if not disks:
        yield from rows
        return
    held_ns = sum(it.part_ns["held"] for _, it in disks)
    held = ratio(held_ns, sum(it.total_ns for _, it in disks))
    limited = max(disks, key=lambda it: it[1].part_ns["held"])[0]
    name, waited = max(disks, key=lambda it: it[1].total_ns - it[1].part_ns["held"])
    parts_ns: Counter[DiskPart] = Counter(
        {it: waited.part_ns[it] for it in DISK_PARTS if it != "held"}
    )
    for row in rows:
        cause = row.cause._replace(
            explain=partial(_explain, name, parts_ns), advise=partial(_advise, name, row.cause)
        )
        waited_on = subject.view(Waits).on[kind].get(row.object)
        by_limit = row._replace(
            cause=_throttled(row.cause, limited, waited_on.opened_with if waited_on else None),
            time_ns=round(held * row.time_ns),
            # The longest wait goes with most of the time.
            longest_ns=row.longest_ns * (2 * held > 1),
            takes_over=(kind, "fault.io") if kind == "fault_io" else (kind,),
        )
        yield from [by_limit] * bool(by_limit.time_ns)
        yield row._replace(
            cause=cause,
            time_ns=row.time_ns - by_limit.time_ns,
            longest_ns=row.longest_ns - by_limit.longest_ns,
        )


def _throttled(cause: Cause, disk: str, flag: str | None) -> Cause:
    return cause._replace(
        name=f"{cause.name}_throttled",
        words=f"{cause.words}, held by a limit",
        verdict=THROTTLED,
        usual_ns=0,
        explain=partial(_explain_limit, disk, cause.name),
        advise=partial(_lift_limit, disk, cause.name, flag),
    )


def _disk(subject: Subject, name: str) -> Disk | None:
    return subject.system(Disks).by_name.get(name)


def _limits(subject: Subject, name: str, kind: Kind) -> list[IoLimit]:
    """A limit may be on a volume that lies on this disk, and then any of them may be the one."""
    limits, disk = IoLimit.from_facts(subject.view(Waits).io_limits), _disk(subject, name)
    limits = [it for it in limits if disk and it.device == disk.device] or limits
    return [it for it in limits if it.is_on_reads == (kind in READING)] or limits


def _explain_limit(name: str, kind: Kind, finding: Finding) -> str:
    limits = " and ".join(it.words for it in _limits(finding.subject, name, kind))
    return f"Its cgroup's limit{f' of {limits}' * bool(limits)} holds that back from {name}."


def _lift_limit(name: str, kind: Kind, flag: str | None, finding: Finding) -> list[Remedy]:
    price = "Others on that disk get less of it."
    lifts = [
        Remedy(f"Lift the limit of {it.words}.", it.lift(), price, it.impose())
        for it in _limits(finding.subject, name, kind)
    ]
    text = "To make it last, change the unit's IO…Max or the container's limit on that device."
    raising = [*lifts, Remedy(text)] if lifts else [Remedy("Raise io.max of its cgroup.")]
    return [*raising, *(advice.synced_writes(flag, finding) if flag else ())]


def _rival(subject: Subject, name: str) -> tuple[str, DiskUser, float] | None:
    """Who else used the disk most, with its share of all requests' time in service."""
    disk = _disk(subject, name)
    others = (it for it in (disk.others.ranked() if disk else ()) if it[0] != OTHER_ROWS)
    if not (disk and (most := next(others, None))):
        return None
    comm, user = most
    who = phrases.named({"pid": user.pid, "tid": None, "comm": comm}) if user.pid else None
    return who or f"the kernel's {comm}", user, ratio(user.cost_ns, disk.cost_ns)


def _explain(name: str, parts_ns: Counter[DiskPart], finding: Finding) -> str:
    shares = [(part, ratio(ns, sum(parts_ns.values()))) for part, ns in parts_ns.most_common()]
    parts = [f"{percent(it)} {DISK_PARTS[part]}" for part, it in shares if it >= phrases.NOTABLE]
    if not parts:
        return ""
    who, _, share = _rival(finding.subject, name) or ("", None, 0)
    others = f", and {who} has {percent(share)} of that disk's time" * (share >= phrases.NOTABLE)
    return f"On {name} that is {' and '.join(parts)}{others}."


def _advise(name: str, plain: Cause, finding: Finding) -> list[Remedy]:
    subject = finding.subject
    rival, disk = _rival(subject, name), _disk(subject, name)
    if disk and rival and rival[1].pid and rival[2] >= scales.MOST.warning:
        return _hold_back(subject, disk, *rival[:2])
    return plain.advise(finding)


def _hold_back(subject: Subject, disk: Disk, who: str, user: DiskUser) -> list[Remedy]:
    move = Remedy(f"Move the work of {who} to another disk or another time.")
    if not (user.limit_file and disk.device):
        return [move, Remedy("See what it is.", command("ps", "-fp", user.pid))]
    rate = max(user.read_bytes, user.written_bytes) * SECOND / subject.duration_ns
    limit = IoLimit(user.limit_file, disk.device, user.limit_key, round(LEFT_TO_A_NEIGHBOUR * rate))
    text = f"Meanwhile, limit its cgroup to {size(limit.value)} a second."
    return [move, Remedy(text, limit.impose(), "All of that cgroup gets slower.", limit.lift())]
