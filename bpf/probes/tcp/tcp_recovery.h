/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Counting a socket's retransmits and timing its recovery, whoever turns out to own it.
 *
 * An episode runs from when the lost segment was sent until all that was then in flight has been
 * acknowledged. That acknowledgement is taken to come one round trip after the last retransmit.
 * Seeing it arrive would take a hook on every packet: tcp_cong_state_set is missing in 5.10,
 * is silent for tail-loss probes and, without SACK, does not fire until the application sends more.
 */
#pragma once

#include "tcp_rows.h"

#define MAX_RECOVERIES 65536
#define HELD_EPISODES 32

const volatile u64 attached_ns;

struct recovery {
    struct endpoints ends;  /* kept, because a failed connect() clears them */
    u64 pending[LOSS_SUMS]; /* not yet in a row */
    u64 reported_ns;        /* all the recovery time that is */

    u64 start_ns; /* of the open episode; 0 if there is none */
    u64 until_ns; /* time is counted up to here, which may lie a round trip ahead */
    u32 end_seq;
    u32 kind;
    u32 sack;

    /* The socket's own counters, as last seen. */
    u32 segments, duplicates;
    u32 backoffs, backoff_seq;
    u64 bytes;

    /* Episodes that have ended and wait for an owner. */
    u32 held;
    u32 held_us[HELD_EPISODES];
};

/* Keyed by the socket's address. Socket storage would do the same, but 5.10 lacks it. */
SPARSE_MAP(tcp_recoveries, u64, struct recovery, MAX_RECOVERIES);

static const struct recovery blank_recovery;

static __always_inline struct recovery *recovery_of(struct sock *sk)
{
    return bpf_map_lookup_elem(&tcp_recoveries, &sk);
}

/* `segments` and `bytes` are what the socket had retransmitted before the trace saw it do so. */
static __always_inline struct recovery *new_recovery(struct sock *sk, u32 segments, u64 bytes)
{
    bpf_map_update_elem(&tcp_recoveries, &sk, &blank_recovery, BPF_NOEXIST);
    struct recovery *recovery = recovery_of(sk);
    if (!recovery) {
        count_drop(DROP_CONNECTIONS);
        return NULL;
    }
    read_endpoints(sk, &recovery->ends);
    recovery->pending[SUM_CONNECTIONS] = 1;
    recovery->until_ns = attached_ns;
    recovery->segments = segments;
    recovery->bytes = bytes;
    recovery->duplicates = TCP(sk, dsack_dups);
    return recovery;
}

static __always_inline enum kind kind_of_retransmit(struct sock *sk)
{
    if (state_of(sk) == TCP_SYN_SENT)
        return KIND_SYN;

    u8 state = BPF_CORE_READ_BITFIELD_PROBED((struct inet_connection_sock *)sk, icsk_ca_state);
    return state == TCP_CA_LOSS ? KIND_TIMEOUT : state == TCP_CA_RECOVERY ? KIND_FAST : KIND_PROBE;
}

static __always_inline enum sack sack_of(struct sock *sk)
{
    if (state_of(sk) == TCP_SYN_SENT)
        return SACK_UNSETTLED;
    if (agreed_on_sack(sk))
        return SACK_AGREED;
    return namespace_allows_sack(sk) ? SACK_OFF_AT_PEER : SACK_OFF_HERE;
}

static __always_inline void add_by_kind(struct recovery *recovery, enum sum first, u64 amount)
{
    u64 kind = recovery->kind;

    barrier_var(kind);
    if (kind < KINDS)
        add_sum(recovery->pending + first, kind, amount);
}

static __always_inline void extend_episode(struct recovery *recovery, u64 until_ns)
{
    s64 more_ns = until_ns - recovery->until_ns;
    if (more_ns <= 0)
        return;

    recovery->until_ns = until_ns;
    add_by_kind(recovery, SUM_RECOVERY_NS, more_ns);
    if (recovery->sack >= SACK_OFF_AT_PEER)
        add_sum(recovery->pending, SUM_NO_SACK_NS, more_ns);
    if (recovery->sack == SACK_OFF_HERE)
        add_sum(recovery->pending, SUM_HOST_NO_SACK_NS, more_ns);
}

static __always_inline void begin_episode(struct recovery *recovery, struct sock *sk, u64 now_ns)
{
    /* Acknowledgements show a loss after a round trip. A timer waits from the last progress. */
    u64 start_ns = now_ns - rtt_ns(sk), progress_ns = TCP(sk, delivered_mstamp) * 1000;

    if (progress_ns && progress_ns < start_ns)
        start_ns = progress_ns;
    if (start_ns > recovery->until_ns)
        recovery->until_ns = start_ns;
    recovery->start_ns = recovery->until_ns;
    recovery->end_seq = TCP(sk, snd_nxt);
    add_sum(recovery->pending, SUM_EPISODES, 1);
}

static __always_inline void end_episode(struct recovery *recovery)
{
    u64 start_ns = recovery->start_ns, slot = recovery->held;
    if (!start_ns)
        return;

    u32 length_us = (recovery->until_ns - start_ns) / 1000;
    recovery->start_ns = 0;
    barrier_var(slot);
    if (slot < HELD_EPISODES) {
        recovery->held_us[slot] = length_us;
        recovery->held = slot + 1;
    } else if (length_us > recovery->held_us[0]) {
        recovery->held_us[0] = length_us;
    }
}

static __always_inline bool has_recovered(struct recovery *recovery, struct sock *sk)
{
    return (s32)(TCP(sk, snd_una) - recovery->end_seq) >= 0;
}

/*
 * One event can carry many segments, and on older kernels a retransmit that a full queue refused
 * fires none, so the socket's own counters are the ones to trust. The socket must be locked.
 */
static __always_inline void count_segments(struct recovery *recovery, struct sock *sk)
{
    add_by_kind(recovery, SUM_SEGMENTS, RISE(TCP(sk, total_retrans), &recovery->segments));
    add_sum(recovery->pending, SUM_BYTES, RISE(TCP(sk, bytes_retrans), &recovery->bytes));
}

/* The socket counts timeouts in a row, and starts again when the oldest segment gets through. */
static __always_inline void count_timeout(struct recovery *recovery, struct sock *sk)
{
    u32 backoffs = ICSK(sk, icsk_retransmits), oldest = TCP(sk, snd_una);

    if (backoffs && (backoffs != recovery->backoffs || oldest != recovery->backoff_seq)) {
        add_sum(recovery->pending, SUM_TIMEOUTS, 1);
        recovery->end_seq = TCP(sk, snd_nxt);
    }
    recovery->backoffs = backoffs;
    recovery->backoff_seq = oldest;
}

/* The socket is waiting for something that it has sent again. */
static __always_inline void note_waiting(struct recovery *recovery, struct sock *sk)
{
    u64 now_ns = bpf_ktime_get_ns();

    if (has_recovered(recovery, sk))
        end_episode(recovery);
    recovery->kind = kind_of_retransmit(sk);
    recovery->sack = sack_of(sk);
    if (!recovery->start_ns)
        begin_episode(recovery, sk, now_ns);
    extend_episode(recovery, now_ns + rtt_ns(sk));
}

/* Brings the episode up to date between retransmits, which backoff can put minutes apart. */
static __always_inline void review_episode(struct recovery *recovery, struct sock *sk, bool closed)
{
    add_sum(recovery->pending, SUM_SPURIOUS, RISE(TCP(sk, dsack_dups), &recovery->duplicates));
    if (!recovery->start_ns)
        return;

    bool recovered = has_recovered(recovery, sk);
    if (!recovered)
        extend_episode(recovery, bpf_ktime_get_ns());
    if (recovered || closed)
        end_episode(recovery);
}
