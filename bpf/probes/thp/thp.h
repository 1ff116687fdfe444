/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The THP probe's series, and what it keeps for each thread. */
#pragma once

#include "cells.h"

/* Timings: the series is a stall plus flags, the row is the thread, and `waited` is preemption. */
enum stall {
    STALL_COMPACTION,
    STALL_RECLAIM,
    STALL_KHUGEPAGED,
};

#define FOR_THP 4
#define IN_FAULT 8

/* Counters. */
enum series {
    SERIES_ORDERS, /* by order: compaction stalls, and how many ended with the page */
    SERIES_HUGE_FAULTS,
    SERIES_FALLBACKS,
    SERIES_SCANS,     /* with khugepaged's time */
    SERIES_COLLAPSES, /* likewise */
    SERIES_KHUGEPAGED_CPU,
    SERIES_KCOMPACTD_CPU,
};

enum compaction {
    NOT_COMPACTING,
    TRYING,
    IN_ZONE,
    STALLED,
};

struct moment {
    u64 clock_ns;
    u64 run_delay_ns;
};

struct stalls {
    struct moment compaction_began, compaction_ended, reclaim_began;
    u8 compaction;
    u8 order;
    bool for_thp; /* from an allocation's first try at compaction until it returns */
    /* The thread's latest sleep on its address-space lock. */
    u8 sleep_flags;
    u64 sleep_began_ns;
    u64 sleep_number;
};

static __always_inline struct stalls *stalls_of(struct thread *thread)
{
    return STATE(thread, thp, struct stalls);
}

static __always_inline bool in_syscall(struct task_struct *task)
{
    struct pt_regs *regs = user_regs(task);

#ifdef __TARGET_ARCH_x86
    return (s32)BPF_CORE_READ(regs, orig_ax) >= 0;
#else
    return BPF_CORE_READ(regs, syscallno) >= 0;
#endif
}

/*
 * For the current task. Outside a syscall only a fault can stall it, and that holds while the
 * faults probe is paused too. Inside one, that probe alone knows.
 */
static __always_inline u8 in_fault_flag(struct thread *thread, struct task_struct *task)
{
    return has_open_fault(thread) || !in_syscall(task) ? IN_FAULT : 0;
}
