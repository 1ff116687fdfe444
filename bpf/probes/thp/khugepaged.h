/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Whose memory khugepaged spends its time on, and who has to wait for it. */
#pragma once

#include "daemons.h"

const volatile int scan_succeeded;

/* MADV_COLLAPSE runs the same code in its caller. Its events count, but not as khugepaged's time.
 */
static __always_inline int bill(struct mm_struct *mm, enum thp_series series, u64 events)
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
    return bill(mm, THP_SCANS, 1);
}

SEC("tp_btf/mm_khugepaged_scan_file")
int BPF_PROG(on_file_scan, struct mm_struct *mm)
{
    return bill(mm, THP_SCANS, 1);
}

SEC("tp_btf/mm_collapse_huge_page")
int BPF_PROG(on_collapse, struct mm_struct *mm, int isolated, int status)
{
    return bill(mm, THP_COLLAPSES, status == scan_succeeded);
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

    struct thp_state *stalls = &thread->of.thp;

    if (stalls->sleep_began_ns && stalls->sleep_number == task->nvcsw)
        add_timing(thread->process, PROBE_THP, STALL_KHUGEPAGED | FOR_THP | stalls->sleep_flags,
                   thread->tid, bpf_ktime_get_ns() - stalls->sleep_began_ns, 0);
    stalls->sleep_began_ns = 0;
    return 0;
}
