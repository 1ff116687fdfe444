// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Decides which threads are traced, follows them through fork, exec and exit, and reads the
 * kernel's own counters for them. Every trace loads this object first.
 */
#include "cells.h"
#include "jobs.h"
#include "nagle_places.h"
#include "pids.h"
#include "pools.h"
#include "stacks.h"
#include "starts.h"
#include "switches.h"

#define NS_PER_TICK 10000000
#define MAX_CGROUP_DEPTH 12
#define MAX_CPUS 8192
/* A thread is busy if it wants a CPU for one part in this many. */
#define BUSY_PARTS 50

FOR_PYTHON(enum, cell_limits);
FOR_PYTHON(enum, drop);
FOR_PYTHON(enum, long_event);
FOR_PYTHON(enum, probe);
FOR_PYTHON(enum, stand_in);
FOR_PYTHON(enum, thread_row);
FOR_PYTHON(enum, usage);

const volatile u32 own_pid;
const volatile bool follow_children;
const volatile bool has_isolated_cpus;
const volatile bool match_all;
const volatile bool match_cgroup;
const volatile u64 match_comm_head, match_comm_tail;

/* The traced processes by PID. User space adds those that ran before it attached. */
MAP(processes, HASH, u32, struct process_id, 8192);
/* The name of each process that lived in this interval. */
MAP(names, HASH, struct process_id, union comm, 16384);
/* For each CPU, one more than the latest epoch in which a traced thread was seen on it. */
MAP(cpu_visits, ARRAY, u32, u32, MAX_CPUS);

/* No program reads this. Writing to it is how user space waits for a grace period. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(key_size, sizeof(u32));
    __uint(max_entries, 1);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(key_size, sizeof(u32));
            __uint(value_size, sizeof(u32));
            __uint(max_entries, 1);
        });
} grace SEC(".maps");

static const struct thread blank_thread;

static __always_inline void read_process_name(struct task_struct *task, union comm *name)
{
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);

    bpf_core_read_str(name->text, sizeof(name->text), &leader->comm);
}

static __always_inline bool is_wanted_name(const union comm *name)
{
    return match_comm_head && name->words[0] == match_comm_head &&
           name->words[1] == match_comm_tail;
}

static __always_inline bool in_wanted_cgroup(struct task_struct *task)
{
    struct control *now = bpf_map_lookup_elem(&control, &(u32){0});
    if (!match_cgroup || !now || !now->cgroup_id)
        return false;

    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == now->cgroup_id)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

/* Does the task fit --all, --comm or --cgroup? */
static __noinline bool matches(struct task_struct *task)
{
    union comm name = {};

    if (match_comm_head)
        read_process_name(task, &name);
    return match_all || is_wanted_name(&name) || in_wanted_cgroup(task);
}

static __noinline void add_process(struct task_struct *task, u32 pid)
{
    struct process_id id = {pid, BPF_CORE_READ(task, group_leader, start_boottime) / NS_PER_TICK};

    if (!pid || pid == own_pid || BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_EXITING))
        return;
    if (!bpf_map_lookup_elem(&processes, &pid) &&
        bpf_map_update_elem(&processes, &pid, &id, BPF_ANY))
        count_drop(DROP_THREADS);
    /* On another CPU it may have run its exit hook since we chose it. */
    if (!BPF_CORE_READ(task, signal, live.counter))
        bpf_map_delete_elem(&processes, &pid);
}

static __always_inline void read_usage(struct task_struct *task, const struct thread *thread,
                                       u64 usage[USAGE_KINDS])
{
    usage[USAGE_WALL_NS] = bpf_ktime_get_ns();
    usage[USAGE_CPU_NS] = BPF_CORE_READ(task, se.sum_exec_runtime);
    usage[USAGE_WAITING_NS] = run_delay_ns(task, thread) + (task_state(task) ? 0 : queued_ns(task));
    usage[USAGE_USER_TICKS_NS] = BPF_CORE_READ(task, utime);
    usage[USAGE_KERNEL_TICKS_NS] = BPF_CORE_READ(task, stime);
    usage[USAGE_FAULTS] = BPF_CORE_READ(task, min_flt) + BPF_CORE_READ(task, maj_flt);
    usage[USAGE_SWITCHES] = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
    usage[USAGE_READS_AND_WRITES] =
        bpf_core_field_exists(task->ioac.syscr)
            ? BPF_CORE_READ(task, ioac.syscr) + BPF_CORE_READ(task, ioac.syscw)
            : 0;
}

/* Global, so that it is verified once. */
__noinline int note_visit(u64 address)
{
    struct task_struct *task = (void *)address;
    if (!has_isolated_cpus || !bpf_core_field_exists(task->wake_cpu))
        return 0;

    u32 *visit = bpf_map_lookup_elem(&cpu_visits, &(u32){BPF_CORE_READ(task, wake_cpu)});
    if (visit)
        *visit = current_epoch() + 1;
    return 0;
}

static __always_inline u64 code_pages_of(struct task_struct *task)
{
    return BPF_CORE_READ((struct task_struct___stacks *)task, mm, exec_vm);
}

/* Starts tracing the thread, if its process is traced and it is not. Global, to verify it once. */
__noinline int add_thread_at(u64 address, u32 pid)
{
    struct task_struct *task = (void *)address;
    struct process_id *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process || traced_thread(task))
        return 0;

    bool *mark = mark_of(address);
    if (mark)
        *mark = true;
    bpf_map_update_elem(&threads, &task, &blank_thread, BPF_NOEXIST);
    struct thread *thread = traced_thread(task);
    if (!thread) {
        count_drop(DROP_THREADS);
        return 0;
    }
    thread->process = *process;
    thread->tid = visible_id(task);
    choose_row(task, thread, false);
    if (thread->tid == pid)
        note_code_size(*process, code_pages_of(task));
    read_usage(task, thread, thread->usage);
    if (thread->process.pid)
        note_visit(address);

    /* On another CPU the task may have run its exit hook since we chose it. */
    if (BPF_CORE_READ(task, flags) & PF_EXITING)
        bpf_map_delete_elem(&threads, &task);
    return 0;
}

static __always_inline void add_thread(struct task_struct *task, u32 pid)
{
    add_thread_at((u64)untyped(task), pid);
}

/* Counts what the thread has used since the last call. */
__noinline int account(u64 address)
{
    struct task_struct *task = (void *)address;
    struct thread *thread = traced_thread(task);
    if (!thread)
        return 0;

    struct process_id process = thread->process;
    u64 usage[USAGE_KINDS];
    union comm name = {};

    if (!thread->exiting) { /* or its leader may be gone */
        read_process_name(task, &name);
        bpf_map_update_elem(&names, &process, &name, BPF_ANY);
    }
    read_usage(task, thread, usage);
    note_visit(address);
    /* A sleeper's interval ends where its sleep was counted, or the rest would seem unseen. */
    if (task_state(task) && usage[USAGE_SWITCHES] == thread->surveyed_switches &&
        thread->surveyed_ns > thread->usage[USAGE_WALL_NS])
        usage[USAGE_WALL_NS] = thread->surveyed_ns;

    s64 wanted_ns = usage[USAGE_CPU_NS] - thread->usage[USAGE_CPU_NS] + usage[USAGE_WAITING_NS] -
                    thread->usage[USAGE_WAITING_NS];
    bool busy = wanted_ns * BUSY_PARTS > (s64)(usage[USAGE_WALL_NS] - thread->usage[USAGE_WALL_NS]);
    u64 row = busy ? thread->row | thread->tid : thread->row;

#pragma unroll
    for (int kind = 0; kind < USAGE_KINDS; kind++) {
        s64 used = usage[kind] - thread->usage[kind];
        if (used <= 0)
            continue;
        thread->usage[kind] = usage[kind];
        add_count(process, PROBE_TASKS, kind, kind < USAGE_FAULTS ? row : 0, 1, used);
        if (kind == USAGE_WALL_NS && thread->tid == process.pid)
            add_amount(process, PROBE_TASKS, USAGE_LIFETIME_NS, used);
    }
    if (!thread->exiting)
        choose_row(task, thread, busy);
    return 0;
}

/* User space runs this over every task when it attaches, and at the end of each interval. */
SEC("iter/task")
int survey(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || task->flags & PF_KTHREAD)
        return 0;

    if (traced_thread(task)) {
        if (task_state(task) != TASK_DEAD)
            account((u64)untyped(task));
        else if (!BPF_CORE_READ_BITFIELD(task, on_cpu)) /* its last switch went unseen */
            bpf_map_delete_elem(&threads, &(u64){(u64)untyped(task)});
        return 0;
    }
    if (task->flags & PF_EXITING)
        return 0;

    u32 pid = visible_pid(task);
    if (matches(task))
        add_process(task, pid);
    add_thread(task, pid);

    /* Of a whole host, most processes will never be sampled, so they are not worth reading. */
    struct thread *thread = traced_thread(task);
    if (thread && thread->tid == thread->process.pid && !match_all)
        notify_found(thread->process, task);
    return 0;
}

/* Adds the children of traced processes, and writes the PID of each that is new. */
SEC("iter/task")
int find_children(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task)
        return 0;

    u32 parent_pid = visible_pid(task->real_parent), pid = visible_pid(task);

    if (!bpf_map_lookup_elem(&processes, &parent_pid) || bpf_map_lookup_elem(&processes, &pid))
        return 0;
    add_process(task, pid);
    if (bpf_map_lookup_elem(&processes, &pid))
        bpf_seq_write(ctx->meta->seq, &pid, sizeof(pid));
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    u32 parent_pid = visible_pid(parent), pid = visible_pid(child);

    /* A thread whose exit went unseen may have had this address. */
    if (traced_thread(child))
        bpf_map_delete_elem(&threads, &child);
    if (pid == parent_pid) {
        add_thread(child, pid);
        return 0;
    }

    /* Whatever had this PID before is gone, and its successor may be a stranger. */
    bpf_map_delete_elem(&processes, &pid);

    struct control *now = bpf_map_lookup_elem(&control, &(u32){0});
    if (now && now->launcher_pid && now->launcher_pid == parent_pid) {
        add_process(child, pid);
        return 0;
    }

    struct process_id *traced_parent = bpf_map_lookup_elem(&processes, &parent_pid);
    if (!(traced_parent && follow_children) && !matches(child))
        return 0;
    add_process(child, pid);
    add_thread(child, pid);

    struct thread *thread = traced_thread(child), *forker = traced_thread(parent);
    if (traced_parent && thread)
        notify_fork(*traced_parent, thread->process);
    if (forker && thread)
        note_fork(forker, thread);
    return 0;
}

/*
 * From 6.12 a task can stay on its run queue for a while after it falls asleep. Now and then the
 * kernel is left with a note that it has been queued ever since, and adds the whole sleep to its
 * run delay. But a task that is only now woken cannot have been waiting for a CPU.
 */
SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    u64 asleep_ns = typed_queued_ns(task);
    struct thread *thread = asleep_ns ? traced_thread(task) : NULL;

    if (thread) {
        thread->false_delay_ns += asleep_ns;
        thread->false_queued_ns = asleep_ns;
        thread->false_since = task->sched_info.last_queued;
    }
    return 0;
}

/* The threads that io_uring starts for a process come without a fork event. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_first_wakeup, struct task_struct *task)
{
    if (task->flags & PF_IO_WORKER && !(task->flags & PF_KTHREAD))
        add_thread(task, visible_pid(task));
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
    u32 pid = visible_pid(task);

    if (matches(task))
        add_process(task, pid);
    add_thread(task, pid);

    struct thread *thread = traced_thread(task);
    if (thread) {
        thread->tid = pid;
        choose_row(task, thread, true);
        note_code_size(thread->process, code_pages_of(task));
        notify_exec(thread->process);
    }
    return 0;
}

/* This fires as mmap looks for a free place, and so just before a library is loaded. */
SEC("tp_btf/vm_unmapped_area")
int on_new_mapping(void *ctx)
{
    struct thread *thread = traced_thread(current_task());

    if (thread)
        notice_unloading(thread->process.pid, thread->process.birth);
    return 0;
}

/* The thread stays traced, since freeing its memory and closing its files can take long. */
static __always_inline int leave(struct task_struct *task)
{
    struct thread *thread = traced_thread(task);
    bool is_last = BPF_CORE_READ(task, signal, live.counter) == 0;

    if (thread) {
        account((u64)untyped(task));
        thread->exiting = true;
        note_exit(thread);
        if (is_last)
            notify_exit(thread->process);
    }
    if (is_last)
        bpf_map_delete_elem(&processes, &(u32){visible_pid(task)});
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    return leave(task);
}

/* Linux 7 can preempt a program, and then skips it on that CPU until that run has finished. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit_if_skipped, struct task_struct *task)
{
    struct thread *thread = traced_thread(task);

    return thread && !thread->exiting ? leave(task) : 0;
}

/*
 * The kernel adds to a thread's CPU time only at ticks and switches, so a short thread has next to
 * none until here. This is attached before the probes' programs, which so never see a dead thread.
 */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_last_switch, bool preempt, struct task_struct *prev)
{
    if (typed_task_state(prev) != TASK_DEAD)
        return 0;

    u64 address = (u64)untyped(prev);

    account(address);
    bpf_map_delete_elem(&threads, &address);
    return 0;
}

/* The process is in exec, and is about to take another program's name. */
static __always_inline void end_program(struct task_struct *task, struct thread *thread,
                                        const union comm *next)
{
    const u32 now = bpf_ktime_get_boot_ns() / NS_PER_TICK;
    u32 pid = thread->process.pid;

    note_exec(thread);
    notify_exit(thread->process);
    if (match_comm_head && !is_wanted_name(next)) {
        bpf_map_delete_elem(&threads, &task);
        bpf_map_delete_elem(&processes, &pid);
        return;
    }
    thread->process.birth = larger(now, thread->process.birth + 1);
    thread->tid = pid;
    bpf_map_update_elem(&processes, &pid, &thread->process, BPF_ANY);
    bpf_map_update_elem(&names, &thread->process, next, BPF_ANY);
}

/* This fires just before the name changes. The time so far stays with the old one. */
SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *new_name)
{
    struct thread *thread = traced_thread(task);
    union comm name = {}, old = {};

    bpf_probe_read_kernel_str(name.text, sizeof(name.text), new_name);
    if (thread) {
        account((u64)untyped(task));
        read_process_name(task, &old);
        if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) &&
            (name.words[0] != old.words[0] || name.words[1] != old.words[1]))
            end_program(task, thread, &name);
    } else if (is_wanted_name(&name) && task == BPF_CORE_READ(task, group_leader)) {
        u32 pid = visible_pid(task);
        add_process(task, pid);
        add_thread(task, pid);
    }

    thread = traced_thread(task);
    if (thread)
        thread->row = (u64)pool_of(&name) << POOL_SHIFT | (u32)thread->row;
    return 0;
}

/* Loaded for cgroup targets only. */
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
    if (in_wanted_cgroup(task)) {
        u32 pid = visible_pid(task);
        add_process(task, pid);
        add_thread(task, pid);
    }
    return 0;
}
