"""`cpu.waiting`, `cpu.throttled` and `cpu.steal`: the process cannot get a CPU, or keep it."""

from __future__ import annotations

from mitrace.analysis.causes import phrases, remedies, scales
from mitrace.analysis.causes.finding import Finding
from mitrace.analysis.ledger import Cause, total_ns
from mitrace.analysis.subject import Subject
from mitrace.model import shapes
from mitrace.model.capture import NOBODY, Neighbour
from mitrace.model.remedy import Command, Remedy, write
from mitrace.model.tally import OTHER_ROWS
from mitrace.units import percent, ratio

QUOTA_SHAPE: shapes.Shape = {"cgroup": str, "version": int, "quota_us": int, "period_us": int}


def _quota(subject: Subject) -> tuple[str, int, int] | None:
    """Its file, its size and its period."""
    quota = subject.usage.quota or {}
    shapes.check(quota, QUOTA_SHAPE, "the fact quota")
    cgroup, quota_us, period_us = map(quota.get, ("cgroup", "quota_us", "period_us"))
    name = "cpu.cfs_quota_us" if quota.get("version") == 1 else "cpu.max"
    return (f"{cgroup}/{name}", quota_us, period_us) if cgroup and quota_us and period_us else None


def _say_throttled(finding: Finding) -> str:
    quota = _quota(finding.subject)
    return f"{finding.spends}{f' of {quota[1] / quota[2]:.3g} CPUs' if quota else ''}."


def _raise_quota(finding: Finding) -> list[Remedy]:
    subject = finding.subject
    if not (quota := _quota(subject)):
        return [Remedy("Raise the quota of its cgroup.")]
    file, quota_us, period_us = quota
    wanted_cpus = (subject.cpu_ns + subject.usage.waiting_ns) / max(1, subject.lifetime_ns)
    enough_us = max(2 * quota_us, int(round(1.5 * wanted_cpus * period_us, -3)))
    price = "Its neighbours get less."
    return [
        Remedy("Raise the quota.", write(enough_us, file), price, write(quota_us, file)),
        Remedy("To make it last, change the unit's CPUQuota or the container's CPU limit."),
    ]


def _is_the_quota(finding: Finding) -> bool:
    return total_ns(finding.ledger.of(THROTTLED.name)) > finding.lost_ns


def _rival(subject: Subject) -> tuple[str, Neighbour] | None:
    """Who had the CPU most while it queued."""
    rows = subject.usage.neighbours.ranked()
    return next((it for it in rows if it[0] not in (NOBODY, OTHER_ROWS, "mitrace")), None)


def _say_queued(finding: Finding) -> str:
    subject = finding.subject
    if _is_the_quota(finding):
        return f"{finding.spends}, mostly because of its quota."
    if not (found := _rival(subject)):
        return f"{finding.spends}."
    name, rival = found
    share = ratio(rival.cost_ns, sum(it.cost_ns for _, it in subject.usage.neighbours.items()))
    who = "its own threads" if rival.pid in subject.pids else f"{name} ({rival.pid})"
    return f"{finding.spends}, {percent(share)} of it behind {who}."


def _advise_queued(finding: Finding) -> list[Remedy]:
    subject = finding.subject
    if _is_the_quota(finding):
        return _raise_quota(finding)
    _, rival = _rival(subject) or ("", None)
    if not (rival and rival.pid):
        text = "Add CPUs, or move the work that has them. This names it."
        return [Remedy(text, remedies.trace(subject, "cpu")), remedies.deeper(subject, "runqlat")]
    if rival.pid in subject.pids:
        text = (
            "It has more work than CPUs. Give it more, run fewer threads, or make the work "
            "cheaper. This shows where it goes."
        )
        return [Remedy(text, remedies.trace(subject, "cpu"))]
    lower, back = (Command(f"renice {it} -p $(ls /proc/{rival.pid:d}/task)") for it in (19, 0))
    text = (
        "Move that work to other CPUs or another host, or lower its priority, which works within "
        "one cgroup."
    )
    return [Remedy(text, lower, "It gets slower. The undo is right if its nice value is 0.", back)]


def _advise_stolen(_: Finding) -> list[Remedy]:
    return [
        Remedy(
            "On a burstable instance, its CPU credits have run out: choose a type without them. "
            "Otherwise its host is crowded: move the machine, as by stopping and starting it.",
            price="A restart, or a dearer machine.",
        ),
        Remedy("The column `st` falls to about 0.", Command("vmstat 1 5"), purpose="confirm"),
    ]


# A queue comes with load. What stops a running thread does not, so less of it is an incident.
TAKEN_AWAY = scales.RUN_QUEUE._replace(limits=scales.SOME)
STOLEN = Cause(
    "steal",
    "steal",
    "stopped by the hypervisor, which runs other machines",
    "steal",
    topics=("CPU limits",),
    verdict="cpu.steal",
    scale=TAKEN_AWAY,
    advise=_advise_stolen,
)
THROTTLED = Cause(
    "cpu_throttled",
    "CPU quota",
    "held back by a CPU quota",
    "cpu_throttled",
    topics=("CPU limits",),
    verdict="cpu.throttled",
    scale=TAKEN_AWAY,
    say=_say_throttled,
    advise=_raise_quota,
)
QUEUED = Cause(
    "runqueue",
    "run queue",
    "waiting for one",
    "runqueue",
    topics=("CPU limits",),
    verdict="cpu.waiting",
    scale=scales.RUN_QUEUE,
    counted_with=(THROTTLED.name,),
    say=_say_queued,
    facts=lambda it: [phrases.where_time_went(it.subject)],
    advise=_advise_queued,
)
