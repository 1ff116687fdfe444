/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What the tcp probe hands to user space. Every amount is in exactly one row, so rows add up to
 * the totals. When an interval has too many, they lose their addresses but never their amounts.
 */
#pragma once

#include "cells.h"
#include "sockets.h"

/* Each is apart, so that a crowd of healthy peers cannot take the room of those that lose. */
#define QUIET_ROWS 1024
#define LOSSY_ROWS 4096
#define MAX_ROWS 16384

enum kind {
    KIND_FAST,
    KIND_TIMEOUT,
    KIND_PROBE,
    KIND_SYN,
    KIND_SYN_ACK,
    KINDS,
};

enum sum {
    SUM_SEGMENTS,                           /* one for each kind */
    SUM_RECOVERY_NS = SUM_SEGMENTS + KINDS, /* one for each kind */
    SUM_BYTES = SUM_RECOVERY_NS + KINDS,
    SUM_TIMEOUTS,
    SUM_SPURIOUS,
    SUM_EPISODES,
    SUM_CONNECTIONS,
    SUM_NO_SACK_NS,
    SUM_HOST_NO_SACK_NS,
    LOSS_SUMS,
    SUM_SENT = LOSS_SUMS,
    SUM_SENT_BYTES,
    SUM_BUSY_JIFFIES,
    SUM_LISTEN_DROPS,
    SUM_RECEIVED,
    SUM_OUT_OF_ORDER,
    SUMS,
};

enum scope {
    SCOPE_PROCESS,
    SCOPE_PEER,
    SCOPE_CONNECTION,
    SCOPE_LISTENER,
    SCOPE_INBOUND, /* with the peer's address, if any segment came out of order */
};

enum sack {
    SACK_UNSETTLED, /* the handshake is not over */
    SACK_AGREED,
    SACK_OFF_AT_PEER,
    SACK_OFF_HERE,
};

struct row_key {
    u32 epoch;
    u32 scope;
    struct process_id process;
    struct endpoints ends;
};

struct row {
    u64 sums[SUMS];
    /* Of a connection: */
    u64 sent_earlier; /* segments that were summed under its peer before it had a row */
    u64 rtt_ns;
    char congestion_control[16];
    u64 sack;
    /* Of a listener: */
    u32 queued, backlog;
};

/* Memory is taken only for the entries in use, which on most hosts are few. */
#define SPARSE_MAP(name, key_type, value_type, entries)                                            \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_HASH);                                                           \
        __uint(map_flags, 1 /* BPF_F_NO_PREALLOC */);                                              \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
        __uint(max_entries, entries);                                                              \
    } name SEC(".maps")

SPARSE_MAP(tcp_rows, struct row_key, struct row, MAX_ROWS);
MAP(tcp_row_fills, ARRAY, u32, struct fill, 2);

static const struct row blank_row;

static __always_inline void widen_to_peer(struct row_key *key)
{
    key->scope = SCOPE_PEER;
    __builtin_memset(key->ends.local, 0, sizeof(key->ends.local));
    key->ends.local_port = key->ends.remote_port = 0;
}

/* May widen the key's scope. */
static __always_inline struct row *find_row(struct row_key *key, u32 lossy)
{
    key->epoch = current_epoch();
    struct row *row = bpf_map_lookup_elem(&tcp_rows, key);
    if (row)
        return row;

    struct fill *fill = bpf_map_lookup_elem(&tcp_row_fills, &(u32){lossy});
    if (!fill)
        return NULL;
    if (fill->epoch < key->epoch)
        *fill = (struct fill){.epoch = key->epoch};
    if (fill->cells >= (lossy ? LOSSY_ROWS : QUIET_ROWS)) {
        /* A flood of connections often has few peers, so those get some room of their own. */
        widen_to_peer(key);
        row = bpf_map_lookup_elem(&tcp_rows, key);
        if (row)
            return row;
        if (!lossy || fill->cells >= LOSSY_ROWS + QUIET_ROWS) {
            key->scope = SCOPE_PROCESS;
            __builtin_memset(key->ends.remote, 0, sizeof(key->ends.remote));
        }
    }

    if (bpf_map_update_elem(&tcp_rows, key, &blank_row, BPF_NOEXIST) == 0)
        __sync_fetch_and_add(&fill->cells, 1);
    row = bpf_map_lookup_elem(&tcp_rows, key);
    if (!row)
        count_drop(DROP_EVENTS);
    return row;
}

static __always_inline void add_sum(u64 *sums, enum sum sum, u64 amount)
{
    __sync_fetch_and_add(&sums[sum], amount);
}

/* How far a counter has risen since `*seen`. Disconnecting a socket resets its counters. */
#define RISE(now, seen)                                                                            \
    ({                                                                                             \
        typeof(*(seen)) now_ = (now), rise_ = now_ - *(seen);                                      \
        *(seen) = now_;                                                                            \
        rise_ >> (8 * sizeof(rise_) - 1) ? 0 : rise_;                                              \
    })
