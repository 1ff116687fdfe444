"""What the kernel itself counted for the target's cgroups and network namespaces."""

from __future__ import annotations

from mitrace.model.holds import NUMBER, Text
from mitrace.model.views import Count, Fact, Table, TallyView


class Scope(TallyView):
    shared = Fact(bool)  # with processes that were not traced
    pids = Fact(list, NUMBER)  # some of the traced ones


class CgroupCounts(Scope):
    memory_stall_ns = Count()  # pressure: for how long at least one task was stalled
    io_stall_ns = Count()
    oom_kills = Count()


class NamespaceCounts(Scope):
    sent = Count()  # TCP segments
    retransmits = Count()
    received = Count()
    out_of_order = Count()
    listen_overflows = Count()


class Conntrack(TallyView):
    """A table of connections that was full. `count` is of the packets dropped, if that is known."""

    limit = Fact(int)
    pids = Fact(list, NUMBER)  # some of the traced ones that it is for; None if it is for all


class KernelCounts(TallyView):
    name = "kernel"

    collapses = Count()  # the huge pages that khugepaged made, on the whole host
    cgroups = Table(CgroupCounts, keys=Text.CGROUP)
    namespaces = Table(NamespaceCounts, keys=NUMBER)  # by inode
    conntrack = Table(Conntrack, keys=NUMBER)  # by the namespace's inode
