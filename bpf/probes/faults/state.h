/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the faults probe keeps for each thread. */
#pragma once

#include "kernel.h"

/* A nanosecond's cause is the first of these that applies. */
enum cause {
    CAUSE_PREEMPTED,
    CAUSE_COMPACTION,
    CAUSE_CGROUP_RECLAIM,
    CAUSE_RECLAIM,
    CAUSE_LOCK,
    CAUSE_IO,
    CAUSE_SLEEP,
    WAIT_CAUSES,
    CAUSE_HUGE_PAGE = WAIT_CAUSES,
    CAUSE_NUMA,
    CAUSE_COW,
    CAUSE_FILE,
    CAUSE_ANON,
    CAUSE_UNKNOWN,
};

struct mapping {
    u64 start, end;
    struct file *file;
    u32 flags;
    u32 written; /* some page of it has been made private */
};

/* What we noted as the fault began, and what the thread's earlier faults taught us. */
struct clues {
    struct mapping mapping;
    u64 mapping_expires_ns;
    u32 anon_pages;
    u16 numa_faults;
    u8 before;
    u8 ask_in;
};

struct faults_state {
    u64 start_ns; /* 0 between faults */
    u64 address;
    /* CPU time in faults that kernel code took. The syscalls probe leaves it out of its cost. */
    u64 in_kernel_cpu_ns;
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
