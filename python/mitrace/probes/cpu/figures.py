"""A subject's running time, in figures."""

from __future__ import annotations

from collections import Counter

from mitrace.analysis.bookkeeping import kernel_share, ledger_of
from mitrace.analysis.ledger import total_ns
from mitrace.analysis.subject import Subject
from mitrace.model.stacks import LANGUAGES
from mitrace.model.tally import Json
from mitrace.probes.cpu.tally import Cpu
from mitrace.units import ratio

LISTED_FUNCTIONS = 20


def figures(subject: Subject) -> Json:
    usage, ledger = subject.usage, ledger_of(subject)
    kernel_ns = round(subject.cpu_ns * kernel_share(usage))
    return {
        "samples": subject.view(Cpu).count,
        "user_ns": subject.cpu_ns - kernel_ns,
        "kernel_ns": kernel_ns,
        "gc_ns": gc_ns(subject),
        "seccomp_ns": total_ns(ledger.of("seccomp")),
        "mapping_ns": total_ns(ledger.of("mapping")),
        "runqueue_ns": usage.waiting_ns - usage.throttled_ns,
        "throttled_ns": usage.throttled_ns,
        "interrupts": [
            {"name": row.object, "total_ns": row.time_ns}
            for row in sorted(ledger.rows, key=lambda it: -it.time_ns)
            if row.cause.part == "interrupts" and row.time_ns
        ],
        "top": top(subject),
        "neighbours": [
            {"comm": name, "pid": row.pid, "total_ns": row.cost_ns}
            for name, row in usage.neighbours.ranked()
        ],
    }


def gc_ns(subject: Subject) -> int:
    return total_ns(ledger_of(subject).of("gc"))


def by_function(cpu: Cpu) -> tuple[Counter[str], Counter[str]]:
    """The sampled time in each function itself, and with its callees."""
    own: Counter[str] = Counter()
    within: Counter[str] = Counter()
    for stack, weight_ns in cpu.stacks.items():
        if len(stack) > 1:
            # What an interpreter does for a function of its language is that function's own.
            in_language = (it for it in reversed(stack) if it.kind in LANGUAGES)
            own[next(in_language, stack[-2]).text] += weight_ns
        for function in {frame.text for frame in stack[:-1] if frame.kind != "marker"}:
            within[function] += weight_ns
    return own, within | own


def top(subject: Subject) -> list[Json]:
    """By the time in each function itself."""
    own, within = by_function(subject.view(Cpu))
    ranked = sorted({*own, *within}, key=lambda it: (-own[it], -within[it], it))
    return [
        {
            "function": function,
            "self_ns": scaled(subject, own[function]),
            "total_ns": scaled(subject, within[function]),
        }
        for function in ranked[subject.listed(LISTED_FUNCTIONS)]
    ]


def scaled(subject: Subject, sampled_ns: int) -> int:
    return round(subject.cpu_ns * ratio(sampled_ns, subject.view(Cpu).sampled_ns))
