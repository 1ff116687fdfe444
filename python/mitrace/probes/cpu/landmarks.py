"""The functions and threads by which some kinds of work are recognised."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from mitrace.model.stacks import REMEMBERED_FRAMES, Activity, Frame, Stack

# Each is on the stack for the whole of a collection. Compilers add suffixes such as `.isra.0`.
GC_FUNCTIONS = re.compile(
    r"\[garbage collection\]"  # by the runtime's own state, for want of symbols
    r"|zend_gc_collect_cycles\b"  # PHP
    r"|gc_collect_main\b|_PyGC_Collect\b"  # CPython
    r"|gc_(start|marks|continue|rest|sweep_step)\b"  # Ruby
    r"|runtime\.(GC|gc(Start|BgMarkWorker|AssistAlloc|Drain)|bgsweep|sweepone)\b"  # Go
    r"|v8::internal::(Heap::CollectGarbage|(Concurrent|Incremental)Marking|Scavenger|Sweeper)"
    r"|(ConcurrentGCThread|WorkerThread|GangWorker)::run\b"  # HotSpot
    r"|VM_(G1|GenCollect|Serial|Parallel)"
)
GC_THREADS = re.compile(r"GC Thread|G1 |Z(Worker|Driver)|Shenandoah")  # HotSpot's
SECCOMP_FUNCTIONS = {"__secure_computing", "__seccomp_filter", "__seccomp_permit_syscall"}
MAPPING_FUNCTIONS = {"__mm_populate", "__vm_munmap", "do_madvise"}
FAULT_FUNCTIONS = {"exc_page_fault", "do_user_addr_fault", "do_page_fault", "handle_mm_fault"}
COMPACTION_FUNCTIONS = {"__alloc_pages_direct_compact", "try_to_compact_pages", "compact_zone"}
SOFTIRQ_LOOPS = {"__do_softirq", "handle_softirqs"}
# Softirqs also run on the way out of a syscall that raised them, and are then that call's work.
AFTER_OWN_CALLS = {"__local_bh_enable_ip", "do_softirq"}
# By the function that runs each, with its name in /proc/softirqs.
SOFTIRQS = {
    "tasklet_hi_action": "HI",
    "run_timer_softirq": "TIMER",
    "net_tx_action": "NET_TX",
    "net_rx_action": "NET_RX",
    "blk_done_softirq": "BLOCK",
    "irq_poll_softirq": "IRQ_POLL",
    "tasklet_action": "TASKLET",
    "run_rebalance_domains": "SCHED",
    "sched_balance_softirq": "SCHED",
    "hrtimer_run_softirq": "HRTIMER",
    "rcu_core_si": "RCU",
}


class Softirq(NamedTuple):
    name: str
    is_own: bool


def softirq(stack: Stack) -> Softirq | None:
    in_kernel = {_unsuffixed(frame) for frame in stack if frame.kind == "kernel"}
    if not in_kernel & SOFTIRQ_LOOPS:
        return None
    name = next((f"the {SOFTIRQS[it]} softirq" for it in in_kernel & SOFTIRQS.keys()), "softirqs")
    return Softirq(name, bool(in_kernel & AFTER_OWN_CALLS))


def is_interrupted(stack: Stack) -> bool:
    return bool((found := softirq(stack)) and not found.is_own)


def activity(stack: Stack, thread_name: str) -> Activity:
    in_kernel = {_unsuffixed(frame) for frame in stack if frame.kind == "kernel"}
    if is_interrupted(stack):
        return "interrupted"
    if in_kernel & COMPACTION_FUNCTIONS:
        return "compacting"
    if collects_garbage(stack) or GC_THREADS.match(thread_name):
        return "gc"
    if in_kernel & FAULT_FUNCTIONS or in_kernel & MAPPING_FUNCTIONS:
        return "faulting"
    return "kernel" if in_kernel else "code"


def collects_garbage(stack: Stack) -> bool:
    return any(_is_collector(frame.name) for frame in stack)


def runs_seccomp(stack: Stack) -> bool:
    return any(
        frame.kind == "kernel" and _unsuffixed(frame) in SECCOMP_FUNCTIONS for frame in stack
    )


def maps_memory(stack: Stack) -> bool:
    return any(
        frame.kind == "kernel" and _unsuffixed(frame) in MAPPING_FUNCTIONS for frame in stack
    )


def _unsuffixed(frame: Frame) -> str:
    return frame.name.partition(".")[0]


@lru_cache(REMEMBERED_FRAMES)
def _is_collector(function: str) -> bool:
    return bool(GC_FUNCTIONS.match(function))
