"""What transparent huge pages cost a subject, in figures."""

from __future__ import annotations

from mitrace.analysis.figures.common import percentiles
from mitrace.analysis.subject import Subject
from mitrace.model.tally import Json, Tally
from mitrace.units import ratio


def figures(subject: Subject) -> Json:
    tally = subject.tally("thp")
    counters = tally.counters
    orders = [
        {
            "order": int(order) if order.isdigit() else None,
            "stalls": row.counters["count"],
            "successes": row.counters["got_page"],
        }
        for order, row in tally.ranked("orders")
    ]
    return {
        "enabled": tally.facts.get("enabled") if len(subject.keys) == 1 else None,
        "compaction_stalls": counters["compaction.count"],
        "compaction_successes": sum(order["successes"] for order in orders),
        "compaction_ns": _elapsed_ns(tally, "compaction"),
        "orders": orders,
        "reclaim_stalls": counters["reclaim.count"],
        "reclaim_ns": _elapsed_ns(tally, "reclaim"),
        "preempted_ns": counters["compaction.preempted_ns"] + counters["reclaim.preempted_ns"],
        "khugepaged_waits": counters["khugepaged.count"],
        "khugepaged_wait_ns": counters["khugepaged.ns"],
        "in_fault_ns": counters["in_fault_ns"],
        **percentiles(tally),
        "huge_faults": counters["huge_faults"],
        "fallbacks": counters["fallbacks"],
        "scans": counters["scans"],
        "collapses": counters["collapses"],
        "khugepaged_ns": counters["khugepaged_cpu_ns"],
    }


def system(target: Subject) -> Json:
    counters = target.trace.system.get("thp", Tally()).counters
    return {
        "khugepaged_ns": counters["khugepaged_cpu_ns"],
        "kcompactd_ns": counters["kcompactd_cpu_ns"],
        **target.context("thp"),
    }


def wall_share(subject: Subject, stall: str) -> float:
    """The share of its time that the worst thread spent in this stall, or the mean if more."""
    tally, name = subject.tally("thp"), f"{stall}.ns"
    threads = tally.tables["threads"]
    worst_ns = max((row.counters[name] for tid, row in threads.items() if tid.isdigit()), default=0)
    mean_share = ratio(tally.counters[name], subject.usage["wall_ns"])
    return max(ratio(worst_ns, subject.lifetime_ns), mean_share)


def _elapsed_ns(tally: Tally, stall: str) -> int:
    return tally.counters[f"{stall}.ns"] + tally.counters[f"{stall}.preempted_ns"]
