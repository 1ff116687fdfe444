/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Divides a wait for a disk into held by the cgroup's limit, queued, and in service.
 *
 * Nothing says which request a sleeper waits for. So requests are followed by who made them, and a
 * sleep goes by the thread's own; or else by those that a limit let go for its cgroup; or else by
 * those that the kernel's threads made on its disk, as for a journal.
 */
#pragma once

#include "files.h"
#include "pids.h"
#include "pools.h"
#include "series.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk {
    int major, first_minor;
    char disk_name[32];
};

struct block_device {
    struct gendisk *bd_disk;
};

struct super_block___on_disk {
    struct block_device *s_bdev;
};

struct blkcg_gq {
    struct blkcg *blkcg;
};

struct bio {
    struct block_device *bi_bdev;
    unsigned int bi_opf;
    struct blkcg_gq *bi_blkg;
};

/* Before 5.12's "block: store a block_device pointer in struct bio". */
struct bio___with_disk {
    struct gendisk *bi_disk;
};

struct request {
    struct bio *bio;
};

struct kthread {
    void *data;
};

struct worker {
    char desc[16];
};

struct task_struct___kernel_thread {
    void *worker_private; /* from 5.17 */
    int *set_child_tid;
};

#pragma clang attribute pop

enum cgroup_subsys_id___io {
    io_cgrp_id___io,
};

#define PF_WQ_WORKER 0x20
#define IO_SLOT_BITS 13

/* Before 5.11 the block layer's tracepoints pass the queue first. */
const volatile bool block_events_pass_queue;

struct disk {
    char name[32];
    u32 major, minor;
    u64 completed_ns; /* when it last finished anybody's request */
};

/* Only those that a traced thread has used, or on which a limit has held a request. */
MAP(disks, HASH, u32, struct disk, 256);

/* Of the requests of one owner: a thread, a limited cgroup, or the kernel's threads on one disk. */
struct io_owner {
    struct io_time time;
    u64 completed_ns;
    u64 made_ns;
    u32 disk;
};

MAP(io_owners, LRU_HASH, u64, struct io_owner, 2048);

struct disk_user {
    u32 disk;
    u32 pid; /* 0 for all that is traced */
};

struct disk_use {
    union comm name;
    u64 requests;
    u64 in_service_ns;
    u64 read_bytes, written_bytes;
    bool is_kernel;
};

MAP(disk_uses, HASH, struct disk_user, struct disk_use, 1024);

/* A request under way. Two seldom share a slot, and then the earlier one goes unseen. */
struct io {
    u64 bio;
    u64 owner; /* 0 for a bystander's */
    u64 made_ns, issued_ns;
    struct disk_user user;
    union comm name;
    bool is_write, is_kernel;
};

MAP(ios, ARRAY, u32, struct io, 1 << IO_SLOT_BITS);

static __always_inline struct io *io_slot(struct bio *bio)
{
    return bpf_map_lookup_elem(&ios, &(u32){mixed((u64)bio) >> (64 - IO_SLOT_BITS)});
}

static __always_inline struct io *io_of(struct request *request)
{
    struct bio *bio = BPF_CORE_READ(request, bio);
    struct io *io = bio ? io_slot(bio) : NULL;

    return io && io->bio == (u64)bio ? io : NULL;
}

static __always_inline u32 disk_number(struct gendisk *disk)
{
    return mixed((u64)disk) >> 33 | 1;
}

/* Gives its number. Global, so that it is verified once. */
__noinline int note_disk(u64 address)
{
    struct gendisk *found = (void *)address;
    u32 number = disk_number(found);

    if (!bpf_map_lookup_elem(&disks, &number)) {
        struct disk disk = {
            .major = BPF_CORE_READ(found, major),
            .minor = BPF_CORE_READ(found, first_minor),
        };

        bpf_core_read_str(disk.name, sizeof(disk.name), &found->disk_name);
        bpf_map_update_elem(&disks, &number, &disk, BPF_NOEXIST);
    }
    return number;
}

/* Until the thread makes a request itself, its disk is taken to be that of its file. */
static __always_inline void note_file_system(struct waits_state *state, struct file *file)
{
    struct super_block___on_disk *system = (void *)BPF_CORE_READ(file, f_path.dentry, d_sb);
    struct gendisk *disk = state->disk ? NULL : BPF_CORE_READ(system, s_bdev, bd_disk);

    if (disk)
        state->disk = note_disk((u64)disk);
}

/* A worker is named for the queue that it works on, such as "flush-8:0". */
static __always_inline void name_submitter(struct task_struct *task, union comm *name)
{
    struct task_struct___kernel_thread *own = (void *)task;
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);

    if (!(BPF_CORE_READ(task, flags) & PF_WQ_WORKER)) {
        bpf_core_read_str(name->text, sizeof(name->text), &leader->comm);
        return;
    }

    struct kthread *thread = bpf_core_field_exists(own->worker_private)
                                 ? BPF_CORE_READ(own, worker_private)
                                 : (void *)BPF_CORE_READ(own, set_child_tid);
    struct worker *worker = BPF_CORE_READ(thread, data);

    bpf_core_read_str(name->text, sizeof(name->text), &worker->desc);
}

static __always_inline struct io_owner *io_owner(u64 key)
{
    return bpf_map_lookup_elem(&io_owners, &key);
}

static __always_inline void *block_argument(volatile u64 *ctx)
{
    return untyped((void *)(block_events_pass_queue ? ctx[1] : ctx[0]));
}

/* This fires in the submitter's own context, and for a bio that a limit held, once it is let go. */
SEC("tp_btf/block_getrq")
int on_request_made(u64 *ctx)
{
    const union comm THROTTLE = {.text = "kthrotld"};
    struct bio *bio = block_argument(ctx);
    struct io *io = io_slot(bio);
    if (!io)
        return 0;

    struct task_struct *task = current_task();
    struct thread *thread = traced_current_thread();
    struct gendisk *disk = bpf_core_field_exists(bio->bi_bdev)
                               ? BPF_CORE_READ(bio, bi_bdev, bd_disk)
                               : BPF_CORE_READ((struct bio___with_disk *)bio, bi_disk);
    struct io made = {.user.disk = disk_number(disk)};

    made.is_kernel = BPF_CORE_READ(task, flags) & PF_KTHREAD;
    if (made.is_kernel)
        name_submitter(task, &made.name);
    if (thread)
        made.owner = (u64)task;
    else if (made.name.words[0] == THROTTLE.words[0] && bpf_core_field_exists(bio->bi_blkg))
        made.owner = (u64)BPF_CORE_READ(bio, bi_blkg, blkcg);
    if (made.owner)
        note_disk((u64)disk);
    if (!bpf_map_lookup_elem(&disks, &made.user.disk)) {
        if (io->bio == (u64)bio)
            io->bio = 0;
        return 0;
    }

    made.bio = (u64)bio;
    made.made_ns = bpf_ktime_get_ns();
    made.is_write = BPF_CORE_READ(bio, bi_opf) & 1;
    if (thread)
        thread->of.waits.disk = made.user.disk;
    else if (!made.is_kernel)
        name_submitter(task, &made.name);
    else if (!made.owner)
        made.owner = made.user.disk;
    if (made.owner && !io_owner(made.owner))
        bpf_map_update_elem(&io_owners, &made.owner, &(struct io_owner){}, BPF_NOEXIST);

    struct io_owner *owner = io_owner(made.owner);
    if (owner) {
        owner->made_ns = made.made_ns;
        owner->disk = made.user.disk;
    }
    if (!thread)
        made.user.pid = visible_pid(task) ?: -1;
    *io = made;
    return 0;
}

SEC("tp_btf/block_rq_issue")
int on_request_issued(u64 *ctx)
{
    struct io *io = io_of(block_argument(ctx));

    if (io)
        io->issued_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_request_done, struct request *request, int error, unsigned int bytes)
{
    struct io *io = io_of(untyped(request));
    if (!io)
        return 0;

    /* A flush is never issued itself. The kernel sends one for all that wait. */
    u64 now_ns = bpf_ktime_get_ns(), issued_ns = io->issued_ns ?: io->made_ns;
    struct disk_user user = io->user;
    struct disk *disk = bpf_map_lookup_elem(&disks, &user.disk);
    struct io_owner *owner = io_owner(io->owner);

    if (disk)
        disk->completed_ns = now_ns;
    /* Requests overlap, so each counts only from where its owner's last one ended. */
    if (owner && now_ns > owner->completed_ns) {
        owner->time.under_way_ns += now_ns - larger(io->made_ns, owner->completed_ns);
        owner->time.in_service_ns += now_ns - larger(issued_ns, owner->completed_ns);
        owner->completed_ns = now_ns;
    }
    if (!bpf_map_lookup_elem(&disk_uses, &user)) {
        struct disk_use first = {};

        first.name = io->name;
        first.is_kernel = io->is_kernel;
        bpf_map_update_elem(&disk_uses, &user, &first, BPF_NOEXIST);
    }

    struct disk_use *use = bpf_map_lookup_elem(&disk_uses, &user);
    if (use) {
        __sync_fetch_and_add(&use->requests, 1);
        __sync_fetch_and_add(&use->in_service_ns, now_ns - issued_ns);
        __sync_fetch_and_add(io->is_write ? &use->written_bytes : &use->read_bytes, bytes);
    }
    /* A write that comes with a flush is reported twice: with its data, and when all is done. */
    io->made_ns = io->issued_ns = now_ns;
    return 0;
}

static __always_inline bool is_for_a_disk(enum wait kind)
{
    const u64 KINDS = 1ULL << WAIT_FILE_READ | 1ULL << WAIT_FILE_WRITE | 1ULL << WAIT_SYNC |
                      1ULL << WAIT_OTHER_IO | 1ULL << WAIT_FAULT_IO;

    return KINDS >> kind % 64 & 1;
}

static __always_inline u64 io_cgroup_of(struct task_struct *task)
{
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id___io, io_cgrp_id___io))
        return 0;
    return (u64)cgroup_state(task,
                             bpf_core_enum_value(enum cgroup_subsys_id___io, io_cgrp_id___io));
}

/* What an owner's requests have taken since the thread last looked. */
static __always_inline struct io_time time_since(const struct io_owner *owner, struct io_time *seen)
{
    struct io_time now = owner ? owner->time : (struct io_time){}, before = *seen;

    *seen = now;
    if (now.under_way_ns < before.under_way_ns || now.in_service_ns < before.in_service_ns)
        return now;
    return (struct io_time){now.under_way_ns - before.under_way_ns,
                            now.in_service_ns - before.in_service_ns};
}

/* For the sleep that has just ended. Global, so that it is verified once. */
__noinline int divide_disk_wait(u64 task_address, u64 length_ns)
{
    struct thread *thread = traced_thread((void *)task_address);
    if (!thread)
        return 0;

    struct waits_state *state = &thread->of.waits;
    struct io_owner *own = io_owner(task_address);
    struct io_owner *limited = io_owner(io_cgroup_of((void *)task_address));
    u64 own_ns = own ? own->completed_ns : 0;
    bool was_held = limited && limited->made_ns > larger(state->since_ns, own_ns);

    if (limited && was_held)
        state->disk = limited->disk;

    struct disk *disk = bpf_map_lookup_elem(&disks, &state->disk);
    if (!disk)
        return 0;

    struct io_time of_own = time_since(own, &state->seen_io[0]);
    struct io_time of_limited = time_since(limited, &state->seen_io[1]);
    struct io_time time = time_since(io_owner(state->disk), &state->seen_io[2]);
    bool was_busy = disk->completed_ns > state->since_ns;

    if (was_held)
        time = of_limited;
    else if (own_ns > state->since_ns)
        time = of_own;
    else if (!was_busy)
        time = (struct io_time){};
    if (time.under_way_ns > length_ns) { /* some of it lies before the sleep */
        time.in_service_ns = time.in_service_ns * 1024 / time.under_way_ns * length_ns / 1024;
        time.under_way_ns = length_ns;
    }

    /* Without a request, a thread waits for room in the queue if the disk is at work. */
    u8 rest = was_held ? DISK_HELD : was_busy ? DISK_QUEUED : DISK_UNSEEN;
    u64 row = (u64)state->kind << DISK_KIND_SHIFT | state->disk;

    add_count(thread->process, PROBE_WAITS, DISK_IN_SERVICE, row, 1, time.in_service_ns);
    add_count(thread->process, PROBE_WAITS, DISK_QUEUED, row, 1,
              time.under_way_ns - time.in_service_ns);
    add_count(thread->process, PROBE_WAITS, rest, row, 1, length_ns - time.under_way_ns);
    return 0;
}
