// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Counts and times the syscalls of the traced threads.
 *
 * On a budget these programs are attached only in windows, and miss all that happens between
 * them. So every piece of a thread's state has a time, and holds only if that is in this window.
 * Time off the CPU is counted as it passes and not when the call ends, which may be never.
 */
#include "cells.h"
#include "stacks.h"
#include "syscall_abi.h"

/* A row is a call's id, with the errno of a failure above it. */
#define ERRNO_SHIFT 48
#define MAX_ERRNO 4095
/* For the calls that return a number of bytes, a result below this is a small transfer. */
#define SMALL_RESULT 512

enum series {
    /* Timings. */
    SERIES_CALLS,
    SERIES_SMALL_CALLS,
    /* Counters. */
    SERIES_UNTIMED,
    SERIES_ASLEEP,
    SERIES_PREEMPTED,
    SERIES_FAULTING,
    SERIES_SECCOMP, /* the row is the mode */
    SERIES_TLB_FLUSHES,
};

const volatile u64 entry_exit_ns;

struct window {
    u64 start_ns, end_ns;
    u64 after_pause;
    u64 tracer_ns; /* how much of a call's measured length is these programs' own */
};

MAP(window, ARRAY, u32, struct window, 1);

/* What mitrace learns by tracing itself. */
struct self_test {
    u64 calls;
    u64 shortest_ns;
};

MAP(self_test, ARRAY, u32, struct self_test, 1);

enum place {
    ON_CPU,
    ASLEEP,
    PREEMPTED,
};

struct call {
    u64 id;
    u64 entered_ns; /* 0 between calls */
    u64 returned_ns;
    u64 off_cpu_ns;
    u64 moved_ns;   /* when the thread last came onto a CPU or left one */
    u64 counted_ns; /* its time off the CPU is counted up to here */
    enum place place;
};

static __always_inline struct call *call_of(struct thread *thread)
{
    return STATE(thread, syscalls, struct call);
}

/* User space writes the start before the end, so this order never pairs a new end with an old
 * start. */
static __always_inline bool read_window(struct window *copy)
{
    volatile struct window *now = bpf_map_lookup_elem(&window, &(u32){0});

    if (!now)
        return false;
    copy->end_ns = now->end_ns;
    copy->start_ns = now->start_ns;
    copy->after_pause = now->after_pause;
    copy->tracer_ns = now->tracer_ns;
    return true;
}

static __always_inline u64 larger(u64 a, u64 b)
{
    return a > b ? a : b;
}

static __always_inline u64 less(u64 amount, u64 part)
{
    return amount > part ? amount - part : 0;
}

static __always_inline u64 row_of(u64 id, long result)
{
    return (u64)result >= (u64)-MAX_ERRNO ? id | (u64)-result << ERRNO_SHIFT : id;
}

static __always_inline void note_seccomp(struct task_struct *task, struct thread *thread)
{
    add_count(thread->process, PROBE_SYSCALLS, SERIES_SECCOMP, seccomp_mode(task), 1, 0);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_enter, struct pt_regs *regs, long number)
{
    struct task_struct *task = current_task();
    struct thread *thread = traced_thread(task);

    count_activity(PROBE_SYSCALLS, thread);
    if (!thread)
        return 0;

    struct call *call = call_of(thread);

    call->id = current_call(task, number);
    call->off_cpu_ns = thread->kernel_fault_cpu_ns = 0;
    call->entered_ns = bpf_ktime_get_ns();
    return 0;
}

/*
 * A return without an entry is a call all the same if it began in a pause, or if seccomp refused
 * it. It is none if it began before the trace, or is a new task's first return from fork or exec.
 */
static __always_inline void count_untimed(struct thread *thread, const struct window *now,
                                          struct pt_regs *regs, long result)
{
    struct task_struct *task = current_task();
    bool refused = call_of(thread)->returned_ns >= now->start_ns;
    u64 id = call_in(task, regs);

    if (id != NO_CALL && (refused || (now->after_pause && born_ns(task) < now->start_ns)))
        add_count(thread->process, PROBE_SYSCALLS, SERIES_UNTIMED, row_of(id, result), 1, 0);
}

static __always_inline void note_own_call(u64 duration_ns)
{
    struct self_test *test = bpf_map_lookup_elem(&self_test, &(u32){0});

    if (test && (!test->calls++ || duration_ns < test->shortest_ns))
        test->shortest_ns = duration_ns;
}

/* Global, so that it is verified once and not once for each path that reaches it. */
__noinline int sample_call(u64 id, u64 weight_ns)
{
    struct task_struct *task = current_task();
    struct thread *thread = traced_thread(task);

    if (thread) {
        sample_stack(thread->process, PROBE_SYSCALLS, id, weight_ns);
        note_seccomp(task, thread);
    }
    return 0;
}

static __always_inline void count_timed(struct thread *thread, u64 duration_ns, long result)
{
    struct call *call = call_of(thread);
    u64 cpu_ns = less(duration_ns, call->off_cpu_ns);
    u64 work_ns = less(cpu_ns, thread->kernel_fault_cpu_ns);
    u8 series = (u64)result - 1 < SMALL_RESULT - 1 ? SERIES_SMALL_CALLS : SERIES_CALLS;

    add_timing(thread->process, PROBE_SYSCALLS, series, row_of(call->id, result), duration_ns,
               duration_ns - cpu_ns);
    if (work_ns != cpu_ns)
        add_count(thread->process, PROBE_SYSCALLS, SERIES_FAULTING, call->id, 1, cpu_ns - work_ns);

    u64 weight_ns = sample_weight(work_ns + entry_exit_ns);
    if (weight_ns)
        sample_call(call->id, weight_ns);
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_exit, struct pt_regs *regs, long result)
{
    struct thread *thread = traced_thread(current_task());
    if (!thread)
        return 0;

    u64 now_ns = bpf_ktime_get_ns();
    struct call *call = call_of(thread);
    struct window now;

    if (!read_window(&now) || now_ns > now.end_ns)
        return 0;
    if (call->entered_ns >= now.start_ns) {
        u64 duration_ns = now_ns - call->entered_ns;

        if (!thread->process.pid)
            note_own_call(duration_ns);
        count_timed(thread, larger(1, less(duration_ns, now.tracer_ns)), result);
    } else {
        count_untimed(thread, &now, regs, result);
    }
    call->entered_ns = 0;
    call->returned_ns = now_ns;
    return 0;
}

/* Counts the time that a thread has been off the CPU until `now_ns`, if it is in a syscall. */
static __always_inline void count_absence(struct task_struct *task, struct thread *thread,
                                          u64 now_ns)
{
    struct call *call = call_of(thread);
    struct window now;
    if (!read_window(&now))
        return;

    /* A thread that has not moved in this window has been asleep since before it. */
    enum place place = call->moved_ns >= now.start_ns ? call->place : ASLEEP;
    u64 since_ns = larger(now.start_ns, call->counted_ns ?: thread->usage[USAGE_WALL_NS]);
    u64 absent_ns = less(now_ns < now.end_ns ? now_ns : now.end_ns, since_ns);
    u64 id = call->id;

    call->counted_ns = now_ns;
    if (place == ON_CPU || !absent_ns)
        return;
    if (call->entered_ns < now.start_ns)
        id = call->returned_ns < now.start_ns ? call_in(task, saved_regs(task)) : NO_CALL;
    if (id != NO_CALL)
        add_count(thread->process, PROBE_SYSCALLS,
                  place == ASLEEP ? SERIES_ASLEEP : SERIES_PREEMPTED, id, 1, absent_ns);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    struct thread *leaving = traced_thread(prev);
    if (leaving) {
        struct call *call = call_of(leaving);

        call->moved_ns = call->counted_ns = bpf_ktime_get_ns();
        call->place = going_to_sleep(preempt, prev) ? ASLEEP : PREEMPTED;
    }

    struct thread *arriving = traced_thread(next);
    if (arriving) {
        struct call *call = call_of(arriving);
        u64 now_ns = bpf_ktime_get_ns();

        /* A task that has never run has the registers of its parent's fork. */
        if (next->nvcsw + next->nivcsw)
            count_absence(next, arriving, now_ns);
        call->off_cpu_ns += now_ns - call->moved_ns;
        call->place = ON_CPU;
        call->moved_ns = now_ns;
    }
    return 0;
}

/* Flushes that a thread asked for or was interrupted by. Those of a switch go with the switch. */
SEC("tp_btf/tlb_flush")
int BPF_PROG(on_tlb_flush, int reason)
{
    const int TLB_REMOTE_SHOOTDOWN = 1, TLB_LOCAL_MM_SHOOTDOWN = 3;

    if (reason < TLB_REMOTE_SHOOTDOWN || reason > TLB_LOCAL_MM_SHOOTDOWN)
        return 0;

    struct thread *thread = traced_thread(current_task());
    if (thread)
        add_amount(thread->process, PROBE_SYSCALLS, SERIES_TLB_FLUSHES, 0);
    return 0;
}

/* Run at the end of each interval and window, for the threads that sleep through it. */
SEC("iter/task")
int survey_sleepers(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task)
        return 0;

    struct thread *thread = traced_thread(task);
    if (!thread)
        return 0;

    if (task_state(task))
        count_absence(task, thread, bpf_ktime_get_ns());
    if (thread->tid == thread->process.pid)
        note_seccomp(task, thread);
    return 0;
}
