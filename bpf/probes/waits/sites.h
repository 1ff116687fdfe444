/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What is known of each place in the code at which threads sleep. Two can share a number. */
#pragma once

#include "stacks.h"

#define EVEN_ODDS 16
#define SITES 4096
#define LOOKS_AFTER_A_MISS 8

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

/* By the stack pointer: how many more sleeps there are looked at, even in a pause. */
MAP(looks_left, ARRAY, u32, u32, SITES);

static __always_inline u32 *looks_left_at(struct task_struct *task)
{
    u64 sp = BPF_CORE_READ(saved_regs(task), sp) % STACK_PAGE;

    return bpf_map_lookup_elem(&looks_left, &(u32){(mixed(sp) >> 32) % SITES});
}

/* A pause must not leave long waits without their code. */
static __always_inline void note_missed_stack(struct task_struct *task, struct waits_state *state)
{
    u32 *left = looks_left_at(task);

    state->has_missed_a_stack = true;
    if (left)
        *left = LOOKS_AFTER_A_MISS;
}

static __always_inline bool takes_a_look_here(struct task_struct *task)
{
    u32 *left = looks_left_at(task);

    return left && *left && (*left)--;
}

/*
 * Only frames tell a runtime's lock from a wait for work, and none are taken in a pause. So a long
 * wait then borrows those of the latest one at the same site on the same futex. Often there is
 * none: each of Java's threads has futexes of its own, and a JIT compiler moves the site.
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

static __always_inline void borrow_stack(struct task_struct *task, struct thread *thread)
{
    struct waits_state *state = &thread->of.waits;
    u32 key;
    struct lent_stack *lent = lent_stack_of(thread, &key);

    state->odds = EVEN_ODDS;
    if (lent && lent->key == key)
        state->stack_id = lent->stack_id;
    else
        note_missed_stack(task, state);
}
