"""A subject's syscalls, in figures. docs/syscalls.md explains the estimate of entry and exit."""

from __future__ import annotations

from mitrace.analysis.figures.common import percentiles
from mitrace.analysis.subject import Subject
from mitrace.model.tally import Json, Tally
from mitrace.units import SECOND, ratio

# Tracing's own cost is timed on a null syscall in a tight loop, and differs in real code.
OVERHEAD_DOUBT = 0.25


def figures(subject: Subject) -> Json:
    tally = subject.tally("syscalls")
    count = tally.counters["count"]
    low, high = entry_exit_range(subject, count)
    return {
        **_call(subject, tally),
        "entry_exit_share": entry_exit_share(subject, count),
        "entry_exit_share_low": low,
        "entry_exit_share_high": high,
        "cpu_share": cpu_share(subject, tally.counters["cpu_ns"]),
        "seccomp": tally.facts.get("seccomp"),
        "switches_per_s": per_second(subject, subject.usage["switches"]),
        "tlb_flushes_per_s": per_second(subject, tally.counters["tlb_flushes"]),
        "by_name": {
            name: _call(subject, call) | {"errnos": _errnos(call)}
            for name, call in tally.ranked("calls")
        },
    }


def system(target: Subject) -> Json:
    context = target.context("syscalls")
    return {
        key: context.get(key) for key in ("null_ns", "null_low_ns", "null_high_ns", "vdso_clock")
    }


def entry_exit_ns(subject: Subject, count: int) -> int | None:
    null_ns = subject.context("syscalls").get("null_ns")
    return None if null_ns is None else round(count * null_ns)


def entry_exit_share(subject: Subject, count: int) -> float | None:
    spent_ns = entry_exit_ns(subject, count)
    return None if spent_ns is None else cpu_share(subject, spent_ns)


def entry_exit_range(subject: Subject, count: int) -> tuple[float | None, float | None]:
    context = subject.context("syscalls")
    if "null_low_ns" not in context or "null_high_ns" not in context:
        return None, None
    return (
        cpu_share(subject, count * context["null_low_ns"], 1 - OVERHEAD_DOUBT),
        cpu_share(subject, count * context["null_high_ns"], 1 + OVERHEAD_DOUBT),
    )


def cpu_share(subject: Subject, spent_ns: float, overhead_factor: float = 1.0) -> float:
    """As a share of the CPU time that the subject would have used untraced."""
    probes = subject.header.probes
    overhead_ns = sum(subject.tally(probe).counters["overhead_ns"] for probe in probes)
    return ratio(spent_ns, max(spent_ns, subject.cpu_ns - overhead_factor * overhead_ns))


def per_second(subject: Subject, count: int) -> float:
    return round(count * SECOND / subject.lifetime_ns, 1) if subject.lifetime_ns else 0.0


def _call(subject: Subject, tally: Tally) -> Json:
    counters = tally.counters
    return {
        "count": counters["count"],
        "per_s": per_second(subject, counters["count"]),
        "errors": counters["errors"],
        "total_ns": counters["cpu_ns"] + counters["asleep_ns"] + counters["preempted_ns"],
        "cpu_ns": counters["cpu_ns"],
        "asleep_ns": counters["asleep_ns"],
        "entry_exit_ns": entry_exit_ns(subject, counters["count"]),
        **percentiles(tally),
    }


def _errnos(call: Tally) -> dict[str, int]:
    counts = sorted(call.counters.items(), key=lambda counter: (-counter[1], counter[0]))
    return {name.removeprefix("errno."): n for name, n in counts if name.startswith("errno.")}
