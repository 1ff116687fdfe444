/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tells a thread's job of its sleeps, and of the answers that it gets. See jobs.h. */
#pragma once

#include "jobs.h"
#include "sites.h"

/* Only the requests probe has a use for them. */
const volatile bool follows_jobs;

static __always_inline bool waits_for_work(enum wait kind, const struct job *job)
{
    const u64 ALWAYS = 1ULL << WAIT_IDLE | 1ULL << WAIT_EVENT_LOOP;
    const u64 BETWEEN_REQUESTS = 1ULL << WAIT_CONDITION | 1ULL << WAIT_FUTEX |
                                 1ULL << WAIT_SEMAPHORE | 1ULL << WAIT_PIPE_READ |
                                 1ULL << WAIT_UNASKED;

    return (job->owes_answer ? ALWAYS : ALWAYS | BETWEEN_REQUESTS) >> kind % 64 & 1;
}

static __always_inline void stop_for_work(struct task_struct *task, struct thread *thread)
{
    end_job(task, thread, thread->of.waits.since_ns);
    thread->work.job.in_pool = thread->of.waits.kind != WAIT_EVENT_LOOP;
}

/* Only its stack says what a futex is for, and one from the same site will say that as well. */
static __always_inline u32 stack_for_job(const struct waits_state *state)
{
    struct site *site = !state->stack_id && state->futex ? site_of(state) : NULL;

    return site ? site->stack_id : state->stack_id;
}

/*
 * A worker that was handed a request by another thread is not known to owe an answer, so its wait
 * for a lock ends its job as a wait for work would. Such a wait becomes a job by itself.
 */
static __always_inline void record_alone(struct task_struct *task, struct thread *thread,
                                         u64 length_ns)
{
    struct waits_state *state = &thread->of.waits;
    struct job *job = &thread->work.job;

    begin_job(job, state->since_ns, run_delay_ns(task, thread));
    job->spans[0].kind = state->kind;
    job->spans[0].object = state->object;
    add_wait(&job->spans[0], length_ns, length_ns, stack_for_job(state), true);
    end_job(task, thread, state->since_ns + length_ns);
}

/*
 * Adds `new_ns` of the thread's latest sleep to its job, or ends the job if that sleep is for more
 * work. Global, so that it is verified once.
 */
__noinline int note_sleep(u64 task_address, u64 new_ns, u64 length_ns, u32 has_ended)
{
    struct thread *thread = traced_thread((void *)task_address);
    if (!thread)
        return 0;

    struct waits_state *state = &thread->of.waits;
    struct job *job = &thread->work.job;

    if (job->began_ns && waits_for_work(state->kind, job))
        stop_for_work((void *)task_address, thread);
    if (!job->began_ns) {
        if (has_ended && state->futex && length_ns >= LONG_NS && sort_of_site(state) != SITE_OTHER)
            record_alone((void *)task_address, thread, length_ns);
        return 0;
    }

    u64 at = find_span(job, state->kind, state->object);
    barrier_var(at);
    if (at >= JOB_SPANS || !new_ns)
        return 0;

    struct span *span = &job->spans[at];
    if (span->kind != state->kind || span->object != state->object) {
        job->brief_ns += span->time_ns < new_ns ? span->time_ns : new_ns;
        if (span->time_ns >= new_ns)
            return 0;
        *span = (struct span){
            .kind = state->kind,
            .object = state->object,
            .first_us = (state->since_ns - job->began_ns) / 1000,
        };
    }
    add_wait(span, new_ns, length_ns, stack_for_job(state), has_ended);
    return 0;
}

/* The thread has a CPU again after a sleep, which has been counted unless it was passed over. */
static __always_inline void resume_job(struct task_struct *task, struct thread *thread,
                                       u64 woken_ns, u64 now_ns)
{
    struct waits_state *state = &thread->of.waits;
    struct work *work = &thread->work;
    u64 slept_ns = woken_ns - state->since_ns;

    work->asleep_ns += slept_ns;
    work->woken_ns = woken_ns;
    work->running_ns = now_ns;
    if (!work->job.began_ns) {
        work->rested_ns = woken_ns;
        begin_job(&work->job, woken_ns, state->run_delay_ns);
    } else if (state->counted_ns == state->since_ns) {
        work->rested_ns = woken_ns;
        work->job.brief_ns += slept_ns;
    } else if (slept_ns >= LONG_NS && !state->stack_id &&
               (work->job.owes_answer || state->kind == WAIT_UNKNOWN)) {
        note_missed_stack(task, state);
    }
}

static __always_inline void note_call(struct call *call, enum wait kind, u64 peer, u64 asked_ns,
                                      u64 answered_ns)
{
    if (follows_jobs && asked_ns)
        *call = (struct call){asked_ns, answered_ns, peer, kind};
}
