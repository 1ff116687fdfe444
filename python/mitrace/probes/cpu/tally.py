"""What the cpu probe keeps of a process."""

from __future__ import annotations

from mitrace.model.holds import Text
from mitrace.model.stacks import marker
from mitrace.model.views import Count, Kept, Table, TallyView

RUNNING = marker("running")


class Cpu(TallyView):
    """`count` is of samples, and `cost_ns` is the time spent waiting for a CPU.

    The samples only divide the running time. Its total is the kernel's own.
    """

    name = "cpu"

    sampled_ns = Count()
    gc_ns = Count()  # the part of `sampled_ns` in a garbage collector
    seccomp_ns = Count()  # and in seccomp filters
    mapping_ns = Count()  # and in syscalls that fill or empty page tables
    own_softirqs_ns = Count()  # and in softirqs that its own syscalls ran
    # By name. `cost_ns` is timed for a device's, and sampled for a softirq.
    interrupts = Table(TallyView, keys=Text.TERM)


KEPT = Kept(Cpu)
