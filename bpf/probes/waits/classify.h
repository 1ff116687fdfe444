/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What is this thread asleep for? Its state, its syscall and that call's arguments tell. */
#pragma once

#include "cells.h"
#include "descriptors.h"
#include "in_fault.h"
#include "joins.h"
#include "sleeps.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct restart_block {
    union {
        struct {
            u32 *uaddr;
            u32 flags;
        } futex;
    };
};

struct task_struct___restarting {
    struct restart_block restart_block;
};

#pragma clang attribute pop

/* Syscalls that sleep alike. The loader fills `families` by their names. */
enum family {
    FAMILY_OTHER,
    FAMILY_IDLE,
    FAMILY_EVENT_LOOP,
    FAMILY_EPOLL,
    FAMILY_POLL,
    FAMILY_SELECT,
    FAMILY_READ,
    FAMILY_WRITE,
    FAMILY_SPLICE,
    FAMILY_CONNECT,
    FAMILY_SYNC,
    FAMILY_SYNC_ALL,
    FAMILY_FLOCK,
    FAMILY_FCNTL,
    FAMILY_FUTEX,
    FAMILY_SEMAPHORE,
    FAMILY_TIMER,
    FAMILY_CHILD,
    FAMILY_FORK,
    FAMILY_FILE_SYSTEM,
    FAMILY_RESTART,
};

enum family_limits {
    CALLS_IN_AN_ABI = 512,
    PEEK_BYTES = 32,
    IO_WORKER = 1 << 30, /* in place of a call, for the threads of io_uring */
    EXITING,             /* and for a thread that is on its way out */
};

struct families {
    u8 of[2 * CALLS_IN_AN_ABI]; /* the native calls, then the 32-bit ones */
};

MAP(families, ARRAY, u32, struct families, 1);

static __always_inline enum family family_of(u64 call)
{
    struct families *table = bpf_map_lookup_elem(&families, &(u32){0});
    u64 at = (call & CALL_COMPAT ? CALLS_IN_AN_ABI : 0) + (u32)call;

    barrier_var(at);
    if (!table || (u32)call >= CALLS_IN_AN_ABI || at >= sizeof(table->of))
        return FAMILY_OTHER;
    return table->of[at];
}

/* A little of a sleeper's memory. */
union peek {
    struct {
        u32 word, recursions, owner, users;
    } mutex; /* glibc's */
    struct {
        s32 fd;
        u16 events;
    } polled;
    u64 descriptors[PEEK_BYTES / 8];
};

/* What user space has read for threads that were asleep already, by TID and count of switches. */
MAP(peeks, LRU_HASH, u64, union peek, 8192);

#define POLLOUT 4
/* A client polls its one connection, and perhaps a way to be woken. More make an event loop. */
#define MOST_POLLED_BY_A_CLIENT 3

static __always_inline u64 peek_key(const struct thread *thread)
{
    return thread->tid << 32 | (u32)thread->of.waits.switches;
}

static __always_inline bool peek_at(struct thread *thread, bool current, u64 address, u32 bytes,
                                    union peek *peek)
{
    if (current) {
        bpf_probe_read_user(peek, bytes, (void *)address);
        thread->of.waits.peeked_at = address;
        thread->of.waits.peeked_kind = WAIT_NEEDS_PEEK;
        return true;
    }

    union peek *read = bpf_map_lookup_elem(&peeks, &(u64){peek_key(thread)});
    if (read)
        *peek = *read;
    else
        thread->of.waits.object = address;
    return read;
}

/* The descriptor, if the set holds exactly one; else -1. Global, so that it is verified once. */
__noinline int only_member(u64 first, u64 second, u64 third, u64 fourth, u32 limit)
{
    u64 words[] = {first, second, third, fourth};
    int found = -1;

    if (limit > sizeof(words) * 8)
        return -1;
#pragma unroll
    for (u32 at = 0; at < 4 && at * 64 < limit; at++) {
        if (words[at] && (found >= 0 || words[at] & (words[at] - 1)))
            return -1;
        if (words[at])
            found = at * 64 + floor_log2(words[at]);
    }
    return found;
}

/* What it waits for has no name that we can see, so the object is the port that it serves. */
static __always_inline enum wait mid_request(struct waits_state *state)
{
    struct sock *sk = state->serving;

    return on_object(state, WAIT_MID_REQUEST,
                     tagged(TAG_REQUEST, BPF_CORE_READ(sk, __sk_common.skc_num)));
}

static __always_inline enum wait on_condition(struct waits_state *state, bool is_of_libc)
{
    return is_of_libc && state->dedicated && owes_answer(state) ? mid_request(state)
                                                                : WAIT_CONDITION;
}

/*
 * A futex says nothing of its purpose, so this goes by how the C libraries use it. A locked mutex
 * with waiters holds 2, or in musl has its top bit set. Condition variables and semaphores, on
 * which pools wait for work, hold other values. musl's holds 2 as well, but lies on the waiter's
 * stack.
 */
static __always_inline enum wait on_futex(struct thread *thread, bool current, u64 sp,
                                          const u64 arguments[4])
{
    const u32 WAIT = 0, LOCK_PI = 6, WAIT_BITSET = 9, LOCK_PI2 = 13, TID_MASK = 0x3fffffff;
    const u32 CONTENDED = 2, MUSL_CONTENDED = 0x80000010, FRAME_BYTES = 1024, PRIVATE = 128;
    const u32 REAL_TIME = 256, WAITERS = 1U << 31, MAX_TID = 1 << 22;
    struct waits_state *state = &thread->of.waits;
    u64 address = arguments[0];
    u32 operation = arguments[1] & 0x7f, expected = arguments[2];
    u64 number = tagged(TAG_FUTEX, (u64)thread->process.pid << ADDRESS_BITS | address);
    bool passes_priority = operation == LOCK_PI || operation == LOCK_PI2;
    bool is_shared = !(arguments[1] & PRIVATE);
    union peek peek = {};

    state->futex = address;
    if (is_shared ? is_cleared_at_exit(thread, address)
                  : expected == CONTENDED && is_in_control_block(thread, address))
        return WAIT_THREAD;
    if (operation == WAIT && expected == MUSL_CONTENDED)
        return on_object(state, WAIT_MUTEX, number);
    /* A robust mutex holds its owner, and a bit that says that others wait. */
    if (is_shared && expected > WAITERS && expected < WAITERS + MAX_TID) {
        note_holder(number, expected & TID_MASK);
        return on_object(state, WAIT_MUTEX, number);
    }
    if (passes_priority || (expected == CONTENDED && address - sp > FRAME_BYTES)) {
        if (!peek_at(thread, current, address, sizeof(peek.mutex), &peek))
            return WAIT_NEEDS_PEEK;

        bool owned = peek.mutex.users == 1 && peek.mutex.owner && peek.mutex.owner <= TID_MASK;
        note_holder(number,
                    passes_priority ? peek.mutex.word & TID_MASK : owned * peek.mutex.owner);
        /* Only glibc asks for that clock with no timeout, for its condition variables and the like.
         */
        if (!owned && !passes_priority && !is_shared && arguments[1] & REAL_TIME && !arguments[3])
            return on_condition(state, operation == WAIT_BITSET);
        /* Rust's mutex has no owner, and is never shared. A counter that happens to be 2 is not so
         * twice running. */
        bool is_ownerless =
            !is_shared && !arguments[3] && (operation == WAIT || state->last_futex == address);
        bool certain = passes_priority || owned || is_ownerless;

        state->last_futex = address;
        return on_object(state, certain ? WAIT_MUTEX : WAIT_FUTEX, number);
    }
    return on_condition(state, operation == WAIT_BITSET);
}

/*
 * A timed wait that a stop interrupted goes on as restart_syscall, with the arguments that it had.
 * Both poll and futex have noted their first one. Where futex notes its flags, of which the one for
 * a timeout is not the lowest, poll notes 0 or 1.
 */
static __always_inline enum family restarted_family(struct task_struct *task, u64 first_argument)
{
    struct task_struct___restarting *noted = (void *)task;

    if (!first_argument || (u64)BPF_CORE_READ(noted, restart_block.futex.uaddr) != first_argument)
        return FAMILY_TIMER;
    return BPF_CORE_READ(noted, restart_block.futex.flags) > 1 ? FAMILY_FUTEX : FAMILY_POLL;
}

/* For a call on a path, or on a descriptor. Global, so that it is verified once. */
__noinline int remote_mount_of_call(u64 task_address, u32 first_argument)
{
    struct task_struct *task = (void *)task_address;
    struct nameidata *walk = BPF_CORE_READ(task, nameidata);
    struct file *file = file_at(task, first_argument);

    if (walk)
        return remote_mount_being_walked(walk);
    return file ? remote_mount((u64)BPF_CORE_READ(file, f_path.mnt)) : 0;
}

static __always_inline enum wait in_call(struct task_struct *task, struct thread *thread,
                                         bool current, struct pt_regs *regs, u64 call)
{
    struct waits_state *state = &thread->of.waits;
    u64 address = (u64)untyped(task), arguments[4];
    enum family family = family_of(call);
    union peek peek = {};

    read_arguments(regs, call, arguments);
    if (family == FAMILY_RESTART)
        family = restarted_family(task, arguments[0]);
    switch (family) {
    case FAMILY_IDLE:
        return WAIT_IDLE;
    case FAMILY_EPOLL:
        /* Asking for one event, and not from the client that is owed an answer, is no event loop.
         * It is how Postgres waits for a lock. */
        if ((u32)arguments[2] == 1 && owes_answer(state) &&
            !is_watched_by(state->serving, file_at(task, arguments[0])))
            return mid_request(state);
        /* fall through */
    case FAMILY_EVENT_LOOP:
        return WAIT_EVENT_LOOP;
    case FAMILY_POLL:
        if (!(u32)arguments[1])
            return WAIT_TIMER;
        if ((u32)arguments[1] > MOST_POLLED_BY_A_CLIENT)
            return WAIT_EVENT_LOOP;
        if (!peek_at(thread, current, arguments[0], sizeof(peek.polled), &peek))
            return WAIT_NEEDS_PEEK;
        return on_descriptor(address, peek.polled.fd, peek.polled.events & POLLOUT);
    case FAMILY_SELECT:
        if (!(u32)arguments[0] || !(arguments[1] | arguments[2]))
            return WAIT_TIMER;
        if (!peek_at(thread, current, arguments[1] ?: arguments[2], sizeof(peek), &peek))
            return WAIT_NEEDS_PEEK;

        int fd = only_member(peek.descriptors[0], peek.descriptors[1], peek.descriptors[2],
                             peek.descriptors[3], arguments[0]);
        return fd < 0 ? WAIT_EVENT_LOOP : on_descriptor(address, fd, !arguments[1]);
    case FAMILY_SPLICE: /* sendfile, whose disk is its second descriptor */
        if (!(state->task_state & TASK_INTERRUPTIBLE))
            return on_descriptor(address, arguments[1], false);
        /* fall through */
    case FAMILY_READ:
    case FAMILY_WRITE:
        return on_descriptor(address, arguments[0], family != FAMILY_READ);
    case FAMILY_CONNECT:
        /* A Unix socket has no peer until the listener has room for it. */
        return on_descriptor(address, arguments[0], false) == WAIT_CONNECT
                   ? WAIT_CONNECT
                   : on_object(state, WAIT_CONNECT, tagged(TAG_UNIX_PEER, 0));
    case FAMILY_SYNC:
        return on_file(state, file_at(task, arguments[0]), WAIT_SYNC);
    case FAMILY_SYNC_ALL:
        return on_object(state, WAIT_OTHER_IO, tagged(TAG_CALL, call));
    case FAMILY_FLOCK:
    case FAMILY_FCNTL:
        if (!(state->task_state & TASK_INTERRUPTIBLE))
            return WAIT_UNKNOWN;

        struct file *file = file_at(task, arguments[0]);
        state->object = remember_path(file);
        note_holder(state->object, file_lock_holder((u64)file, family == FAMILY_FLOCK));
        return WAIT_FILE_LOCK;
    case FAMILY_FUTEX:
        return on_futex(thread, current, BPF_CORE_READ(regs, sp), arguments);
    case FAMILY_SEMAPHORE:
        return owes_answer(state)
                   ? mid_request(state)
                   : on_object(state, WAIT_SEMAPHORE, tagged(TAG_SEMAPHORE, (u32)arguments[0]));
    case FAMILY_TIMER:
        return WAIT_TIMER;
    case FAMILY_CHILD:
        return WAIT_CHILD;
    case FAMILY_FORK: /* vfork, which waits until the child has run a program */
        return (state->task_state & TASK_KILLABLE) == TASK_KILLABLE ? WAIT_CHILD : WAIT_UNKNOWN;
    case FAMILY_FILE_SYSTEM:
        state->has_hidden_path = !BPF_CORE_READ(task, nameidata);
        return on_mount(state, remote_mount_of_call(address, arguments[0]));
    default:
        return WAIT_UNKNOWN;
    }
}

static __always_inline enum wait in_unknown_call(struct waits_state *state, bool on_disk, u64 call)
{
    state->object = tagged(TAG_CALL, call);
    if (state->task_state & TASK_INTERRUPTIBLE)
        return WAIT_UNKNOWN;
    return on_disk ? WAIT_OTHER_IO : WAIT_IN_KERNEL;
}

/* For a thread that has been asleep for long, and has not run since. */
static __always_inline void look_for_hidden_path(struct task_struct *task,
                                                 struct waits_state *state)
{
    if (!state->has_hidden_path || state->kind == WAIT_MOUNT)
        return;
    state->has_hidden_path = false;

    u32 mount = remote_mount_on_stack((u64)untyped(saved_regs(task)));
    if (mount)
        state->kind = on_mount(state, mount);
}

/* Sets the thread's object, and returns its kind of wait. `current` must be a constant. */
static __always_inline enum wait classify_wait(struct task_struct *task, struct thread *thread,
                                               bool current)
{
    struct waits_state *state = &thread->of.waits;
    u32 asleep = state->task_state;
    struct pt_regs *regs = saved_regs(task);
    enum stopper stopper = stopper_of(task, asleep);
    bool on_disk = BPF_CORE_READ_BITFIELD(task, in_iowait);
    u64 call = call_in(task, regs);

    state->object = 0;
    state->slept_on = NULL;
    if (stopper)
        return on_object(state, WAIT_STOPPED, tagged(TAG_STOPPER, stopper));
    if (task->flags & PF_IO_WORKER)
        return asleep & TASK_INTERRUPTIBLE
                   ? WAIT_IDLE
                   : on_object(state, WAIT_OTHER_IO, tagged(TAG_CALL, IO_WORKER));
    if (task->flags & PF_EXITING)
        return in_unknown_call(state, on_disk, EXITING);
    if (is_throttled_for_memory(task, asleep))
        return WAIT_MEMORY_HIGH;
    if (call == NO_CALL || is_in_timed_fault(&thread->fault, regs))
        return on_disk ? WAIT_FAULT_IO : WAIT_FAULT;
    if (!(asleep & TASK_INTERRUPTIBLE) && waits_for_mmap_lock(task))
        return WAIT_ADDRESS_SPACE;

    enum wait kind = in_call(task, thread, current, regs, call);
    return kind == WAIT_UNKNOWN ? in_unknown_call(state, on_disk, call) : kind;
}
