/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Which request was a call to a peer for, if no thread of that request slept on it? Calls are
 * logged as they are answered. A request that sends its own answer then claims a chain of them
 * that fits inside it, from its end backwards. A call is claimed only once, so fifty requests that
 * queue behind one call are not all put down to the peer.
 */
#pragma once

#include "connection.h"

#define LOGS 32
#define LOGGED_CALLS 512
#define CALLS_PER_BATCH 32
/* The program's own work between a call and the next step, unless the call was long. */
#define SLACK_NS 5000000

struct logged_call {
    u64 asked_ns;
    u64 answered_ns;
    u64 read_ns;
    u64 object;
    u32 pid; /* 0 once it has been claimed */
    u32 stack_id;
    u8 kind;
};

/* Threads write without a lock. A race loses a call, whose time is then not explained. */
struct log {
    u64 next;
    u64 latest_ns;
    struct logged_call calls[LOGGED_CALLS];
};

MAP(logs, ARRAY, u32, struct log, LOGS);

/* How far a request has come in its search. */
struct search {
    struct span claims[CLAIMS];
    u64 arrived_ns, from_ns, cursor_ns;
    u32 pid;
};

MAP(searches, PERCPU_ARRAY, u32, struct search, 1);

static __always_inline struct log *log_of(u32 pid)
{
    return bpf_map_lookup_elem(&logs, &(u32){pid % LOGS});
}

static __always_inline void log_call(u32 pid, const struct call *call, u32 stack_id, u64 now_ns)
{
    struct log *log = log_of(pid);
    if (!log)
        return;

    u64 at = log->next++;
    barrier_var(at);
    log->calls[at % LOGGED_CALLS] = (struct logged_call){
        call->asked_ns, call->answered_ns, now_ns, call->object, pid, stack_id, call->kind,
    };
    log->latest_ns = now_ns;
}

static __always_inline void claim(struct span *span, const struct logged_call *call, u64 arrived_ns)
{
    u64 length_ns = call->answered_ns - call->asked_ns;

    if (span->kind != call->kind || span->object != call->object) {
        if (span->time_ns >= length_ns)
            return;
        *span = (struct span){.kind = call->kind, .object = call->object};
    }
    span->first_us = (call->asked_ns - arrived_ns) / 1000;
    add_wait(span, length_ns, length_ns, call->stack_id, true);
}

/* Returns whether to go on. Global, so that it is verified once and not for each turn of the loop.
 */
__noinline int consider_call(u64 at)
{
    /* TCP's clock counts whole microseconds, and is read a little before the packet leaves. */
    const u64 BLUR_NS = 2000;
    struct search *search = bpf_map_lookup_elem(&searches, &(u32){0});
    struct log *log = search ? log_of(search->pid) : NULL;
    if (!log)
        return false;

    struct logged_call *call = &log->calls[at % LOGGED_CALLS];
    if (call->read_ns <= search->from_ns)
        return false;
    if (call->pid != search->pid || call->asked_ns + BLUR_NS < search->from_ns ||
        call->read_ns > search->cursor_ns + BLUR_NS)
        return true;

    /* One that follows no step of this request, and leads to none, is a poll in the background. */
    s64 slack_ns = larger(SLACK_NS, (call->answered_ns - call->asked_ns) / 4);
    if ((s64)(search->cursor_ns - call->read_ns) > slack_ns &&
        (s64)(call->asked_ns - search->from_ns) > slack_ns)
        return true;

    struct span *first = &search->claims[0], *second = &search->claims[1];
    bool is_first = first->kind == call->kind && first->object == call->object;
    bool is_second = second->kind == call->kind && second->object == call->object;

    if (is_first || (!is_second && first->time_ns <= second->time_ns))
        claim(first, call, search->arrived_ns);
    else
        claim(second, call, search->arrived_ns);
    call->pid = 0;
    search->cursor_ns = call->asked_ns;
    return true;
}

/* The same for some of them. Two short loops are quicker to verify than one long one. */
__noinline int consider_calls(u64 newest)
{
#pragma nounroll
    for (u64 back = 0; back < CALLS_PER_BATCH; back++) {
        if (!consider_call(newest - back))
            return false;
    }
    return true;
}

__noinline int search_log(u64 newest)
{
#pragma nounroll
    for (u64 back = 0; back < LOGGED_CALLS && consider_calls(newest - back);
         back += CALLS_PER_BATCH)
        ;
    return 0;
}

static __always_inline void claim_calls(struct connection *connection, u64 now_ns)
{
    struct request *request = &connection->request;
    struct log *log = log_of(request->process.pid);
    u64 from_ns = connection->claimed_until_ns;

    connection->claimed_until_ns = now_ns;
    if (!log || log->latest_ns <= from_ns)
        return;

    struct search *search = bpf_map_lookup_elem(&searches, &(u32){0});
    if (!search)
        return;
    __builtin_memcpy(search->claims, request->claims, sizeof(search->claims));
    search->arrived_ns = request->arrived_ns;
    search->from_ns = from_ns;
    search->cursor_ns = now_ns;
    search->pid = request->process.pid;
    search_log(log->next - 1);
    __builtin_memcpy(request->claims, search->claims, sizeof(search->claims));
}
