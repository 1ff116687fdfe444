/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Copies an interpreter's frames, which are gone a microsecond after the event. This knows no
 * language: user space leaves a recipe for each process that has an interpreter, and it says which
 * words to copy. Mirrored in python/native/stacks/src/runtimes/recipe.rs.
 */
#pragma once

#include "records.h"

#define ROW_WORDS 16
/*
 * The verifier goes through every turn of a loop, but through a global function only once, and it
 * does so anew for each program that takes stacks. So a long loop is two short ones, and the inner
 * one is a global function.
 */
#define ROWS_PER_RECORD 4
#define RECORDS_PER_BATCH 8
#define MAX_BATCHES 12
#define THREADS_PER_SEARCH 16
#define SEARCHES_PER_BATCH 8
#define MAX_SEARCH_BATCHES 6
#define MAX_STEPS 3
/* A thread's pthread_t lies at its thread pointer, or less than this below it. */
#define THREAD_BLOCK_BYTES 4096

/* The word at an offset from where an earlier word of the row points. */
struct pick {
    u32 from;
    s32 offset;
};

/* A row's first word is the address that it was read from, and each pick adds one. */
struct row_recipe {
    struct pick picks[ROW_WORDS - 1];
    u32 next;                 /* the word that points to the next row's structure, */
    u32 stride;               /* or to this far before it */
    u64 last_mask, last_bits; /* the last word has these bits in the last row */
};

/* Lists of threads' states, one for each interpreter. All of these are offsets. */
struct thread_lists {
    u16 next_thread, pthread;
    u16 to_frame[2]; /* two pointers in turn, which are not NULL if the state has frames */
    u16 first_thread, next_list;
    u32 unused;
};

/* A list of blocks of memory, each of which is copied whole. */
struct blocks {
    u64 base, mask, shift; /* a pointer to one is base + ((word & mask) << shift) */
    u16 first, next;
    u16 words, header_bytes; /* a block has a header, and as many words as a u32 in that says */
};

struct recipe {
    /* The way to the thread's state starts at the sum of these, and takes a few steps. */
    u64 start, thread_pointer_mask, frame_pointer_mask;
    u32 steps, step_offsets[MAX_STEPS];
    /* It may lead to one of these instead. The other is all zeros. */
    struct thread_lists lists;
    struct blocks blocks;
    struct row_recipe of_thread, of_frame;
};

struct rows_record {
    u32 kind;
    u32 probe;
    struct process_id process;
    u64 sp; /* of the sample that follows */
    u64 first_row;
    u64 rows[ROWS_PER_RECORD][ROW_WORDS];
};

/* Only the benchmark turns this off, to show what the others pay for it. */
const volatile bool reads_interpreters = true;

/* By image_key(), which a fork keeps and an exec does not. */
MAP(recipes, LRU_HASH, u64, struct recipe, 512);

static __always_inline u64 image_key(void)
{
    struct mm_struct___stacks *mm =
        BPF_CORE_READ((struct task_struct___stacks *)current_task(), mm);

    return BPF_CORE_READ(mm, start_stack) + (BPF_CORE_READ(mm, start_code) << 16);
}

/* Where the copying of one thread's frames has got to. */
struct walk {
    u64 key; /* of its recipe */
    u64 at;
    u64 list; /* while the thread's state is looked for; then the block that `at` is in */
    struct rows_record record;
};

/* By probe, since one can interrupt another. */
MAP(walks, PERCPU_ARRAY, u32, struct walk, PROBE_COUNT);

static __always_inline struct walk *walk_of(u32 probe)
{
    return bpf_map_lookup_elem(&walks, &probe);
}

static __always_inline struct recipe *recipe_of(struct walk *walk)
{
    return walk ? bpf_map_lookup_elem(&recipes, &walk->key) : NULL;
}

/*
 * A read that fails costs a microsecond, so what is plainly no pointer is not read. It goes by way
 * of the program's stack: see fetch_page in stacks.h.
 */
__noinline u64 word_at(u64 pointer, s64 offset)
{
    u64 read = 0;

    if (pointer > 0xffff)
        bpf_probe_read_user(&read, sizeof(read), (void *)(pointer & ~7ULL) + offset);
    return read;
}

/*
 * Looks at some more threads' states, from where it last stopped. `at` is then the current
 * thread's, or else the next to look at, plus 1. Returns whether to go on.
 */
__noinline int search_threads(u32 probe, u64 thread_pointer)
{
    struct walk *walk = walk_of(probe);
    struct recipe *recipe = recipe_of(walk);
    if (!walk || !recipe)
        return false;

    const struct thread_lists *how = &recipe->lists;
    u64 state = walk->at > 1 ? walk->at : word_at(walk->list, how->first_thread);
    int looks = 0;

    while (state && thread_pointer - word_at(state, how->pthread) >= THREAD_BLOCK_BYTES) {
        state = word_at(state, how->next_thread);
        if (++looks == THREADS_PER_SEARCH)
            goto go_on;
    }
    /* A thread has a state in each interpreter that it has visited. */
    if (word_at(word_at(state, how->to_frame[0]), how->to_frame[1])) {
        walk->at = state & ~1ULL;
        return false;
    }
    state = word_at(state, how->next_thread);
go_on:
    walk->at = state | 1;
    if (!state)
        walk->list = word_at(walk->list, how->next_list);
    return walk->list != 0;
}

__noinline int search_batch(u32 probe, u64 thread_pointer)
{
    for (int i = 0; i < SEARCHES_PER_BATCH; i++) {
        if (!search_threads(probe, thread_pointer))
            return false;
    }
    return true;
}

/* The block to go on in, after rows up to `at`. If that is 0, `block` points to the first. */
static __always_inline u64 block_to_copy(const struct blocks *how, u64 block, u64 at)
{
    if (!how->mask)
        return block;
    if (at && at < block + how->header_bytes + 8ULL * (u32)word_at(block, how->words))
        return block;

    u64 word = word_at(block, at ? how->next : how->first) & how->mask;
    return word ? how->base + (word << how->shift % 64) : 0;
}

/* Copies the row at `at` into its place in the record, and moves on to the next. */
__noinline int copy_row(u32 probe, u32 place)
{
    struct walk *walk = walk_of(probe);
    struct recipe *recipe = recipe_of(walk);
    if (!walk || !recipe)
        return 0;

    u64 of_frame = ones_if_negative(-(walk->record.first_row + place)) & sizeof(struct row_recipe);
    const struct row_recipe *how = (void *)&recipe->of_thread + of_frame;
    u64 *row = walk->record.rows[place % ROWS_PER_RECORD], at = walk->at;

    row[0] = at;
#pragma nounroll
    for (int word = 1; word < ROW_WORDS; word++) {
        struct pick pick = how->picks[word - 1];

        /* An unused pick is from a word that is not there, and so is as from NULL. */
        row[word] = word_at(
            row[pick.from % ROW_WORDS] & ones_if_negative(pick.from - (s64)ROW_WORDS), pick.offset);
    }
    bool is_last = !at || (row[ROW_WORDS - 1] & how->last_mask) == how->last_bits;

    walk->at = is_last ? 0 : row[how->next % ROW_WORDS] + how->stride;
    return 0;
}

/* Sends a record of rows, and returns whether there are more. */
__noinline int send_rows(u32 probe)
{
    struct walk *walk = walk_of(probe);
    struct recipe *recipe = recipe_of(walk);
    if (!walk || !recipe)
        return false;

    for (u32 place = 0; place < ROWS_PER_RECORD; place++)
        copy_row(probe, place);
    if (bpf_ringbuf_output(&samples, &walk->record, sizeof(walk->record), BPF_RB_NO_WAKEUP))
        return false;
    walk->record.first_row += ROWS_PER_RECORD;
    if (!walk->at)
        return false;

    u64 block = block_to_copy(&recipe->blocks, walk->list, walk->at);

    if (block != walk->list)
        walk->at = walk->list = block;
    return walk->at != 0;
}

__noinline int send_batch(u32 probe)
{
    for (int i = 0; i < RECORDS_PER_BATCH; i++) {
        if (!send_rows(probe))
            return false;
    }
    return true;
}

/* Sets out on a walk, if the process has an interpreter and the thread a state in it. */
__noinline int find_first_row(u32 probe)
{
    struct walk *walk = walk_of(probe);
    if (!walk)
        return false;

    walk->key = image_key();
    struct recipe *recipe = recipe_of(walk);
    if (!recipe || bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > RING_BYTES - RING_BYTES / 8)
        return false;

    struct user_frame frame;
    u64 thread_pointer = thread_pointer_of(current_task());

    read_user_frame(user_regs(current_task()), &frame);
    walk->record.sp = frame.sp;
    walk->at = recipe->start + (thread_pointer & recipe->thread_pointer_mask) +
               (frame.fp & recipe->frame_pointer_mask);
    for (int step = 0; step < MAX_STEPS && step < recipe->steps; step++)
        walk->at = word_at(walk->at, recipe->step_offsets[step]);
    if (recipe->lists.next_thread) {
        walk->list = walk->at;
        walk->at = 1;
        for (int i = 0; i < MAX_SEARCH_BATCHES && search_batch(probe, thread_pointer); i++) {
        }
    }
    if (walk->at & 1)
        return false;
    walk->at = walk->list = block_to_copy(&recipe->blocks, walk->at, 0);
    return walk->at != 0;
}

/* Returns how many rows it sent. For a process without an interpreter, this is two lookups. */
__noinline int send_interpreter_frames(u32 pid, u32 birth, u32 probe)
{
    struct walk *walk = reads_interpreters && find_first_row(probe) ? walk_of(probe) : NULL;
    if (!walk)
        return 0;

    walk->record.kind = RECORD_ROWS;
    walk->record.probe = probe;
    walk->record.process = (struct process_id){pid, birth};
    walk->record.first_row = 0;
    for (int i = 0; i < MAX_BATCHES && send_batch(probe); i++) {
    }
    return walk->record.first_row;
}
