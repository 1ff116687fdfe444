/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What threads wait on. Each gets a number, under which `objects` has its name and its holder. */
#pragma once

#include "pids.h"
#include "sockets.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct file_lock_context {
    struct list_head flc_flock, flc_posix;
};

/* Before and after 6.9's "filelock: split common fields into struct file_lock_core". */
struct file_lock {
    struct list_head fl_list;
    int fl_pid;
};

struct file_lock_core {
    struct list_head flc_list;
    int flc_pid;
};

#pragma clang attribute pop

/* The top byte of a number, which says how to name it. A file's has none. */
enum object_tag {
    TAG_SHIFT = 56,
    TAG_FUTEX = 1, /* below it: the low byte of the PID, then the address */
    TAG_PIPE_READER,
    TAG_PIPE_WRITER,
    TAG_INET_PEER,
    TAG_UNIX_PEER,
    TAG_LISTENER,
    TAG_CALL,
    TAG_STOPPER,
    TAG_REQUEST, /* below this and the next: the port that is served */
    TAG_CLIENT,
    TAG_SEMAPHORE,
    ADDRESS_BITS = 48,
};

struct object {
    u64 listener; /* for a peer on this host, the number of its listening socket */
    u32 holder;   /* a PID; for a mutex, a TID as the process itself sees it */
    u32 file;     /* for a named pipe */
    u32 flags;    /* for a file: those of O_SYNC that it was written with */
    u32 address[4];
    u16 port;
    u16 path_bytes;
    bool answers_in_parts; /* for a peer */
    u8 path[UNIX_PATH_BYTES];
};

MAP(objects, LRU_HASH, u64, struct object, 8192);

static const struct object blank_object;

static __always_inline u64 tagged(enum object_tag tag, u64 number)
{
    return (u64)tag << TAG_SHIFT | number << 8 >> 8;
}

static __always_inline enum wait on_object(struct waits_state *state, enum wait kind, u64 object)
{
    state->object = object;
    return kind;
}

static __always_inline struct object *object_at(u64 number)
{
    struct object *object = bpf_map_lookup_elem(&objects, &number);
    if (object)
        return object;
    bpf_map_update_elem(&objects, &number, &blank_object, BPF_NOEXIST);
    return bpf_map_lookup_elem(&objects, &number);
}

/* The functions below are global, so that each is verified once. They take addresses as numbers. */

__noinline int note_holder(u64 number, u32 holder)
{
    struct object *object = holder ? object_at(number) : NULL;

    if (object)
        object->holder = holder;
    return 0;
}

/* The process that has held a lock on this file for longest, as the host numbers it; or 0. */
__noinline int file_lock_holder(u64 file_address, u32 is_flock)
{
    void *locks = BPF_CORE_READ((struct file *)file_address, f_inode, i_flctx);
    struct list_head *head =
        locks + (is_flock ? bpf_core_field_offset(struct file_lock_context, flc_flock)
                          : bpf_core_field_offset(struct file_lock_context, flc_posix));
    void *first = BPF_CORE_READ(head, next);
    int pid;

    if (!locks || first == head)
        return 0;
    if (bpf_core_type_exists(struct file_lock_core)) {
        struct file_lock_core *lock =
            first - bpf_core_field_offset(struct file_lock_core, flc_list);
        pid = BPF_CORE_READ(lock, flc_pid);
    } else {
        struct file_lock *lock = first - bpf_core_field_offset(struct file_lock, fl_list);
        pid = BPF_CORE_READ(lock, fl_pid);
    }
    return pid > 0 ? pid : 0;
}

static __always_inline u64 pipe_end(struct file *file, enum object_tag end)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);

    return tagged(end, mixed((u64)inode) >> 40 << 32 | (u32)BPF_CORE_READ(inode, i_ino));
}

/* `find_holders` then finds who has that end. */
__noinline int note_pipe(u64 file_address, u64 other_end)
{
    struct dentry *dentry = BPF_CORE_READ((struct file *)file_address, f_path.dentry);
    struct object *object = object_at(other_end);

    if (object && !object->file && BPF_CORE_READ(dentry, d_parent) != dentry)
        object->file = remember_path((void *)file_address);
    return 0;
}

static __always_inline u64 listener_at(u32 netns, u16 port)
{
    return tagged(TAG_LISTENER, (u64)netns << 16 | port);
}

static __always_inline bool is_local(const struct endpoints *ends)
{
    bool loopback = ends->remote[2] == bpf_htonl(0xffff) && (u8)ends->remote[3] == 127;

    return loopback || (ends->remote[2] == ends->local[2] && ends->remote[3] == ends->local[3]);
}

/* The low 31 bits of the number of the socket's peer. */
__noinline int note_inet_peer(u64 sock_address)
{
    struct endpoints ends = {};
    read_addresses((struct sock_common *)sock_address, &ends);

    u64 hash = mixed((u64)ends.netns << 16 | ends.remote_port);
    hash = mixed(hash ^ ((u64)ends.remote[0] << 32 | ends.remote[1]));
    hash = mixed(hash ^ ((u64)ends.remote[2] << 32 | ends.remote[3])) >> 33;

    struct object *object = object_at(tagged(TAG_INET_PEER, hash));
    if (object && !object->port) {
        __builtin_memcpy(object->address, ends.remote, sizeof(ends.remote));
        object->port = ends.remote_port;
        if (is_local(&ends)) {
            object->listener = listener_at(ends.netns, ends.remote_port);
            object_at(object->listener);
        }
    }
    return hash;
}

static __always_inline u64 inet_peer(struct sock *sk)
{
    return tagged(TAG_INET_PEER, (u32)note_inet_peer((u64)sk));
}

__noinline int note_unix_peer(u64 sock_address, u64 number)
{
    struct unix_address *name = name_of_peer((void *)sock_address);
    struct object *object = object_at(number);
    if (!object || object->path_bytes || object->holder)
        return 0;

    object->holder =
        number_in_our_namespace((u64)BPF_CORE_READ((struct sock *)sock_address, sk_peer_pid));
    object->path_bytes = read_unix_name(name, object->path);
    return 0;
}

/* The connections to one listener share its name. */
static __always_inline u64 unix_peer(struct sock *sk)
{
    struct unix_address *name = name_of_peer(sk);
    u64 number = tagged(TAG_UNIX_PEER, mixed((u64)name ^ (u64)BPF_CORE_READ(sk, sk_peer_pid)) >> 8);

    note_unix_peer((u64)sk, number);
    return number;
}
