/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The ids of tasks as `ps` shows them beside mitrace. They are 0 outside its PID namespace. */
#pragma once

#include "kernel.h"

#define MAX_PID_LEVELS 8

const volatile u32 pid_namespace;

/* Global, so that the loop is verified once and not once for each call. */
__noinline int number_in_our_namespace(u64 pid_address)
{
    struct pid *pid = (void *)pid_address;
    u32 deepest = BPF_CORE_READ(pid, level);
    void *numbers = (void *)pid + bpf_core_field_offset(struct pid, numbers);

    for (u32 level = 0; level <= deepest && level < MAX_PID_LEVELS; level++) {
        struct upid *upid = numbers + level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}

static __always_inline u32 visible_id(struct task_struct *task)
{
    return number_in_our_namespace((u64)BPF_CORE_READ(task, thread_pid));
}

static __always_inline u32 visible_pid(struct task_struct *task)
{
    return visible_id(BPF_CORE_READ(task, group_leader));
}
