/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The sleeps that no syscall asked for, told apart by the state in which they leave a task. */
#pragma once

#include "syscall_abi.h"

#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_FROZEN 0x8000
#define PF_FROZEN 0x10000 /* before 6.1, and now PF_KCOMPACTD, which no traced task has */
#define MAX_MEMCG_DEPTH 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct page_counter {
    atomic64_t usage;
    unsigned long high;
    struct page_counter *parent;
};

struct mem_cgroup {
    struct page_counter memory;
};

#pragma clang attribute pop

enum cgroup_subsys_id {
    memory_cgrp_id,
};

enum stopper {
    NOT_STOPPED,
    STOPPED_BY_SIGNAL,
    STOPPED_BY_DEBUGGER,
    STOPPED_BY_FREEZER,
};

static __always_inline enum stopper stopper_of(struct task_struct *task, u32 state)
{
    if (state & TASK_STOPPED)
        return STOPPED_BY_SIGNAL;
    if (state & TASK_TRACED)
        return STOPPED_BY_DEBUGGER;
    /* vfork sets `frozen` too, but does not sleep interruptibly. */
    if (state & TASK_FROZEN || task->flags & PF_FROZEN ||
        (state & TASK_INTERRUPTIBLE && bpf_core_field_exists(task->frozen) &&
         BPF_CORE_READ_BITFIELD(task, frozen)))
        return STOPPED_BY_FREEZER;
    return NOT_STOPPED;
}

/* Global, so that the loop is verified once and not once for each call. */
__noinline int is_over_memory_high(u64 address)
{
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
        return false;

    struct mem_cgroup *group =
        cgroup_state((void *)address, bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
    struct page_counter *pages = (void *)group + bpf_core_field_offset(group->memory);
    for (int depth = 0; pages && depth < MAX_MEMCG_DEPTH; depth++) {
        if (BPF_CORE_READ(pages, usage.counter) > BPF_CORE_READ(pages, high))
            return true;
        pages = BPF_CORE_READ(pages, parent);
    }
    return false;
}

/* A cgroup over memory.high is slowed by making its tasks sleep. No tracepoint says so. */
static __always_inline bool is_throttled_for_memory(struct task_struct *task, u32 state)
{
    return state == TASK_KILLABLE && !BPF_CORE_READ_BITFIELD(task, in_iowait) &&
           is_over_memory_high((u64)untyped(task)) && !waits_for_mmap_lock(task);
}

/* Outside a syscall, a task that is neither stopped nor throttled stalls only in a page fault. */
static __always_inline bool is_outside_syscall(struct task_struct *task, struct pt_regs *regs)
{
    return (s32)BPF_CORE_READ(regs, SAVED_NUMBER) < 0 &&
           !(BPF_CORE_READ(task, flags) & (PF_IO_WORKER | PF_EXITING));
}
