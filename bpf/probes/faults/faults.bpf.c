// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Times every page fault of the traced threads, and gives each nanosecond one cause.
 *
 * No tracepoint marks the end of a fault, but perf's software events mark both ends, on every
 * architecture and around all lock waits and retries. What fires in between names the waits.
 */
#include "cells.h"
#include "fault_kind.h"
#include "stacks.h"
#include "waits.h"

enum region {
    REGION_UNKNOWN,
    REGION_ANONYMOUS,
    REGION_HEAP,
    REGION_STACK,
    REGION_FILE,
};

/* A sample's label has the cause in its low byte, then the region and, for a file, its number. */
enum label {
    LABEL_REGION_SHIFT = 8,
    LABEL_FILE_SHIFT = 32,
};

FOR_PYTHON(enum, cause);
FOR_PYTHON(enum, fault_series);
FOR_PYTHON(enum, label);
FOR_PYTHON(enum, region);

/* A woken thread still has to queue for a CPU, and that time is not its sleep's doing. */
static __always_inline void charge_wakeups_to_scheduler(struct faults_state *fault)
{
    s64 queued_ns =
        run_delay_ns(current_task()) - fault->run_delay_ns - fault->waits_ns[CAUSE_PREEMPTED];
    u64 sleep = fault->last_sleep % (WAIT_CAUSES + 1);

    barrier_var(sleep);
    if (queued_ns <= 0 || sleep == CAUSE_PREEMPTED || sleep >= WAIT_CAUSES)
        return;
    if (queued_ns > fault->waits_ns[sleep])
        queued_ns = fault->waits_ns[sleep];
    fault->waits_ns[sleep] -= queued_ns;
    fault->waits_ns[CAUSE_PREEMPTED] += queued_ns;
}

/* Global, so that it is verified once and not once for each path that reaches it. */
__noinline int time_wait(u32 pid, u32 birth, u32 cause, u64 duration_ns)
{
    if (duration_ns)
        add_timing((struct process_id){pid, birth}, PROBE_FAULTS, FAULT_WAIT + cause, 0,
                   duration_ns, 0);
    return 0;
}

/* Counts the fault's waits, and returns their sum. */
static __always_inline u64 count_waits(struct thread *thread)
{
    struct faults_state *fault = &thread->of.faults;
    u64 waited_ns = 0;

    if (!fault->waited)
        return 0;
    charge_wakeups_to_scheduler(fault);
#pragma unroll
    for (int cause = 0; cause < WAIT_CAUSES; cause++) {
        time_wait(thread->process.pid, thread->process.birth, cause, fault->waits_ns[cause]);
        waited_ns += fault->waits_ns[cause];
    }
    add_amount(thread->process, PROBE_FAULTS, FAULT_OFF_CPU, fault->off_cpu_ns);
    return waited_ns;
}

/* One stack stands for the whole fault, so it takes a cause drawn in proportion to time. */
static __always_inline enum cause draw_cause(struct faults_state *fault, enum cause kind,
                                             u64 duration_ns)
{
    if (!fault->waited)
        return kind;

    s64 point_ns = (duration_ns * (bpf_get_prandom_u32() >> 16)) >> 16;
    for (int cause = 0; cause < WAIT_CAUSES; cause++) {
        point_ns -= fault->waits_ns[cause];
        if (point_ns < 0)
            return cause;
    }
    return kind;
}

static __always_inline u64 region_label(struct faults_state *fault)
{
    struct mapping *mapping = &fault->clues.mapping;
    struct task_struct *task = current_task();
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    struct user_frame frame;

    if (mapping->file)
        return (u64)remember_path((u64)mapping->file) << LABEL_FILE_SHIFT |
               REGION_FILE << LABEL_REGION_SHIFT;
    if (BPF_CORE_READ(mm, start_brk) <= fault->address && fault->address < BPF_CORE_READ(mm, brk))
        return REGION_HEAP << LABEL_REGION_SHIFT;
    read_user_frame(task, &frame);
    if (mapping->flags & VM_GROWSDOWN || covers(mapping, frame.sp))
        return REGION_STACK << LABEL_REGION_SHIFT;
    return (mapping->end ? REGION_ANONYMOUS : REGION_UNKNOWN) << LABEL_REGION_SHIFT;
}

__noinline int sample_fault(u32 kind, u64 duration_ns, u64 weight_ns)
{
    struct thread *thread = traced_thread(current_task());

    if (thread) {
        struct faults_state *fault = &thread->of.faults;
        u64 label = draw_cause(fault, kind, duration_ns) | region_label(fault);
        sample_stack(thread->process, PROBE_FAULTS, label, weight_ns);
    }
    return 0;
}

SEC("perf_event")
int fault_begins(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = typed_current_task();
    struct thread *thread = traced_thread(task);

    count_activity(PROBE_FAULTS, thread);
    if (!thread)
        return 0;

    struct faults_state *fault = &thread->of.faults;
    u64 address = ctx->addr;

    /* A thread born during the attach can have two sets of events, and begin one fault twice. */
    if (fault->start_ns && fault->address != address)
        abandon(thread);
    if (!fault->start_ns)
        gather_clues(&fault->clues, task, address);

    fault->address = address;
    fault->in_kernel = (s64)ctx->regs[PERF_REG_IP] < 0;
    fault->majors_before = LOAD(task, maj_flt);
    fault->waited = false;
    fault->start_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline int end_fault(bool from_vmacache)
{
    struct task_struct *task = typed_current_task();
    struct thread *thread = traced_thread(task);
    if (!thread || !thread->of.faults.start_ns)
        return 0;

    struct faults_state *fault = &thread->of.faults;
    u64 now_ns = bpf_ktime_get_ns(), duration_ns = now_ns - fault->start_ns;
    u64 waited_ns = count_waits(thread);
    bool major = (u8)LOAD(task, maj_flt) != fault->majors_before;
    bool compacted = fault->waited && fault->waits_ns[CAUSE_COMPACTION];

    fault->start_ns = 0;
    if (fault->in_kernel)
        fault->in_kernel_cpu_ns += duration_ns - (fault->waited ? fault->off_cpu_ns : 0);
    refresh_mapping(&fault->clues, fault->address, now_ns, from_vmacache);
    enum cause kind = fault_kind(&fault->clues, task, fault->address, duration_ns - waited_ns,
                                 major, fault->waited, compacted);
    barrier_var(kind);
    add_timing(thread->process, PROBE_FAULTS, kind + major * FAULT_MAJOR, thread->tid, duration_ns,
               waited_ns);

    u64 weight_ns = sample_weight(PROBE_FAULTS, duration_ns);
    if (weight_ns)
        sample_fault(kind, duration_ns, weight_ns);
    return 0;
}

/* One of these two serves both the minor and the major event. */
SEC("perf_event")
int fault_ends(struct bpf_perf_event_data *ctx)
{
    return end_fault(false);
}

SEC("perf_event")
int fault_ends_vmacache(struct bpf_perf_event_data *ctx)
{
    return end_fault(true);
}

/* A fault that a signal cuts short, SIGSEGV included, has no end event. Its waits were real. */
SEC("tp_btf/signal_deliver")
int BPF_PROG(on_signal)
{
    struct thread *thread = traced_thread(current_task());

    if (thread && thread->of.faults.start_ns) {
        if (!thread->of.faults.in_kernel)
            count_waits(thread);
        abandon(thread);
    }
    return 0;
}

#define ON_WAIT(tracepoint, begin, end)                                                            \
    SEC("tp_btf/" #tracepoint) int on_##tracepoint(void *ctx)                                      \
    {                                                                                              \
        struct faults_state *fault = open_fault(current_task());                                   \
        if (fault)                                                                                 \
            change_waits(fault, current_task(), begin, end);                                       \
        return 0;                                                                                  \
    }

ON_WAIT(mm_compaction_begin, BIT(CAUSE_COMPACTION), 0)
ON_WAIT(mm_compaction_end, 0, BIT(CAUSE_COMPACTION))
ON_WAIT(mm_vmscan_memcg_reclaim_begin, BIT(CAUSE_CGROUP_RECLAIM), 0)
ON_WAIT(mm_vmscan_memcg_reclaim_end, 0, BIT(CAUSE_CGROUP_RECLAIM))
ON_WAIT(mm_vmscan_direct_reclaim_begin, BIT(CAUSE_RECLAIM), 0)
ON_WAIT(mm_vmscan_direct_reclaim_end, 0, BIT(CAUSE_RECLAIM))

/* Run at the end of each interval: a thread that is stuck in one fault must not look idle. */
SEC("iter/task")
int survey_open_faults(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    struct thread *thread = task ? traced_thread(task) : NULL;
    if (!thread)
        return 0;

    struct faults_state *fault = &thread->of.faults;
    u64 start_ns = fault->start_ns;
    u8 waiting = fault->waited ? fault->waiting : 0;

    if (start_ns && waiting)
        add_count(thread->process, PROBE_FAULTS, FAULT_OPEN + first_cause(waiting), thread->tid, 1,
                  bpf_ktime_get_ns() - start_ns);
    return 0;
}

/* Writes a byte for each fault in flight. A pause lets them finish. */
SEC("iter/task")
int mark_open_faults(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;

    if (task && open_fault(task))
        bpf_seq_write(ctx->meta->seq, &(u8){1}, 1);
    return 0;
}
