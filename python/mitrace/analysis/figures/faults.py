"""A subject's page faults, in figures."""

from __future__ import annotations

from mitrace.analysis.figures.common import percentiles
from mitrace.analysis.subject import Subject
from mitrace.model.faults import CAUSES
from mitrace.model.tally import Json, Tally
from mitrace.units import ratio

LISTED_THREADS = 32
LISTED_MEMORY = 16


def figures(subject: Subject) -> Json:
    tally = subject.tally("faults")
    counters = tally.counters
    causes_ns = {cause: counters[f"cause.{cause}"] for cause in CAUSES}
    return {
        "count": counters["count"],
        "minor": counters["count"] - counters["major"],
        "major": counters["major"],
        "unfinished": counters["unfinished"] + max(0, counters["in_flight"]),
        "kernel_count": subject.usage["faults"],
        "total_ns": sum(causes_ns.values()),
        "cpu_ns": min(cpu_ns(subject), sum(causes_ns.values())),
        "cpu_share": ratio(cpu_ns(subject), subject.cpu_ns),
        "wall_share": wall_share(subject),
        **percentiles(tally),
        "causes_ns": causes_ns,
        "memory": memory(tally),
        "threads": [
            _thread(subject, tid, row) for tid, row in tally.ranked("threads")[:LISTED_THREADS]
        ],
    }


def cpu_ns(subject: Subject) -> int:
    counters = subject.tally("faults").counters
    return counters["total_ns"] - counters["off_cpu_ns"]


def wall_share(subject: Subject) -> float:
    """The share of its time that the worst thread spent in faults.

    Short-lived threads each hold little of the trace, so the mean of all threads is a floor.
    """
    tally = subject.tally("faults")
    threads = tally.tables["threads"]
    worst_ns = max(
        (row.counters["total_ns"] for tid, row in threads.items() if tid.isdigit()), default=0
    )
    mean_share = ratio(tally.counters["total_ns"], subject.usage["wall_ns"])
    return max(ratio(worst_ns, subject.lifetime_ns), mean_share)


def memory(tally: Tally) -> list[Json]:
    """Which memory faults, as shares of the sampled time."""
    rows = tally.ranked("memory")
    sampled_ns = sum(row.counters["cost_ns"] for _, row in rows)
    return [
        {"name": name, "share": ratio(row.counters["cost_ns"], sampled_ns)}
        for name, row in rows[:LISTED_MEMORY]
    ]


def _thread(subject: Subject, tid: str, row: Tally) -> Json:
    return {
        "tid": int(tid) if tid.isdigit() else None,
        "comm": row.facts.get("comm"),
        "count": row.counters["count"],
        "total_ns": row.counters["total_ns"],
        "wall_share": ratio(row.counters["total_ns"], subject.lifetime_ns)
        if tid.isdigit()
        else None,
        **percentiles(row),
    }
