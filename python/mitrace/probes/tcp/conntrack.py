"""Packets that are dropped because the firewall's table of connections is full."""

from __future__ import annotations

from mitrace.analysis.subject import Subject
from mitrace.model.kernel_counts import Conntrack, KernelCounts
from mitrace.model.remedy import Remedy, command
from mitrace.units import number, plural


def full_table(subject: Subject) -> Conntrack | None:
    """That of its own network namespace, or the host's, which a container's packets cross too."""
    tables = (it for _, it in subject.system(KernelCounts).conntrack.items())
    ours = (it for it in tables if not it.pids or set(it.pids) & set(subject.pids))
    return max(ours, key=lambda it: it.count, default=None)


def clause(table: Conntrack) -> str:
    entries = f" of {number(table.limit)} entries" if table.limit else ""
    dropped = f", and dropped {plural(table.count, 'packet')}" * bool(table.count)
    return f"this host's conntrack table{entries} is full{dropped}"


def remedies(table: Conntrack) -> list[Remedy]:
    text = "Reuse connections, or exempt busy ports from tracking with a `notrack` rule."
    fewer = Remedy(text, purpose="or")
    if not table.limit:
        return [Remedy("Raise net.netfilter.nf_conntrack_max."), fewer]
    more, back = (
        command("sysctl", f"net.netfilter.nf_conntrack_max={it}")
        for it in (4 * table.limit, table.limit)
    )
    return [Remedy("Make the table larger.", more, "About 300 bytes an entry.", back), fewer]
