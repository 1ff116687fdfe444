/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The CPU time of the kernel threads behind huge pages. They are known by name, since a PID
 * namespace hides them from /proc.
 */
#pragma once

#include "thp.h"

/* The first eight bytes of their names. */
#define KHUGEPAGED 0x676170656775686bULL
#define KCOMPACTD 0x746361706d6f636bULL

/* When the daemon on this CPU was last clocked. */
MAP(clocked_ns, PERCPU_ARRAY, u32, u64, 1);
/* khugepaged's tracepoints fire after the work, so its time waits here to learn whose it was. */
MAP(unbilled_ns, ARRAY, u32, u64, 1);

/* KHUGEPAGED, KCOMPACTD or 0. */
static __always_inline u64 daemon_of(struct task_struct *task)
{
    u64 name = 0;

    if (BPF_CORE_READ(task, flags) & PF_KTHREAD)
        bpf_core_read(&name, sizeof(name), &task->comm);
    return name == KHUGEPAGED || name == KCOMPACTD ? name : 0;
}

/* If the running task is one of the two, counts its time since it was last clocked. */
__noinline int clock_daemon(u64 task_address)
{
    u64 daemon = daemon_of((void *)task_address);
    if (!daemon)
        return 0;

    u64 *clocked = bpf_map_lookup_elem(&clocked_ns, &(u32){0});
    u64 *unbilled = bpf_map_lookup_elem(&unbilled_ns, &(u32){0});
    if (!clocked || !unbilled)
        return 0;

    u64 now_ns = bpf_ktime_get_ns(), ran_ns = *clocked ? now_ns - *clocked : 0;

    *clocked = now_ns;
    if (daemon == KHUGEPAGED)
        *unbilled += ran_ns;
    add_amount((struct process_id){}, PROBE_THP,
               daemon == KHUGEPAGED ? THP_KHUGEPAGED_CPU : THP_KCOMPACTD_CPU, ran_ns);
    return 0;
}

static __always_inline u64 take_unbilled_ns(void)
{
    u64 *unbilled = bpf_map_lookup_elem(&unbilled_ns, &(u32){0});
    if (!unbilled)
        return 0;

    u64 taken_ns = *unbilled;

    *unbilled = 0;
    return taken_ns;
}
