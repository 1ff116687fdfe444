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

/* Timings: the series is the fault's kind, plus SERIES_MAJOR, and the row is the thread. */
#define SERIES_MAJOR 16
#define SERIES_WAIT 32 /* plus a cause: what one fault spent on that wait */
/* Counters. */
#define SERIES_OPEN 0 /* plus a cause: faults in flight as the interval ends, by thread */
#define SERIES_OFF_CPU 16
#define SERIES_UNFINISHED 17

#define BIT(cause) (1 << (cause))
#define ASLEEP (BIT(CAUSE_LOCK) | BIT(CAUSE_IO) | BIT(CAUSE_SLEEP))
#define OFF_CPU (ASLEEP | BIT(CAUSE_PREEMPTED))

enum region {
    REGION_UNKNOWN,
    REGION_ANONYMOUS,
    REGION_HEAP,
    REGION_STACK,
    REGION_FILE,
};

struct fault {
    u64 start_ns; /* 0 between faults; first, for has_open_fault() */
    u64 address;
    struct clues clues;
    u8 majors_before;
    bool in_kernel; /* taken inside a syscall, such as read() */
    bool waited;    /* the fields below are valid only if this is set */
    u8 waiting;     /* a bit for each wait that is under way */
    u8 last_sleep;
    u64 changed_ns;
    u64 run_delay_ns;
    u64 off_cpu_ns;
    u64 waits_ns[WAIT_CAUSES];
};

static __always_inline struct fault *fault_of(struct thread *thread)
{
    return STATE(thread, faults, struct fault);
}

static __always_inline struct fault *open_fault(struct task_struct *task)
{
    struct thread *thread = traced_thread(task);

    return thread && fault_of(thread)->start_ns ? fault_of(thread) : NULL;
}

static __always_inline u64 first_cause(u64 bits)
{
    return floor_log2(bits & -bits);
}

/* Charges the time since the last change to the first wait under way, then changes the waits. */
static __noinline void change_waits(struct fault *fault, struct task_struct *task, u8 begin, u8 end)
{
    u64 now_ns = bpf_ktime_get_ns();

    if (!fault->waited) {
        fault->waited = true;
        fault->waiting = fault->last_sleep = fault->off_cpu_ns = 0;
        fault->run_delay_ns = run_delay_ns(task);
        __builtin_memset(fault->waits_ns, 0, sizeof(fault->waits_ns));
    }
    u64 cause = first_cause(fault->waiting);
    if (fault->waiting && cause < WAIT_CAUSES) {
        fault->waits_ns[cause] += now_ns - fault->changed_ns;
        if (fault->waiting & OFF_CPU)
            fault->off_cpu_ns += now_ns - fault->changed_ns;
        if (fault->waiting & ASLEEP)
            fault->last_sleep = cause;
    }
    fault->waiting = (fault->waiting & ~end) | begin;
    fault->changed_ns = now_ns;
}

/* A woken thread still has to queue for a CPU, and that time is not its sleep's doing. */
static __always_inline void charge_wakeups_to_scheduler(struct fault *fault)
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
        add_timing((struct process_id){pid, birth}, PROBE_FAULTS, SERIES_WAIT + cause, 0,
                   duration_ns, 0);
    return 0;
}

/* Counts the fault's waits, and returns their sum. */
static __always_inline u64 count_waits(struct thread *thread)
{
    struct fault *fault = fault_of(thread);
    u64 waited_ns = 0;

    if (!fault->waited)
        return 0;
    charge_wakeups_to_scheduler(fault);
#pragma unroll
    for (int cause = 0; cause < WAIT_CAUSES; cause++) {
        time_wait(thread->process.pid, thread->process.birth, cause, fault->waits_ns[cause]);
        waited_ns += fault->waits_ns[cause];
    }
    add_amount(thread->process, PROBE_FAULTS, SERIES_OFF_CPU, fault->off_cpu_ns);
    return waited_ns;
}

/* One stack stands for the whole fault, so it takes a cause drawn in proportion to time. */
static __always_inline enum cause draw_cause(struct fault *fault, enum cause kind, u64 duration_ns)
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

/* The region in bits 8 to 15 and, for a file, its number in the upper half. */
static __always_inline u64 region_label(struct fault *fault)
{
    struct mapping *mapping = &fault->clues.mapping;
    struct task_struct *task = current_task();
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    struct user_frame frame;

    if (mapping->file)
        return (u64)remember_path((u64)mapping->file) << 32 | REGION_FILE << 8;
    if (BPF_CORE_READ(mm, start_brk) <= fault->address && fault->address < BPF_CORE_READ(mm, brk))
        return REGION_HEAP << 8;
    read_user_frame(task, &frame);
    if (mapping->flags & VM_GROWSDOWN || covers(mapping, frame.sp))
        return REGION_STACK << 8;
    return (mapping->end ? REGION_ANONYMOUS : REGION_UNKNOWN) << 8;
}

__noinline int sample_fault(u32 kind, u64 duration_ns, u64 weight_ns)
{
    struct thread *thread = traced_thread(current_task());

    if (thread) {
        struct fault *fault = fault_of(thread);
        u64 label = draw_cause(fault, kind, duration_ns) | region_label(fault);
        sample_stack(thread->process, PROBE_FAULTS, label, weight_ns);
    }
    return 0;
}

static __always_inline void abandon(struct thread *thread)
{
    fault_of(thread)->start_ns = 0;
    add_amount(thread->process, PROBE_FAULTS, SERIES_UNFINISHED, 0);
}

SEC("perf_event")
int fault_begins(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = typed_current_task();
    struct thread *thread = traced_thread(task);

    count_activity(PROBE_FAULTS, thread);
    if (!thread)
        return 0;

    struct fault *fault = fault_of(thread);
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
    if (!thread || !fault_of(thread)->start_ns)
        return 0;

    struct fault *fault = fault_of(thread);
    u64 now_ns = bpf_ktime_get_ns(), duration_ns = now_ns - fault->start_ns;
    u64 waited_ns = count_waits(thread);
    bool major = (u8)LOAD(task, maj_flt) != fault->majors_before;
    bool compacted = fault->waited && fault->waits_ns[CAUSE_COMPACTION];

    fault->start_ns = 0;
    if (fault->in_kernel)
        thread->kernel_fault_cpu_ns += duration_ns - (fault->waited ? fault->off_cpu_ns : 0);
    refresh_mapping(&fault->clues, fault->address, now_ns, from_vmacache);
    enum cause kind = fault_kind(&fault->clues, task, fault->address, duration_ns - waited_ns,
                                 major, fault->waited, compacted);
    barrier_var(kind);
    add_timing(thread->process, PROBE_FAULTS, kind + major * SERIES_MAJOR, thread->tid, duration_ns,
               waited_ns);

    u64 weight_ns = sample_weight(duration_ns);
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

    if (thread && fault_of(thread)->start_ns) {
        if (!fault_of(thread)->in_kernel)
            count_waits(thread);
        abandon(thread);
    }
    return 0;
}

static __always_inline enum cause why_off_cpu(bool preempt, struct task_struct *task)
{
    if (!going_to_sleep(preempt, task))
        return CAUSE_PREEMPTED;
    if (waits_for_mmap_lock(task))
        return CAUSE_LOCK;
    return BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait) ? CAUSE_IO : CAUSE_SLEEP;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    struct thread *thread = traced_thread(prev);

    if (thread && fault_of(thread)->start_ns) {
        /* A fault in a syscall never sleeps interruptibly: this one ended unseen, in EFAULT. */
        if (fault_of(thread)->in_kernel && !preempt && task_state(prev) & TASK_INTERRUPTIBLE)
            abandon(thread);
        else
            change_waits(fault_of(thread), prev, BIT(why_off_cpu(preempt, prev)), 0);
    }

    struct fault *resumed = open_fault(next);
    if (resumed)
        change_waits(resumed, next, 0, OFF_CPU);
    return 0;
}

#define ON_WAIT(tracepoint, begin, end)                                                            \
    SEC("tp_btf/" #tracepoint) int on_##tracepoint(void *ctx)                                      \
    {                                                                                              \
        struct fault *fault = open_fault(current_task());                                          \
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

    struct fault *fault = fault_of(thread);
    u64 start_ns = fault->start_ns;
    u8 waiting = fault->waited ? fault->waiting : 0;

    if (start_ns && waiting)
        add_count(thread->process, PROBE_FAULTS, SERIES_OPEN + first_cause(waiting), thread->tid, 1,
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
