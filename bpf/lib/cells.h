/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Counting and timing in the kernel. A cell holds one series of one probe for one process in one
 * interval. Cells exist only while in use: user space starts a new epoch, then takes the old ones.
 */
#pragma once

#include "shared.h"

#define MAX_CELLS 16384
/*
 * Detail is given up before totals are. As a map fills, new rows are summed in ROW_OTHER, and then
 * new processes in OTHER_PROCESSES. The rest is room for the next epoch to begin in.
 */
#define ROWS_UNTIL (MAX_CELLS / 2)
#define PROCESSES_UNTIL (MAX_CELLS * 3 / 4)
#define OTHER_PROCESSES ((struct process_id){0, STAND_IN_OTHERS})

enum cell_limits {
    ROW_OTHER = -1,
    /* 32 buckets to each doubling put a bucket's middle within 1.6% of any value in it. */
    BUCKET_BITS = 5,
};

#define BUCKETS (1 << BUCKET_BITS)

struct cell {
    struct process_id process;
    u64 row; /* the probe's choice, such as a thread or a syscall */
    u32 epoch;
    u8 probe;
    u8 series;
    u16 octave;
};

struct counter {
    u64 count;
    u64 sum;
};

/* One octave of a histogram. Most series touch only a few. */
struct timing {
    u64 total_ns;
    u64 waited_ns;
    u64 max_ns;
    u32 buckets[BUCKETS];
};

MAP(counters, HASH, struct cell, struct counter, MAX_CELLS);
MAP(timings, HASH, struct cell, struct timing, MAX_CELLS);

/* How many cells each of the two gained in this epoch. */
struct fill {
    u32 epoch;
    u32 cells;
};

MAP(fills, ARRAY, u32, struct fill, 2);

static const struct timing blank_cell;

static __always_inline struct cell cell_of(struct process_id process, enum probe probe, u8 series,
                                           u64 row)
{
    return (struct cell){
        .process = process, .row = row, .epoch = current_epoch(), .probe = probe, .series = series};
}

static __always_inline void *find_cell(void *map, u32 map_number, struct cell *cell)
{
    void *value = bpf_map_lookup_elem(map, cell);
    if (value)
        return value;

    struct fill *fill = bpf_map_lookup_elem(&fills, &map_number);
    if (!fill)
        return NULL;
    if (fill->epoch < cell->epoch)
        *fill = (struct fill){.epoch = cell->epoch};
    if (fill->cells >= ROWS_UNTIL) {
        cell->row = ROW_OTHER;
        if ((value = bpf_map_lookup_elem(map, cell)))
            return value;
    }
    if (fill->cells >= PROCESSES_UNTIL) {
        cell->process = OTHER_PROCESSES;
        if ((value = bpf_map_lookup_elem(map, cell)))
            return value;
    }

    if (bpf_map_update_elem(map, cell, &blank_cell, BPF_NOEXIST) == 0)
        __sync_fetch_and_add(&fill->cells, 1);
    value = bpf_map_lookup_elem(map, cell);
    if (!value)
        count_drop(DROP_EVENTS);
    return value;
}

/* Global, so that it is verified once and not once for each call. Such functions take scalars. */
__noinline int add_to_counter(u64 process, u32 probe_and_series, u64 row, u64 count, u64 sum)
{
    struct cell cell =
        cell_of(*(struct process_id *)&process, probe_and_series >> 8, probe_and_series, row);
    struct counter *counter = find_cell(&counters, 0, &cell);

    if (counter) {
        __sync_fetch_and_add(&counter->count, count);
        __sync_fetch_and_add(&counter->sum, sum);
    }
    return 0;
}

/* Adds `count` events that come to `sum` of something, such as nanoseconds or bytes. */
static __always_inline void add_count(struct process_id process, enum probe probe, u8 series,
                                      u64 row, u64 count, u64 sum)
{
    add_to_counter(process.pid | (u64)process.birth << 32, probe << 8 | series, row, count, sum);
}

/* The same for one event in a series that has no rows. */
static __always_inline void add_amount(struct process_id process, enum probe probe, u8 series,
                                       u64 amount)
{
    add_count(process, probe, series, 0, 1, amount);
}

/* Without branches, so that the verifier follows one path and not 64. */
static __always_inline u64 floor_log2(u64 value)
{
    u64 log = 0;

#pragma unroll
    for (u64 step = 32; step; step /= 2) {
        u64 above = -(value >> step);
        barrier_var(above);
        above >>= 63;
        barrier_var(above);
        value >>= above * step;
        log += above * step;
    }
    return log;
}

/* Adds one event of `duration_ns`, of which it spent `waited_ns` waiting. */
static __always_inline void add_timing(struct process_id process, enum probe probe, u8 series,
                                       u64 row, u64 duration_ns, u64 waited_ns)
{
    struct cell cell = cell_of(process, probe, series, row);
    u64 shift = floor_log2(duration_ns | BUCKETS) - BUCKET_BITS;
    u64 scaled = duration_ns >> shift;

    cell.octave = shift + (scaled >> BUCKET_BITS);
    struct timing *timing = find_cell(&timings, 1, &cell);
    if (!timing)
        return;

    __sync_fetch_and_add(&timing->buckets[scaled % BUCKETS], 1);
    __sync_fetch_and_add(&timing->total_ns, duration_ns);
    if (waited_ns)
        __sync_fetch_and_add(&timing->waited_ns, waited_ns);
    if (duration_ns > timing->max_ns)
        timing->max_ns = duration_ns;
}
