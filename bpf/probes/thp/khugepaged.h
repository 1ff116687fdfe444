/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The kernel threads behind huge pages: their CPU time, whose memory khugepaged spends it on, and
 * who has to wait for it. They are known by name, since a PID namespace hides them from /proc.
 */
#pragma once

#include "thp.h"

/* The first eight bytes of their names. */
#define KHUGEPAGED 0x676170656775686bULL
#define KCOMPACTD 0x746361706d6f636bULL

const volatile int scan_succeeded;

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
               daemon == KHUGEPAGED ? SERIES_KHUGEPAGED_CPU : SERIES_KCOMPACTD_CPU, ran_ns);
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

/* MADV_COLLAPSE runs the same code in its caller. Its events count, but not as khugepaged's time.
 */
static __always_inline int bill(struct mm_struct *mm, enum series series, u64 events)
{
    struct thread *owner = traced_thread(BPF_CORE_READ(mm, owner));
    u64 worked_ns = 0;

    if (daemon_of(current_task()) == KHUGEPAGED) {
        clock_daemon(bpf_get_current_task());
        worked_ns = take_unbilled_ns();
    }
    if (owner)
        add_count(owner->process, PROBE_THP, series, 0, events, worked_ns);
    return 0;
}

SEC("tp_btf/mm_khugepaged_scan_pmd")
int BPF_PROG(on_scan, struct mm_struct *mm)
{
    return bill(mm, SERIES_SCANS, 1);
}

SEC("tp_btf/mm_khugepaged_scan_file")
int BPF_PROG(on_file_scan, struct mm_struct *mm)
{
    return bill(mm, SERIES_SCANS, 1);
}

SEC("tp_btf/mm_collapse_huge_page")
int BPF_PROG(on_collapse, struct mm_struct *mm, int isolated, int status)
{
    return bill(mm, SERIES_COLLAPSES, status == scan_succeeded);
}

static __always_inline void note_lock_sleep(struct task_struct *task)
{
    struct thread *thread = traced_thread(task);
    if (!thread)
        return;

    struct stalls *stalls = stalls_of(thread);

    stalls->sleep_began_ns = bpf_ktime_get_ns();
    stalls->sleep_number = task->nvcsw;
    stalls->sleep_flags = in_fault_flag(thread, task);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    if (prev->flags & PF_KTHREAD) {
        clock_daemon(bpf_get_current_task());
        /* What is left at the end of a pass went on memory that needed no scan. */
        if (daemon_of(prev) == KHUGEPAGED && !preempt && task_state(prev) & TASK_INTERRUPTIBLE)
            take_unbilled_ns();
    } else if (going_to_sleep(preempt, prev) && waits_for_mmap_lock(prev)) {
        note_lock_sleep(prev);
    }

    if (next->flags & PF_KTHREAD && daemon_of(next)) {
        u64 *clocked = bpf_map_lookup_elem(&clocked_ns, &(u32){0});
        if (clocked)
            *clocked = bpf_ktime_get_ns();
    }
    return 0;
}

/* Whoever lets go of a lock wakes those that waited for it. */
SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    if (daemon_of(current_task()) != KHUGEPAGED)
        return 0;
    struct thread *thread = traced_thread(task);
    if (!thread)
        return 0;

    struct stalls *stalls = stalls_of(thread);

    if (stalls->sleep_began_ns && stalls->sleep_number == task->nvcsw)
        add_timing(thread->process, PROBE_THP, STALL_KHUGEPAGED | FOR_THP | stalls->sleep_flags,
                   thread->tid, bpf_ktime_get_ns() - stalls->sleep_began_ns, 0);
    stalls->sleep_began_ns = 0;
    return 0;
}
