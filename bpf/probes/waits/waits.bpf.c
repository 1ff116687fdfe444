// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Times every sleep of the traced threads, and says what it was for.
 *
 * This has a program of its own on sched_switch. As a part of the shared one, its many kernel
 * types would make every other command slower to start.
 */
#include "peers.h"
#include "sleepers.h"
#include "handovers.h"
#include "standing_cost.h"

#define SLEEPS_PER_SELF_TIMING 31

/* A sample's label is its stack id, and above that its site. */
enum wait_label {
    SITE_SHIFT = 32,
};

FOR_PYTHON(enum, wait_label);
FOR_PYTHON(enum, call_bits);
FOR_PYTHON(enum, family);
FOR_PYTHON(enum, family_limits);
FOR_PYTHON(enum, object_tag);
FOR_PYTHON(enum, site_sort);
FOR_PYTHON(enum, stopper);
FOR_PYTHON(enum, wait);
FOR_PYTHON(enum, wait_series);

struct settings {
    u32 paused; /* short waits are then passed over, and long ones are classified only later */
    /* How many more sleepers' stacks this survey may ask for. */
    u32 stacks_of_listed;
    u32 stacks_of_others;
};

MAP(settings, ARRAY, u32, struct settings, 1);

/* What the survey says of a thread that is asleep. */
struct open_wait {
    struct sleeper sleeper; /* its record has a label only if the stack is wanted */
    u64 kind;
    u64 object;
    u64 length_ns;
    u64 stack_id;
    u64 peek_key;
    u64 futex;
};

FOR_PYTHON(struct, open_wait);

static __always_inline u64 switches_of(struct task_struct *task)
{
    return task->nvcsw + task->nivcsw;
}

static __always_inline void begin_wait(struct task_struct *task, struct thread *thread, u64 now_ns)
{
    struct waits_state *state = &thread->of.waits;

    state->since_ns = state->counted_ns = now_ns;
    state->run_delay_ns = typed_run_delay_ns(task, thread);
    state->switches = switches_of(task);
    state->task_state = typed_task_state(task);
    state->kind = WAIT_UNCLASSIFIED;
    state->stack_id = 0;
    state->futex = 0;
    state->has_hidden_path = state->was_handed_over = false;
}

static __always_inline u64 new_stack_id(struct waits_state *state, u32 odds)
{
    state->stack_id = bpf_get_prandom_u32() | 1;
    state->odds = odds;
    return (u64)state->site << SITE_SHIFT | state->stack_id;
}

/*
 * A stack can be copied only as the wait begins, when its length is not known. So it is sampled by
 * how long waits there usually last, and afterwards weighted by its real length and the odds.
 */
static __always_inline void sample_wait(void *ctx, struct task_struct *task, struct thread *thread)
{
    struct waits_state *state = &thread->of.waits;

    find_site(task, state);

    struct site *site = site_of(state);
    if (!site)
        return;

    u64 expected_ns = site->usual_ns ?: LONG_NS;
    u64 weight_ns = sample_weight(PROBE_WAITS, expected_ns);
    bool is_holder = state->stacks_as_holder && state->stacks_as_holder--;

    if ((weight_ns || is_holder) && !(task->flags & PF_IO_WORKER)) {
        u64 label = new_stack_id(state, weight_ns * EVEN_ODDS / expected_ns);

        site->stack_id = state->stack_id;
        if (state->kind == WAIT_CONDITION)
            lend_stack(thread);
        sample_stack(thread->process, PROBE_WAITS, label, current_kernel_stack(ctx), weight_ns);
    }
}

/* Counts the thread's wait up to `until_ns`. Global, so that it is verified once. */
__noinline int count_wait(u64 task_address, u64 until_ns, u32 series)
{
    struct thread *thread = traced_thread((void *)task_address);
    if (!thread)
        return 0;

    struct waits_state *state = &thread->of.waits;
    u64 length_ns = until_ns - state->since_ns;
    u64 new_ns = until_ns > state->counted_ns ? until_ns - state->counted_ns : 0;
    u8 kind =
        state->kind + (length_ns >= LONG_NS || state->counted_ns > state->since_ns) * LONG_EVENT;

    state->counted_ns += new_ns;
    if (follows_jobs && (thread->work.job.began_ns || (state->futex && length_ns >= LONG_NS)))
        note_sleep(task_address, new_ns, length_ns, series == WAITS_ENDED);
    if (state->slept_on || state->kind == WAIT_EVENT_LOOP)
        note_listening(state);
    add_count(thread->process, PROBE_WAITS, kind, thread->row, series == WAITS_ENDED, new_ns);
    if (state->kind < WAIT_CONDITION)
        return 0;
    if (state->kind >= WAIT_TIMER)
        add_timing(thread->process, PROBE_WAITS, series + kind, state->object, length_ns,
                   length_ns - new_ns);
    if (state->stack_id)
        add_count(thread->process, PROBE_WAITS, WAITS_SAMPLED + kind,
                  thread->row >> POOL_SHIFT << POOL_SHIFT | state->stack_id, 1,
                  new_ns * state->odds / EVEN_ODDS);

    struct site *site = site_of(state);
    if (site && series == WAITS_ENDED) {
        u64 usual_ns = site->usual_ns;

        site->usual_ns = 1 + (usual_ns ? usual_ns - usual_ns / 8 + length_ns / 8 : length_ns);
    }
    return 0;
}

/* Returns when it was woken, or 0 if that is not known or not asked for. */
static __always_inline u64 end_wait(struct task_struct *task, struct thread *thread, u64 now_ns,
                                    bool paused)
{
    struct waits_state *state = &thread->of.waits;
    u64 away_ns = now_ns - state->since_ns;

    if (!state->since_ns || state->switches != switches_of(task) ||
        (paused && away_ns < LONG_NS && !follows_jobs))
        return 0;

    /* It was woken a while ago, and has been queued since. */
    u64 queue_ns = typed_run_delay_ns(task, thread) - state->run_delay_ns + typed_queued_ns(task);
    u64 woken_ns = queue_ns < away_ns ? now_ns - queue_ns : state->since_ns;

    if (paused && woken_ns - state->since_ns < LONG_NS)
        return woken_ns;
    if (state->kind == WAIT_UNCLASSIFIED && woken_ns - state->since_ns >= LONG_NS) {
        state->kind = classify_wait(task, thread, false);
        find_site(task, state);
        if (state->kind == WAIT_CONDITION)
            borrow_stack(task, thread);
    }
    if (state->kind == WAIT_NEEDS_PEEK && state->object == state->peeked_at)
        state->kind = on_object(state, state->peeked_kind, state->peeked_object);
    if (state->kind == WAIT_NEEDS_PEEK)
        state->kind =
            on_object(state, WAIT_UNKNOWN, tagged(TAG_CALL, call_in(task, saved_regs(task))));
    if (woken_ns - state->since_ns >= LONG_NS)
        look_for_hidden_path(task, state);
    if (state->kind != WAIT_UNCLASSIFIED)
        count_wait((u64)untyped(task), woken_ns, WAITS_ENDED);
    if (is_for_a_disk(state->kind))
        divide_disk_wait((u64)untyped(task), woken_ns - state->since_ns);
    note_own_sleep(state, woken_ns);
    return woken_ns;
}

static __always_inline bool is_looked_at_in_a_pause(struct task_struct *task, struct thread *thread)
{
    return (follows_jobs || thread->of.waits.has_missed_a_stack) && takes_a_look_here(task);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    begin_timing_run();

    struct thread *leaving = going_to_sleep(preempt, prev) ? traced_thread(prev) : NULL;
    struct thread *arriving = traced_thread(next);
    struct settings *now = bpf_map_lookup_elem(&settings, &(u32){0});

    if (!now || !(leaving || arriving))
        return 0;

    u64 now_ns = bpf_ktime_get_ns();

    if (!now->paused) /* the rest is what a pause saves, and is timed apart */
        charge_run(leaving ?: arriving);
    if (arriving) {
        u64 woken_ns = end_wait(next, arriving, now_ns, now->paused);

        if (follows_jobs && woken_ns)
            resume_job(next, arriving, woken_ns, now_ns);
        if (arriving->of.waits.since_ns)
            arriving->of.waits.resumed_ns = now_ns;
        arriving->of.waits.since_ns = 0;
        if (arriving->of.waits.self_timed)
            add_count(arriving->process, PROBE_WAITS, WAITS_OWN_TIME, 0, 0,
                      bpf_ktime_get_ns() - now_ns);
        arriving->of.waits.self_timed = false;
    }
    if (leaving)
        begin_wait(prev, leaving, now_ns);
    if (now->paused && !(leaving && is_looked_at_in_a_pause(prev, leaving))) {
        charge_run(leaving ?: arriving);
    } else if (leaving) {
        struct waits_state *state = &leaving->of.waits;

        count_activity(PROBE_WAITS, leaving);
        state->self_timed = now_ns % SLEEPS_PER_SELF_TIMING == 0;
        if (state->self_timed)
            now_ns = bpf_ktime_get_ns();
        state->kind = classify_wait(prev, leaving, true);
        if (state->peeked_kind == WAIT_NEEDS_PEEK) {
            state->peeked_kind = state->kind;
            state->peeked_object = state->object;
        }
        if (state->self_timed)
            add_amount(leaving->process, PROBE_WAITS, WAITS_OWN_TIME, bpf_ktime_get_ns() - now_ns);
        if (state->kind >= WAIT_CONDITION)
            sample_wait(ctx, prev, leaving);
        if (follows_jobs && waits_for_work(state->kind, &leaving->work.job))
            stop_for_work(prev, leaving);
    }
    return 0;
}

static __always_inline bool may_ask_for_stack(struct task_struct *task, enum wait kind)
{
    struct settings *now = bpf_map_lookup_elem(&settings, &(u32){0});
    if (!now || task->flags & PF_IO_WORKER)
        return false;

    u32 *left = kind >= WAIT_UNKNOWN ? &now->stacks_of_listed : &now->stacks_of_others;
    return *left && (*left)--;
}

/* Not inlined, so that its record is not on the stack beneath the survey's other calls. */
static __noinline void report_sleeper(struct seq_file *seq, struct task_struct *task,
                                      struct thread *thread, u64 label, u64 kernel_stack)
{
    const struct waits_state *state = &thread->of.waits;
    struct open_wait out = {
        .sleeper.record = {.label = label, .kernel_stack = kernel_stack},
        .kind = state->kind,
        .object = state->object,
        .length_ns = thread->surveyed_ns - state->since_ns,
        .stack_id = state->stack_id,
        .peek_key = peek_key(thread),
        .futex = state->futex,
    };

    describe_sleeper(task, thread, PROBE_WAITS, &out.sleeper);
    bpf_seq_write(seq, &out, sizeof(out));
}

/* Run when attaching and at the end of each interval, since a thread may never wake. */
SEC("iter/task")
int survey_sleepers(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    struct thread *thread = task ? traced_thread(task) : NULL;
    if (!thread || !task_state(task) || BPF_CORE_READ_BITFIELD(task, on_cpu))
        return 0;

    struct waits_state *state = &thread->of.waits;
    bool attaching = current_epoch() == 0;
    u64 now_ns = bpf_ktime_get_ns();

    if (!state->since_ns || state->switches != switches_of(task))
        begin_wait(task, thread, now_ns);
    if (!attaching && now_ns - state->since_ns < LONG_NS)
        return 0;
    if (state->kind <= WAIT_NEEDS_PEEK) {
        state->kind = classify_wait(task, thread, false);
        find_site(task, state);
    }
    look_for_hidden_path(task, state);
    /* As it fell asleep, the last of what the peer had room for may still have been on its way. */
    if (state->kind == WAIT_SEND && state->slept_on && has_closed_window(state->slept_on))
        state->kind = WAIT_CLOSED_WINDOW;

    u64 label = 0;
    u64 kernel_stack = 0;
    if (state->kind >= WAIT_CONDITION && !state->stack_id && may_ask_for_stack(task, state->kind)) {
        label = new_stack_id(state, EVEN_ODDS);
        kernel_stack = kernel_stack_of(task);
    }
    thread->surveyed_ns = now_ns;
    thread->surveyed_switches = state->switches;
    if (state->kind != WAIT_NEEDS_PEEK)
        count_wait((u64)untyped(task), now_ns, WAITS_OPEN);
    if (state->kind == WAIT_NEEDS_PEEK || state->kind >= WAIT_UNKNOWN || state->stack_id)
        report_sleeper(ctx->meta->seq, task, thread, label, kernel_stack);
    return 0;
}
