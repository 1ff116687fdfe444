/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What every probe shares: which threads are traced, the current interval, and what was lost.
 * tasks.bpf.c creates these maps and keeps them current; the loader hands them on by name.
 */
#pragma once

#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum probe {
    PROBE_TASKS,
    PROBE_FAULTS,
    PROBE_THP,
    PROBE_SYSCALLS,
    PROBE_TCP,
};

/* A PID in mitrace's namespace, and a start time in clock ticks to tell it from a reused one. */
struct process_id {
    u32 pid;
    u32 birth;
};

struct control {
    u32 epoch;        /* the number of the interval being measured */
    u32 launcher_pid; /* while set, a process that this one starts is traced from its exec */
    u64 cgroup_id;    /* if set, every process below this cgroup is traced */
};

MAP(control, ARRAY, u32, struct control, 1);

static __always_inline u32 current_epoch(void)
{
    struct control *now = bpf_map_lookup_elem(&control, &(u32){0});

    return now ? now->epoch : 0;
}

enum loss {
    LOST_EVENTS,
    LOST_STACKS,
    LOST_THREADS,
    LOST_CONNECTIONS,
    LOSS_KINDS,
};

MAP(losses, ARRAY, u32, u64, LOSS_KINDS);

static __always_inline void count_loss(enum loss kind)
{
    u64 *lost = bpf_map_lookup_elem(&losses, &(u32){kind});

    if (lost)
        __sync_fetch_and_add(lost, 1);
}

/* The kernel's own counters for a thread. They are also the series of tasks.bpf.c. */
enum usage {
    USAGE_WALL_NS,
    USAGE_CPU_NS,
    USAGE_WAITING_NS,
    USAGE_FAULTS,
    USAGE_SWITCHES,
    USAGE_KINDS,
};

/*
 * Probes keep their state for a thread here, so that one lookup both filters an event and finds
 * that state, and one exit hook frees it all. Task storage would do the same, but 5.10 lacks it.
 */
struct thread {
    struct process_id process;
    u64 tid;
    u64 usage[USAGE_KINDS];
    /* CPU time in faults that kernel code took. The syscalls probe leaves it out of its cost. */
    u64 kernel_fault_cpu_ns;
    u64 faults[20];
    u64 thp[16];
    u64 syscalls[8];
};

/* A probe's own part of a thread, as its own type. It starts zeroed. */
#define STATE(thread, probe, type)                                                                 \
    ({                                                                                             \
        _Static_assert(sizeof(type) <= sizeof((thread)->probe), "enlarge struct thread");          \
        (type *)(thread)->probe;                                                                   \
    })

/* Keyed by the task's address, which neither a PID namespace nor an exec changes. */
MAP(threads, HASH, u64, struct thread, 8192);

/* NULL if the task is not traced. */
static __always_inline struct thread *traced_thread(struct task_struct *task)
{
    return bpf_map_lookup_elem(&threads, &task);
}

/* How often a frequent probe has run on this CPU, from which the budget works out its cost. */
struct activity {
    u64 traced;
    u64 others;
    u64 sampling_ns; /* which in a short window is a large part of the cost */
};

MAP(activity, PERCPU_ARRAY, u32, struct activity, PROBE_TCP + 1);

static __always_inline void count_activity(enum probe probe, const struct thread *thread)
{
    struct activity *runs = bpf_map_lookup_elem(&activity, &(u32){probe});

    if (runs && thread)
        runs->traced++;
    else if (runs)
        runs->others++;
}

/* The faults probe keeps the start of the fault under way in its first word, and else 0. */
static __always_inline bool has_open_fault(struct thread *thread)
{
    return thread->faults[0] != 0;
}

/* Traced threads that are exiting. They leave `threads` before they close their files. */
MAP(leavers, LRU_HASH, u64, struct process_id, 4096);
