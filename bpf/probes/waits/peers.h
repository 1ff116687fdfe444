/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Times outgoing TCP connections from a send to its answer, whether or not a thread sleeps on it.
 */
#pragma once

#include "answers.h"
#include "descriptors.h"
#include "series.h"
#include "served.h"
#include "standing_cost.h"

/* A connection that is closed sooner after its last send was not waiting for an answer. */
#define MIN_GIVEN_UP_NS 100000000
#define MIN_SILENT_NS 1000000000
#define FMODE_READ 1
#define FMODE_WRITE 2

static __always_inline void follow(struct sock *sk, struct thread *thread, u32 answered_seq,
                                   u64 connecting_ns)
{
    struct exchange exchange = {
        .process = thread->process,
        .connecting_ns = connecting_ns,
        .answered_seq = answered_seq,
    };

    bpf_map_update_elem(&exchanges, &sk, &exchange, BPF_ANY);
}

/* This fires in the reader's own context, each time that it takes data from a TCP socket. */
SEC("tp_btf/tcp_rcv_space_adjust")
int BPF_PROG(on_receive, struct sock *typed)
{
    struct thread *thread = traced_current_thread();
    if (!thread)
        return 0;

    begin_timing_run();

    struct waits_state *state = &thread->of.waits;
    struct sock *sk = untyped(typed);

    if (typed->sk_max_ack_backlog) {
        start_serving(state, sk);
        note_tcp_read(thread, sk, typed->__sk_common.skc_state);
        charge_run(thread);
        return 0;
    }

    struct exchange *exchange = exchange_of(sk);
    u32 sent_seq = TCP(sk, write_seq), received_seq = TCP(sk, rcv_nxt);

    if (!exchange) {
        follow(sk, thread, sent_seq, 0);
    } else if (exchange->answered_seq != sent_seq || exchange->received_seq != received_seq) {
        /* When the packet came, and not when it is read: a late reader is not a slow peer. */
        u64 arrived_ns = TCP(sk, tcp_mstamp) * 1000;

        if (exchange->answered_seq == sent_seq) {
            continue_answer(thread, sk, exchange, arrived_ns);
        } else {
            if (needs_settling(exchange))
                settle_answer((u64)sk, asked_ns(sk));
            exchange->process = thread->process;
            begin_answer(thread, sk, exchange, arrived_ns);
            if (state->mid_answer == sk)
                state->mid_answer = NULL;
        }
        exchange->answered_seq = sent_seq;
        exchange->received_seq = received_seq;
    }
    charge_run(thread);
    return 0;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_state_change, struct sock *typed, int before, int after)
{
    if (typed->sk_protocol != IPPROTO_TCP || typed->sk_max_ack_backlog)
        return 0;

    struct sock *sk = untyped(typed);
    struct thread *thread = in_socket_call(sk) ? traced_thread(current_task()) : NULL;
    struct exchange *exchange = exchange_of(sk);
    u64 now_ns = bpf_ktime_get_ns();

    if (after == TCP_SYN_SENT && thread) {
        follow(sk, thread, 0, now_ns);
        return 0;
    }
    if (!exchange)
        return 0;
    if (before == TCP_SYN_SENT && after == TCP_ESTABLISHED) {
        time_request((u64)sk, PEER_CONNECTED, now_ns - exchange->connecting_ns);
        exchange->connected_ns = now_ns;
        exchange->connect_ns = now_ns - exchange->connecting_ns;
        exchange->connecting_ns = 0;
        exchange->answered_seq = TCP(sk, write_seq);
        return 0;
    }

    u64 from_ns = before == TCP_SYN_SENT ? exchange->connecting_ns : asked_ns(sk);
    bool unanswered =
        before == TCP_SYN_SENT || (thread && before == TCP_ESTABLISHED && awaits_answer((u64)sk));
    if (unanswered && now_ns - from_ns >= MIN_GIVEN_UP_NS) {
        time_request((u64)sk, before == TCP_SYN_SENT ? PEER_NEVER_CONNECTED : PEER_GIVEN_UP,
                     now_ns - from_ns);
        if (thread && thread->of.waits.slept_on != sk)
            count_outstanding(thread, from_ns, now_ns);
        if (thread)
            note_call(&thread->work.call, before == TCP_SYN_SENT ? WAIT_CONNECT : WAIT_ANSWER,
                      inet_peer(sk), from_ns, now_ns);
    }
    /* A peer that has closed its side may still have its answer read. */
    if (after == TCP_CLOSE_WAIT)
        return 0;
    /* A reset, or a death, does not show that the reader had all that it wanted. */
    if (needs_settling(exchange))
        settle_answer((u64)sk, !thread || thread->exiting ? 0 : unanswered ? from_ns : now_ns);
    bpf_map_delete_elem(&exchanges, &sk);
    return 0;
}

/* Since 6.3. Nothing else shows that a question went out on a Unix socket. */
SEC("tp_btf/sock_send_length")
int BPF_PROG(on_send, struct sock *sk)
{
    count_activity(PROBE_WAITS, NULL);
    if (sk->__sk_common.skc_family != AF_UNIX)
        return 0;

    struct thread *thread = traced_thread(current_task());
    if (thread) {
        thread->of.waits.asked = untyped(sk);
        note_unix_send(thread, untyped(sk));
    }
    return 0;
}

static __always_inline void offer_holder(u64 number, struct task_struct *task)
{
    struct object *object = bpf_map_lookup_elem(&objects, &number);

    if (object && !object->holder)
        object->holder = visible_pid(task);
}

static __always_inline void survey_connection(struct task_struct *task, struct thread *thread,
                                              struct sock *sk)
{
    struct exchange *exchange = exchange_of(sk);
    u64 now_ns = bpf_ktime_get_ns();
    u8 state = state_of(sk);

    if (was_accepted(sk)) {
        /* A request from before the trace. With one thread, there is no doubt whose it is. */
        if (!thread->of.waits.serving && BPF_CORE_READ(task, signal, live.counter) == 1 &&
            TCP(sk, bytes_received) && !spoke_last((u64)sk))
            start_serving(&thread->of.waits, sk);
    } else if (exchange) {
        u64 from_ns = exchange->connecting_ns ?: asked_ns(sk);
        if ((s64)(now_ns - from_ns) >= MIN_SILENT_NS &&
            (exchange->connecting_ns || (state == TCP_ESTABLISHED && awaits_answer((u64)sk))))
            time_request((u64)sk, PEER_SILENT, now_ns - from_ns);
        if (!exchange->is_counted && (s64)(now_ns - exchange->last_part_ns) >= MIN_SILENT_NS)
            settle_answer((u64)sk, 0);
    } else if (state == TCP_ESTABLISHED || state == TCP_SYN_SENT) {
        follow(sk, thread, TCP(sk, write_seq) - spoke_last((u64)sk),
               state == TCP_SYN_SENT ? now_ns : 0);
    }
}

/* Over the whole host: finds the far ends of pipes and of local connections. */
SEC("iter/task_file")
int find_holders(struct bpf_iter__task_file *ctx)
{
    struct task_struct *task = ctx->task;
    struct file *file = ctx->file;
    if (!task || !file)
        return 0;

    u16 type = file->f_inode->i_mode & S_IFMT;
    u32 access = file->f_mode & (FMODE_READ | FMODE_WRITE);

    file = untyped(file);
    if (type == S_IFIFO && access != (FMODE_READ | FMODE_WRITE))
        offer_holder(pipe_end(file, access == FMODE_READ ? TAG_PIPE_READER : TAG_PIPE_WRITER),
                     task);

    struct sock *sk = type == S_IFSOCK ? tcp_socket_of(file) : NULL;

    if (sk && state_of(sk) == TCP_LISTEN)
        offer_holder(listener_at(BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum),
                                 BPF_CORE_READ(sk, __sk_common.skc_num)),
                     task);
    return 0;
}

/* Finds the requests, to the target and from it, that have no answer yet. */
SEC("iter/task_file")
int survey_connections(struct bpf_iter__task_file *ctx)
{
    struct task_struct *task = ctx->task;
    struct file *file = ctx->file;
    struct thread *thread = task && file ? traced_thread(task) : NULL;
    struct sock *sk = thread ? tcp_socket_of(untyped(file)) : NULL;
    if (!thread || !sk)
        return 0;

    bool listens = state_of(sk) == TCP_LISTEN;

    if (follows_jobs && was_accepted(sk) && (listens || has_unread_data(sk)))
        bpf_map_push_elem(&found_sockets, &(struct found_socket){(u64)sk, thread->process}, 0);
    if (!listens)
        survey_connection(task, thread, sk);
    return 0;
}
