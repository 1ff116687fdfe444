/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What every probe shares: which threads are traced, the current interval, and what was dropped.
 * tasks.bpf.c creates these maps and keeps them current; the loader hands them on by name.
 */
#pragma once

#include "job_state.h"
/* `enum probe` and `struct probe_states`, which build.rs makes from the folders in bpf/probes. */
#include "probes.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/*
 * A PID in mitrace's namespace, and a start time in clock ticks to tell it from a reused one.
 * A traced process that runs another program is born anew, so that each keeps its own time.
 */
struct process_id {
    u32 pid;
    u32 birth;
};

/* With PID 0, the birth says what stands in for a process. */
enum stand_in {
    STAND_IN_SELF = 1,   /* mitrace's own threads, while it times its probes on them */
    STAND_IN_OTHERS = 2, /* the processes that a full map had no room to tell apart */
};

struct control {
    u32 epoch;             /* the number of the interval being measured */
    u32 launcher_pid;      /* while set, a process that this one starts is traced from its exec */
    u64 cgroup_id;         /* if set, every process below this cgroup is traced */
    u32 stack_halvings;    /* how many times the rate of stacks is halved, to spare a busy host */
    u32 frames_per_sample; /* what the budget affords of an interpreter's, or 0 for any number */
};

MAP(control, ARRAY, u32, struct control, 1);

static __always_inline u64 larger(u64 a, u64 b)
{
    return a > b ? a : b;
}

static __always_inline u32 current_epoch(void)
{
    struct control *now = bpf_map_lookup_elem(&control, &(u32){0});

    return now ? now->epoch : 0;
}

static __always_inline u32 stack_rate_halvings(void)
{
    struct control *now = bpf_map_lookup_elem(&control, &(u32){0});

    return now ? now->stack_halvings % 8 : 0;
}

/* What can be dropped when a table or a buffer is full. */
enum drop {
    DROP_EVENTS,
    DROP_STACKS,
    DROP_THREADS,
    DROP_CONNECTIONS,
    DROP_KINDS,
};

MAP(drops, ARRAY, u32, u64, DROP_KINDS);

static __always_inline void count_drop(enum drop kind)
{
    u64 *dropped = bpf_map_lookup_elem(&drops, &(u32){kind});

    if (dropped)
        __sync_fetch_and_add(dropped, 1);
}

/* The kernel's own counters for a thread. They are also the series of tasks.bpf.c. */
enum usage {
    USAGE_WALL_NS,
    USAGE_CPU_NS,
    USAGE_WAITING_NS,
    USAGE_USER_TICKS_NS,
    USAGE_KERNEL_TICKS_NS,
    /* Those above are kept by thread. */
    USAGE_FAULTS,
    USAGE_SWITCHES,
    USAGE_READS_AND_WRITES,
    USAGE_KINDS,
    /* The time that the process existed, not summed over its threads. */
    USAGE_LIFETIME_NS = USAGE_KINDS,
    USAGE_STANDING_OVERHEAD_NS, /* see standing_cost.h */
    USAGE_STACKS_OVERHEAD_NS,
};

/* The page fault that a thread is in. The faults probe keeps it current, for all to read. */
struct timed_fault {
    u64 start_ns; /* 0 between faults */
    /* CPU time in faults that kernel code took. The syscalls probe leaves it out of its cost. */
    u64 in_kernel_cpu_ns;
    u32 call;       /* a digest of the syscall, for a fault inside one */
    bool in_kernel; /* taken inside a syscall, such as read() */
};

/* How the first thread of a process came about, if that was during the trace. See starts.h. */
struct origin {
    struct process_id parent; /* until it runs a program of its own */
    struct process_id starter;
    u64 asked_ns; /* when the starter forked */
    bool has_forked;
};

/*
 * Probes keep their state for a thread here, so that one lookup both filters an event and finds
 * that state, and one hook frees it all. Task storage would do the same, but 5.10 lacks it.
 */
struct thread {
    struct process_id process;
    u64 tid;
    u64 row; /* for cells that are kept by thread: its pool and, if there is room, its TID */
    u64 usage[USAGE_KINDS];
    /* Sleep that the kernel took for a wait for a CPU: see on_wakeup in tasks.bpf.c. */
    u64 false_delay_ns;
    u64 false_queued_ns; /* of that, what lies in the wait that began at `false_since` */
    u64 false_since;
    /* Until when a probe has counted the sleep that followed so many switches. */
    u64 surveyed_ns, surveyed_switches;
    bool exiting;
    struct origin origin;
    struct timed_fault fault;
    struct work work;
    struct probe_states of; /* zeroed at first */
};

enum thread_row {
    POOL_SHIFT = 32,
};

/* Keyed by the task's address, which neither a PID namespace nor an exec changes. */
MAP(threads, HASH, u64, struct thread, 8192);

/* NULL if the task is not traced. */
static __always_inline struct thread *traced_thread(struct task_struct *task)
{
    return bpf_map_lookup_elem(&threads, &task);
}

/* All the time that the task has been runnable without a CPU. Only its rise has a meaning. */
static __always_inline u64 run_delay_ns(struct task_struct *task, const struct thread *thread)
{
    if (!bpf_core_field_exists(task->sched_info.run_delay))
        return 0;
    return BPF_CORE_READ(task, sched_info.run_delay) - thread->false_delay_ns;
}

static __always_inline u64 typed_run_delay_ns(struct task_struct *task, const struct thread *thread)
{
    if (!bpf_core_field_exists(task->sched_info.run_delay))
        return 0;
    return task->sched_info.run_delay - thread->false_delay_ns;
}

/* At sched_switch: how long the arriving task has waited for this CPU. */
static __always_inline u64 waited_for_cpu_ns(struct task_struct *task, const struct thread *thread)
{
    u64 waited_ns = typed_queued_ns(task);

    if (waited_ns && task->sched_info.last_queued == thread->false_since)
        return waited_ns > thread->false_queued_ns ? waited_ns - thread->false_queued_ns : 0;
    return waited_ns;
}

/* A mark for the address of every task that was ever traced. Other tasks can share one. */
#define MARK_BITS 15

struct marks {
    bool at[1 << MARK_BITS];
};

MAP(marks, ARRAY, u32, struct marks, 1);

static __always_inline bool *mark_of(u64 task_address)
{
    struct marks *all = bpf_map_lookup_elem(&marks, &(u32){0});

    return all ? &all->at[mixed(task_address) >> (64 - MARK_BITS)] : NULL;
}

/* For the events of the whole host: most bystanders have no mark, and are spared the lookup. */
static __always_inline struct thread *traced_current_thread(void)
{
    struct task_struct *task = current_task();
    bool *mark = mark_of((u64)task);

    return mark && *mark ? traced_thread(task) : NULL;
}

/* How often a frequent probe has run on this CPU, from which the budget works out its cost. */
struct activity {
    u64 traced;
    u64 others;
    u64 sampling_ns; /* which in a short window is a large part of the cost */
};

MAP(activity, PERCPU_ARRAY, u32, struct activity, PROBE_COUNT);

static __always_inline void count_activity(enum probe probe, const struct thread *thread)
{
    struct activity *runs = bpf_map_lookup_elem(&activity, &(u32){probe});

    if (runs && thread)
        runs->traced++;
    else if (runs)
        runs->others++;
}

/*
 * An event at least this long is rare enough to be counted while its probe is paused, and so is
 * never scaled up. A probe adds LONG_EVENT to its series.
 */
enum long_event {
    LONG_NS = 10000000,
    LONG_EVENT = 128,
};
