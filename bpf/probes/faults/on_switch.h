/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Times the sleeps and preemptions inside a fault. */
#pragma once

#include "waits.h"

static __always_inline enum cause why_off_cpu(bool preempt, struct task_struct *task)
{
    if (!going_to_sleep(preempt, task))
        return CAUSE_PREEMPTED;
    if (waits_for_mmap_lock(task))
        return CAUSE_LOCK;
    return BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait) ? CAUSE_IO : CAUSE_SLEEP;
}

static __always_inline void faults_on_switch(const struct task_switch *turn)
{
    struct thread *leaving = turn->leaving, *arriving = turn->arriving;

    if (leaving && leaving->of.faults.start_ns) {
        /* A fault in a syscall never sleeps interruptibly: this one ended unseen, in EFAULT. */
        if (leaving->of.faults.in_kernel && !turn->preempt &&
            task_state(turn->prev) & TASK_INTERRUPTIBLE)
            abandon(leaving);
        else
            change_waits(&leaving->of.faults, turn->prev,
                         BIT(why_off_cpu(turn->preempt, turn->prev)), 0);
    }
    if (arriving && arriving->of.faults.start_ns)
        change_waits(&arriving->of.faults, turn->next, 0, OFF_CPU);
}
