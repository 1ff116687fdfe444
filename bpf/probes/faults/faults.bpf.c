// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Times every page fault of the traced threads, and gives each nanosecond one cause.
 *
 * No tracepoint marks the end of a fault, but perf's software events mark both ends, on every
 * architecture and around all lock waits and retries. What fires in between names the waits.
 */
#include "cells.h"
#include "fault_kind.h"
#include "forks.h"
#include "growth.h"
#include "sleepers.h"
#include "stalls.h"
#include "watched.h"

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
    LABEL_LONG = 1 << 16,
    LABEL_STACK_ID = 1 << 17, /* which then stands where a file's number would */
    LABEL_FILE_SHIFT = 32,
};

FOR_PYTHON(enum, cause);
FOR_PYTHON(enum, fault_series);
FOR_PYTHON(enum, label);
FOR_PYTHON(enum, region);

/* While this is set, no fault begins to be timed. Those in flight still end. */
MAP(paused, ARRAY, u32, u32, 1);

/* A woken thread still has to queue for a CPU, and that time is not its sleep's doing. */
static __always_inline void charge_wakeups_to_scheduler(struct faults_state *fault)
{
    s64 queued_ns = run_delay_ns(current_task(), thread_of(fault)) - fault->run_delay_ns -
                    fault->waits_ns[CAUSE_PREEMPTED];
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
__noinline int time_wait(u32 pid, u32 birth, u32 series, u64 duration_ns)
{
    if (duration_ns)
        add_timing((struct process_id){pid, birth}, PROBE_FAULTS, series, 0, duration_ns, 0);
    return 0;
}

/*
 * A wait for a page that is locked, as while it is moved, is marked as one for I/O too. Anonymous
 * memory that comes from disk is a major fault, so in a minor one it was not the disk.
 */
__noinline int clear_the_disk(void)
{
    struct faults_state *fault = open_fault(current_task());

    if (!fault || fault->clues.mapping.file || !fault->clues.mapping.end)
        return 0;
    fault->waits_ns[CAUSE_SLEEP] += fault->waits_ns[CAUSE_IO];
    fault->waits_ns[CAUSE_IO] = 0;
    if (fault->last_sleep == CAUSE_IO)
        fault->last_sleep = CAUSE_SLEEP;
    return 0;
}

/* For a fault that waited: counts its waits, and returns their sum. Global, as few faults do. */
__noinline u64 count_waits(u32 if_long)
{
    struct thread *thread = traced_thread(current_task());
    if (!thread)
        return 0;

    struct faults_state *fault = &thread->of.faults;
    u64 waited_ns = 0;

    if (fault->waiting & OFF_CPU) /* its return to a CPU went unseen */
        change_waits(fault, current_task(), 0, OFF_CPU);
    charge_wakeups_to_scheduler(fault);
#pragma unroll
    for (int cause = 0; cause < WAIT_CAUSES; cause++) {
        time_wait(thread->process.pid, thread->process.birth, if_long + FAULT_WAIT + cause,
                  fault->waits_ns[cause]);
        waited_ns += fault->waits_ns[cause];
    }
    add_amount(thread->process, PROBE_FAULTS, if_long + FAULT_OFF_CPU, fault->off_cpu_ns);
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
        return (u64)remember_path(mapping->file) << LABEL_FILE_SHIFT | REGION_FILE
                                                                           << LABEL_REGION_SHIFT;
    if (BPF_CORE_READ(mm, start_brk) <= fault->address && fault->address < BPF_CORE_READ(mm, brk))
        return REGION_HEAP << LABEL_REGION_SHIFT;
    read_user_frame(user_regs(task), &frame);
    if (mapping->flags & VM_GROWSDOWN || covers(mapping, frame.sp))
        return REGION_STACK << LABEL_REGION_SHIFT;
    return (mapping->end ? REGION_ANONYMOUS : REGION_UNKNOWN) << LABEL_REGION_SHIFT;
}

__noinline int sample_fault(u32 kind, u64 duration_ns, u64 weight_ns)
{
    struct thread *thread = traced_thread(current_task());

    if (thread) {
        struct faults_state *fault = &thread->of.faults;
        u64 cause = draw_cause(fault, kind, duration_ns);
        u64 label = cause | region_label(fault) | (duration_ns >= LONG_NS) * LABEL_LONG;

        sample_stack(thread->process, PROBE_FAULTS, label, kernel_stack_for(fault, cause),
                     weight_ns);
    }
    return 0;
}

SEC("perf_event")
int fault_begins(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = typed_current_task();
    struct thread *thread = traced_current_thread();

    count_activity(PROBE_FAULTS, thread);
    if (!thread)
        return 0;

    struct faults_state *fault = &thread->of.faults;
    u32 *is_paused = bpf_map_lookup_elem(&paused, &(u32){0});
    u64 address = ctx->addr;

    choose_page(task, thread, address);
    if (!is_paused || *is_paused) {
        if (timed(fault)->start_ns) /* or this fault's end would pass for that of an earlier one */
            close_unended_fault();
        return 0;
    }
    /* A thread born during the attach can have two sets of events, and begin one fault twice. */
    if (timed(fault)->start_ns && fault->address != address)
        close_unended_fault();
    end_unseen_sleep(task, fault);
    if (!timed(fault)->start_ns)
        gather_clues(&fault->clues, task, address);

    fault->address = address;
    timed(fault)->in_kernel = (s64)ctx->regs[PERF_REG_IP] < 0;
    if (timed(fault)->in_kernel)
        timed(fault)->call = digest_of_call(user_regs(task));
    fault->stall.since_ns = 0;
    fault->majors_before = LOAD(task, maj_flt);
    fault->waited = false;
    timed(fault)->start_ns = bpf_ktime_get_ns();
    return 0;
}

/* Global, so that it is verified once and not once for each kind of fault. */
__noinline int time_fault(u32 series, u64 duration_ns, u64 waited_ns, u64 tid, u64 process)
{
    add_timing(*(struct process_id *)&process, PROBE_FAULTS, series, tid, duration_ns, waited_ns);
    return 0;
}

static __always_inline void end_timed_fault(struct task_struct *task, struct thread *thread,
                                            bool from_vmacache)
{
    struct faults_state *fault = &thread->of.faults;
    u64 now_ns = bpf_ktime_get_ns(), duration_ns = now_ns - timed(fault)->start_ns;
    u64 unsampled_ns =
        fault->surveyed_ns > timed(fault)->start_ns ? now_ns - fault->surveyed_ns : duration_ns;
    u8 if_long = duration_ns >= LONG_NS ? LONG_EVENT : 0;
    bool major = (u8)LOAD(task, maj_flt) != fault->majors_before;

    refresh_mapping(&fault->clues, fault->address, now_ns, from_vmacache);
    if (fault->waited && !major)
        clear_the_disk();

    u64 waited_ns = fault->waited ? count_waits(if_long) : 0;
    bool compacted = fault->waited && fault->waits_ns[CAUSE_COMPACTION];

    timed(fault)->start_ns = 0;
    if (timed(fault)->in_kernel)
        timed(fault)->in_kernel_cpu_ns += duration_ns - (fault->waited ? fault->off_cpu_ns : 0);
    enum cause kind = fault_kind(&fault->clues, task, fault->address, duration_ns - waited_ns,
                                 major, fault->waited, compacted);
    time_fault(if_long + kind + major * FAULT_MAJOR, duration_ns, waited_ns, thread->tid,
               thread->process.pid | (u64)thread->process.birth << 32);

    u64 weight_ns = if_long ? unsampled_ns : sample_weight(PROBE_FAULTS, duration_ns);
    if (weight_ns)
        sample_fault(kind, duration_ns, weight_ns);
}

static __always_inline int end_fault(bool from_vmacache)
{
    struct task_struct *task = typed_current_task();
    struct thread *thread = traced_current_thread();
    if (!thread)
        return 0;

    if (thread->fault.start_ns)
        end_timed_fault(task, thread, from_vmacache);
    if (thread->of.faults.page.place)
        sample_page(thread, from_vmacache);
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

/*
 * A fault that a signal cuts short has no end event. Its waits were real, and so is the rest of its
 * time if the signal is its own outcome. The thread's stack is still that of the fault.
 */
SEC("tp_btf/signal_deliver")
int BPF_PROG(on_signal, int signal)
{
    const int SIGBUS = 7, SIGSEGV = 11;
    struct thread *thread = traced_thread(current_task());
    if (!thread || !thread->fault.start_ns)
        return 0;

    struct faults_state *fault = &thread->of.faults;
    u64 start_ns = thread->fault.start_ns, age_ns = bpf_ktime_get_ns() - start_ns;
    u8 if_long = age_ns >= LONG_NS ? LONG_EVENT : 0;

    abandon(thread);
    if (thread->fault.in_kernel)
        return 0;

    u64 waited_ns = fault->waited ? count_waits(if_long) : 0;
    u64 duration_ns = signal == SIGSEGV || signal == SIGBUS ? larger(age_ns, waited_ns) : waited_ns;
    u64 surveyed_ns = larger(fault->surveyed_ns, start_ns) - start_ns;
    u64 weight_ns = if_long ? larger(duration_ns, surveyed_ns) - surveyed_ns
                            : sample_weight(PROBE_FAULTS, duration_ns);

    time_wait(thread->process.pid, thread->process.birth, if_long + FAULT_WAIT + CAUSE_UNKNOWN,
              duration_ns - waited_ns);
    if (weight_ns)
        sample_fault(CAUSE_UNKNOWN, duration_ns, weight_ns);
    return 0;
}

/* Returns the microseconds of a long stall that has just ended outside any timed fault, or 0. */
__noinline int on_wait(u32 cause, u32 begins)
{
    struct task_struct *task = current_task();
    struct thread *thread = traced_thread(task);
    if (!thread)
        return 0;

    struct faults_state *fault = &thread->of.faults;
    if (timed(fault)->start_ns)
        change_waits(fault, task, begins * BIT(cause), !begins * BIT(cause));
    else if (begins && !fault->stall.since_ns && is_outside_syscall(task, user_regs(task)))
        begin_stall(task, fault, cause);
    else if (!begins && fault->stall.since_ns && fault->stall.cause == cause)
        return end_stall((u64)task);
    return 0;
}

static __always_inline int begin_wait(void *ctx, enum cause cause)
{
    struct thread *thread = traced_thread(current_task());

    if (thread) {
        on_wait(cause, true);
        note_kernel_stack(ctx, &thread->of.faults, cause);
    }
    return 0;
}

static __always_inline int end_wait_with_stack(enum cause cause)
{
    u64 length_ns = (u32)on_wait(cause, false) * 1000ULL;
    struct thread *thread = length_ns ? traced_thread(current_task()) : NULL;

    if (thread)
        sample_stack(thread->process, PROBE_FAULTS, cause | LABEL_LONG,
                     kernel_stack_for(&thread->of.faults, cause), length_ns);
    return 0;
}

/* Taking stacks makes a program slow to load, so the last one stands in only on a budget. */
#define ON_WAIT(stem, cause)                                                                       \
    SEC("tp_btf/" #stem "_begin") int on_##stem##_begin(void *ctx)                                 \
    {                                                                                              \
        return begin_wait(ctx, cause);                                                             \
    }                                                                                              \
    SEC("tp_btf/" #stem "_end") int on_##stem##_end(void *ctx)                                     \
    {                                                                                              \
        on_wait(cause, false);                                                                     \
        return 0;                                                                                  \
    }                                                                                              \
    SEC("tp_btf/" #stem "_end") int on_##stem##_end_on_a_budget(void *ctx)                         \
    {                                                                                              \
        return end_wait_with_stack(cause);                                                         \
    }

ON_WAIT(mm_compaction, CAUSE_COMPACTION)
ON_WAIT(mm_vmscan_memcg_reclaim, CAUSE_CGROUP_RECLAIM)
ON_WAIT(mm_vmscan_direct_reclaim, CAUSE_RECLAIM)

/*
 * For a probe on a budget. While it is paused, the scheduler still shows a thread sleep in a fault.
 * Its stack can be copied only now, and gets a weight only if the sleep turns out to be long.
 */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_untimed_sleep, bool preempt, struct task_struct *prev)
{
    struct thread *thread = going_to_sleep(preempt, prev) ? traced_thread(prev) : NULL;
    if (!thread || thread->fault.start_ns || !is_outside_syscall(prev, saved_regs(prev)))
        return 0;

    struct faults_state *fault = &thread->of.faults;
    bool throttled = is_throttled_for_memory(prev, task_state(prev));
    u64 label = (throttled ? CAUSE_MEMORY_HIGH : why_asleep(prev)) | LABEL_STACK_ID;

    fault->stack_id = sample_weight(PROBE_FAULTS, LONG_NS) ? bpf_get_prandom_u32() : 0;
    if (fault->stack_id)
        sample_stack(thread->process, PROBE_FAULTS,
                     (u64)fault->stack_id << LABEL_FILE_SHIFT | label, current_kernel_stack(ctx),
                     1);
    return 0;
}

/*
 * Run when attaching and at the end of each interval: a thread that is stuck in one fault must not
 * look idle. It writes out the sleepers, whose stacks user space then copies.
 */
SEC("iter/task")
int survey_open_faults(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    struct thread *thread = task ? traced_thread(task) : NULL;
    if (!thread)
        return 0;

    struct faults_state *fault = &thread->of.faults;
    bool asleep = task_state(task) && !BPF_CORE_READ_BITFIELD(task, on_cpu);

    count_watched(task, thread);
    if (!task_state(task) && BPF_CORE_READ_BITFIELD(task, on_cpu))
        end_unseen_sleep(task, fault);
    if (asleep && !timed(fault)->start_ns && !fault->stall.since_ns)
        look_for_stall(task, fault);
    if (current_epoch() == 0) { /* the trace starts now, and so does what it counts */
        if (fault->stall.since_ns)
            begin_stall(task, fault, fault->stall.cause);
        return 0;
    }

    u64 start_ns = fault->stall.since_ns, cause = fault->stall.cause;
    u64 now_ns = bpf_ktime_get_ns();

    if (!start_ns && fault->waited && fault->waiting) {
        start_ns = timed(fault)->start_ns;
        cause = first_cause(fault->waiting);
    } else if (is_sleep(cause) && !asleep) {
        return 0;
    }
    if (!start_ns || now_ns - start_ns < LONG_NS)
        return 0;
    add_count(thread->process, PROBE_FAULTS, LONG_EVENT + FAULT_OPEN + cause, thread->tid, 1,
              now_ns - start_ns);
    if (asleep && is_sleep(cause)) {
        struct sleeper out = {.record.label = cause | LABEL_LONG};

        out.record.weight_ns =
            now_ns - (fault->surveyed_ns > start_ns ? fault->surveyed_ns : start_ns);
        out.record.kernel_stack = kernel_stack_of(task);
        describe_sleeper(task, thread, PROBE_FAULTS, &out);
        if (!bpf_seq_write(ctx->meta->seq, &out, sizeof(out)))
            fault->surveyed_ns = now_ns;
    }
    return 0;
}

/* The thread still has its perf events here. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_thread_exit, struct task_struct *task)
{
    struct thread *thread = traced_thread(task);

    if (thread)
        count_watched(task, thread);
    return 0;
}

/* Writes a byte for each fault in flight. They may finish before the events are closed. */
SEC("iter/task")
int mark_open_faults(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;

    if (task && open_fault(task))
        bpf_seq_write(ctx->meta->seq, &(u8){1}, 1);
    return 0;
}
