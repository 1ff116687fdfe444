/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The frequent programs that no pause detaches time themselves now and then. */
#pragma once

#include "cells.h"

/* A prime, so that programs and threads that take turns are all timed. */
#define RUNS_PER_TIMING 127
/* A longer run was interrupted. One after an idle spell finds no cache warm, and takes
 * microseconds. */
#define LONGEST_RUN_NS 10000
/* Runs that follow each other this closely on a CPU find the processor's caches warm. */
#define WARM_GAP_NS 20000
#define MOST_WARM_CALL_NS 300

struct run_timer {
    u64 runs_left;
    u64 start_ns;    /* 0 unless this run is timed */
    u64 previous_ns; /* the start of the last one that was */
};

MAP(run_timers, PERCPU_ARRAY, u32, struct run_timer, 1);

/* Global, as is the next, so that its branches do not multiply those of its caller. */
__noinline int begin_timing_run(void)
{
    struct run_timer *timer = bpf_map_lookup_elem(&run_timers, &(u32){0});
    if (!timer)
        return 0;

    timer->previous_ns = timer->start_ns ?: timer->previous_ns;
    timer->start_ns = 0;
    if (!timer->runs_left--) {
        timer->runs_left = RUNS_PER_TIMING - 1;
        timer->start_ns = bpf_ktime_get_ns();
    }
    return 0;
}

/*
 * A program cannot time the kernel's call of it, nor the small programs that run beside it. On cold
 * caches, those take about one and a half times as long as it does.
 */
static __always_inline u64 untimed_ns(const struct run_timer *timer, u64 run_ns)
{
    bool is_warm = timer->start_ns - timer->previous_ns < WARM_GAP_NS * RUNS_PER_TIMING;
    u64 cold_ns = run_ns * 3 / 2;

    return is_warm && cold_ns > MOST_WARM_CALL_NS ? MOST_WARM_CALL_NS : cold_ns;
}

__noinline int end_timing_run(u32 pid, u32 birth)
{
    struct run_timer *timer = bpf_map_lookup_elem(&run_timers, &(u32){0});
    if (!timer || !timer->start_ns)
        return 0;

    u64 run_ns = bpf_ktime_get_ns() - timer->start_ns;

    if (run_ns < LONGEST_RUN_NS)
        add_amount((struct process_id){pid, birth}, PROBE_TASKS, USAGE_STANDING_OVERHEAD_NS,
                   (run_ns + untimed_ns(timer, run_ns)) * RUNS_PER_TIMING);
    return 0;
}

static __always_inline void charge_run(const struct thread *thread)
{
    if (thread)
        end_timing_run(thread->process.pid, thread->process.birth);
}

/* Every stack is timed, and so is no part of the run that took it. */
__noinline int charge_stack(u32 pid, u32 birth, u64 took_ns)
{
    struct run_timer *timer = bpf_map_lookup_elem(&run_timers, &(u32){0});

    if (timer && timer->start_ns)
        timer->start_ns += took_ns;
    add_amount((struct process_id){pid, birth}, PROBE_TASKS, USAGE_STACKS_OVERHEAD_NS, took_ns);
    return 0;
}
