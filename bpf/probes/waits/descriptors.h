/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What it means to sleep on a file, a pipe or a socket. */
#pragma once

#include "disks.h"
#include "mounts.h"
#include "requests.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct wait_queue_entry {
    struct list_head entry;
};

struct epitem {
    struct eventpoll *ep;
};

struct eppoll_entry {
    struct epitem *base;
    struct wait_queue_entry wait;
};

struct sock___queued {
    struct {
        atomic_t refs;
    } sk_wmem_alloc;
};

#pragma clang attribute pop

/* All that was sent has arrived, and still the peer has no room for another segment. */
static __always_inline bool has_closed_window(struct sock *sk)
{
    return TCP(sk, snd_una) == TCP(sk, snd_nxt) && TCP(sk, snd_wnd) < TCP(sk, mss_cache);
}

static __always_inline enum wait on_tcp(struct waits_state *state, struct sock *sk, bool writing)
{
    u8 tcp_state = state_of(sk);

    if (tcp_state == TCP_LISTEN)
        return WAIT_IDLE;
    state->slept_on = sk;
    if (was_accepted(sk)) {
        if (!writing && !(state->serving == sk && owes_answer(state)))
            return WAIT_IDLE;
        return on_object(state, WAIT_CLIENT,
                         tagged(TAG_CLIENT, BPF_CORE_READ(sk, __sk_common.skc_num)));
    }
    state->object = inet_peer(sk);
    if (tcp_state == TCP_SYN_SENT)
        return WAIT_CONNECT;
    if (writing)
        return has_closed_window(sk) ? WAIT_CLOSED_WINDOW : WAIT_SEND;
    return awaits_answer((u64)sk) ? WAIT_ANSWER : WAIT_UNASKED;
}

static __always_inline enum wait on_unix(struct waits_state *state, struct sock *sk, bool writing)
{
    struct unix_sock *own = (void *)sk;
    bool called_a_name = name_of_peer(sk);

    if (!writing && !called_a_name && (BPF_CORE_READ(own, addr) || !BPF_CORE_READ(own, peer)))
        return WAIT_IDLE;
    state->object = unix_peer(sk);
    if (!called_a_name) /* a client of ours, or one of a pair, which serves as a pipe */
        return writing ? WAIT_PIPE_WRITE : WAIT_PIPE_READ;
    if (writing)
        return WAIT_SEND;
    /* Where no tracepoint shows sends, one may still lie unread. The count starts at 1. */
    if (BPF_CORE_READ((struct sock___queued *)sk, sk_wmem_alloc.refs.counter) > 1)
        state->asked = sk;
    return state->asked == sk ? WAIT_ANSWER : WAIT_UNASKED;
}

static __always_inline enum wait on_socket(struct waits_state *state, struct sock *sk, bool writing)
{
    u16 family = BPF_CORE_READ(sk, __sk_common.skc_family);

    if (family == AF_UNIX && bpf_core_type_exists(struct unix_sock))
        return on_unix(state, sk, writing);
    if (family != AF_INET && family != AF_INET6)
        return WAIT_IDLE;
    if (is_tcp(sk))
        return on_tcp(state, sk, writing);
    /* Datagrams. A resolver connects its socket, and a server does not. */
    if (!BPF_CORE_READ(sk, __sk_common.skc_dport))
        return WAIT_IDLE;
    const u16 DNS = 53;
    bool is_lookup = BPF_CORE_READ(sk, __sk_common.skc_dport) == bpf_htons(DNS);
    return on_object(state,
                     writing     ? WAIT_SEND
                     : is_lookup ? WAIT_ANSWER
                                 : WAIT_UNASKED,
                     inet_peer(sk));
}

/* For a sleep of this kind on a file, unless a server provides that. */
static __always_inline enum wait on_file(struct waits_state *state, struct file *file,
                                         enum wait kind)
{
    const u32 O_SYNC = 04010000; /* which includes O_DSYNC */
    u32 mount = remote_mount((u64)BPF_CORE_READ(file, f_path.mnt));

    /* A disk is never read or written interruptibly. This is a file such as /proc/kmsg. */
    if (mount || (state->task_state & TASK_INTERRUPTIBLE && kind != WAIT_SYNC))
        return on_mount(state, mount);
    state->object = remember_path(file);
    note_file_system(state, file);
    if (kind != WAIT_FILE_WRITE)
        return kind;

    u32 flags = BPF_CORE_READ(file, f_flags) & O_SYNC;
    struct object *object = flags ? object_at(state->object) : NULL;

    if (object)
        object->flags = flags;
    return WAIT_FILE_WRITE;
}

/* Sets the thread's object, and returns its kind of wait. Global, so that it is verified once. */
__noinline int on_descriptor(u64 task_address, u32 fd, u32 writing)
{
    struct task_struct *task = (void *)task_address;
    struct thread *thread = traced_thread(task);
    if (!thread)
        return WAIT_UNKNOWN;

    struct waits_state *state = &thread->of.waits;
    struct file *file = file_at(task, fd);

    switch (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) {
    case S_IFSOCK:
        return on_socket(state, socket_of(file), writing);
    case S_IFIFO:
        state->object = pipe_end(file, writing ? TAG_PIPE_READER : TAG_PIPE_WRITER);
        note_pipe((u64)file, state->object);
        return writing ? WAIT_PIPE_WRITE : WAIT_PIPE_READ;
    case S_IFREG:
    case S_IFDIR:
    case S_IFBLK:
        return on_file(state, file, writing ? WAIT_FILE_WRITE : WAIT_FILE_READ);
    case S_IFCHR: /* a terminal, which can fill up as a pipe does */
        return writing ? on_object(state, WAIT_PIPE_WRITE, remember_path(file)) : WAIT_IDLE;
    default: /* an eventfd, a timerfd and the like */
        return WAIT_IDLE;
    }
}

static __always_inline bool is_watched_by(struct sock *sk, struct file *epoll)
{
    void *head =
        (void *)BPF_CORE_READ(sk, sk_wq) + bpf_core_field_offset(struct socket_wq, wait.head);
    void *first = BPF_CORE_READ((struct list_head *)head, next);
    struct eppoll_entry *watch = first - bpf_core_field_offset(struct eppoll_entry, wait.entry);

    return first != head && BPF_CORE_READ(watch, base, ep) == BPF_CORE_READ(epoll, private_data);
}
