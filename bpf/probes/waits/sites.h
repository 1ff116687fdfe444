/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What is known of each place in the code at which threads sleep. Two can share a number. */
#pragma once

#include "stacks.h"

#define EVEN_ODDS 16
#define SITES 4096

/* User space sets it, once it has seen a stack of that site. */
enum site_sort {
    SITE_NEW,
    SITE_LOCK, /* or a pool, or anything else that its frames show to be no wait for work */
    SITE_OTHER,
};

struct site {
    u64 usual_ns; /* about how long a wait there lasts; 0 if that is not known */
    u32 stack_id; /* of the latest that had one */
};

MAP(sites, ARRAY, u32, struct site, SITES);
MAP(site_sorts, ARRAY, u32, u8, SITES);

static __always_inline void find_site(struct task_struct *task, struct waits_state *state)
{
    u64 sp = BPF_CORE_READ(saved_regs(task), sp) % STACK_PAGE;

    state->site = (mixed(mixed(state->object) ^ sp << 8 ^ state->kind) >> 32) % SITES;
}

static __always_inline struct site *site_of(const struct waits_state *state)
{
    return bpf_map_lookup_elem(&sites, &(u32){state->site});
}

static __always_inline enum site_sort sort_of_site(const struct waits_state *state)
{
    u8 *sort = bpf_map_lookup_elem(&site_sorts, &(u32){state->site});

    return sort ? *sort : SITE_OTHER;
}

/*
 * Only frames tell a runtime's lock from a wait for work, and none are taken in a pause. So a long
 * wait then borrows those of the latest one at the same site on the same futex.
 */
struct lent_stack {
    u32 key;
    u32 stack_id;
};

MAP(lent_stacks, ARRAY, u32, struct lent_stack, SITES);

static __always_inline struct lent_stack *lent_stack_of(const struct thread *thread, u32 *key)
{
    const struct waits_state *state = &thread->of.waits;

    *key = mixed(mixed(state->futex) ^ (u64)thread->process.pid << 32 ^ state->site) >> 32;
    return bpf_map_lookup_elem(&lent_stacks, &(u32){*key % SITES});
}

static __always_inline void lend_stack(const struct thread *thread)
{
    u32 key;
    struct lent_stack *lent = lent_stack_of(thread, &key);

    if (lent)
        *lent = (struct lent_stack){key, thread->of.waits.stack_id};
}

static __always_inline void borrow_stack(struct thread *thread)
{
    u32 key;
    struct lent_stack *lent = lent_stack_of(thread, &key);

    thread->of.waits.stack_id = lent && lent->key == key ? lent->stack_id : 0;
    thread->of.waits.odds = EVEN_ODDS;
}
