/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the waits probe keeps for each thread. probes/waits/kinds.py says what each kind means. */
#pragma once

#include "kernel.h"

enum wait {
    WAIT_UNCLASSIFIED,
    WAIT_NEEDS_PEEK, /* at the memory that the object gives the address of */
    WAIT_IDLE,
    WAIT_EVENT_LOOP,
    /* From here on, waits have stacks. */
    WAIT_CONDITION,
    /* From here on, they are timed by object. */
    WAIT_TIMER,
    WAIT_CHILD,
    WAIT_THREAD,
    /* From here on, they are listed while they last. */
    WAIT_UNKNOWN,
    WAIT_IN_KERNEL,
    WAIT_MUTEX,
    WAIT_FUTEX,
    WAIT_MID_REQUEST,
    WAIT_FILE_LOCK,
    WAIT_SEMAPHORE,
    WAIT_ADDRESS_SPACE,
    WAIT_FILE_READ,
    WAIT_FILE_WRITE,
    WAIT_SYNC,
    WAIT_OTHER_IO,
    WAIT_MOUNT,
    WAIT_PIPE_READ,
    WAIT_PIPE_WRITE,
    WAIT_ANSWER,
    WAIT_CONNECT,
    WAIT_SEND,
    WAIT_CLOSED_WINDOW,
    WAIT_UNASKED,
    WAIT_CLIENT,
    WAIT_FAULT,
    WAIT_FAULT_IO,
    WAIT_MEMORY_HIGH,
    WAIT_STOPPED,
    WAIT_KINDS,
};

struct own_sleep {
    u64 began_ns, ended_ns;
    u64 object;
    u32 stack_id;
    u8 kind;
};

/* For how long some requests to a disk were under way, and for how much of that it had them. */
struct io_time {
    u64 under_way_ns, in_service_ns;
};

struct waits_state {
    /* The latest sleep. */
    u64 since_ns; /* 0 once it has ended */
    u64 counted_ns;
    u64 run_delay_ns;
    u64 switches; /* the task's own count, which shows if one went unseen */
    u64 object;
    u64 futex; /* the address, if it is on one */
    u64 last_futex;
    u32 task_state;
    u32 stack_id; /* the number of its stack, or 0 */
    u32 odds;     /* how many waits that stack stands for, in sixteenths */
    u16 site;
    u8 kind;
    bool self_timed;
    bool has_hidden_path; /* see remote_mount_on_stack */
    bool was_handed_over;
    bool has_missed_a_stack; /* ever; see sites.h */

    /* See handovers.h. */
    struct own_sleep own_sleep;
    u64 resumed_ns;
    u8 stacks_as_holder; /* how many more of its sleeps are to have one in any case */

    /* The latest sleep that took a peek. Once a thread has left its CPU, there can be none. */
    u8 peeked_kind;
    u64 peeked_object;
    u64 peeked_at;

    /* See disks.h. */
    u32 disk;
    struct io_time seen_io[3];

    /* Its sockets, which may have been freed since. */
    bool dedicated; /* it has slept on `serving` alone, as a thread for one connection does */
    u32 serving_seq;
    struct sock *serving; /* the accepted connection that it last read */
    struct sock *slept_on;
    struct sock *asked;      /* the Unix socket that it last sent on */
    struct sock *mid_answer; /* the one from which it last read a later part of an answer */
    u64 answered_ns;
    u64 listened_ns; /* when it last went to sleep on a socket or in an event loop */
};
