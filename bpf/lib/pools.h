/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Threads whose names differ only in their digits are a pool, and are counted together. */
#pragma once

#include "shared.h"

/* So many threads get a row of their own for the asking. Any more have to be busy. */
#define FREELY_LISTED 128

union comm {
    char text[16];
    u64 words[2];
};

/* The name of one thread of each pool. */
MAP(pool_names, LRU_HASH, u32, union comm, 4096);

struct listing {
    u32 epoch;
    u32 threads;
};

MAP(listing, ARRAY, u32, struct listing, 1);

/* Eight characters at once, since the verifier would follow each one's two ways. */
static __always_inline u64 without_digits(u64 characters)
{
    const u64 EACH = 0x0101010101010101;
    u64 value = characters ^ '0' * EACH;
    u64 over_nine = (((value & 0x7f * EACH) + (0x80 - 10) * EACH) | value) >> 7 & EACH;

    return characters & over_nine * 0xff;
}

static __always_inline u32 pool_of(const union comm *name)
{
    u32 pool = mixed(mixed(without_digits(name->words[0])) ^ without_digits(name->words[1])) >> 32;

    if (!bpf_map_lookup_elem(&pool_names, &pool))
        bpf_map_update_elem(&pool_names, &pool, name, BPF_ANY);
    return pool;
}

static __always_inline bool has_room_to_list(void)
{
    struct listing *now = bpf_map_lookup_elem(&listing, &(u32){0});
    u32 epoch = current_epoch();

    if (now && now->epoch != epoch)
        *now = (struct listing){.epoch = epoch};
    return now && now->threads++ < FREELY_LISTED;
}

/* Chooses the row in which the thread is counted from now on. */
static __always_inline void choose_row(struct task_struct *task, struct thread *thread, bool busy)
{
    union comm name = {};

    bpf_core_read_str(name.text, sizeof(name.text), &task->comm);
    thread->row =
        (u64)pool_of(&name) << POOL_SHIFT | (busy || has_room_to_list() ? thread->tid : 0);
}
