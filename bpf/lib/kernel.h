/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The kernel types that every probe needs, and accessors where kernels differ. Only the fields
 * in use are listed: libbpf finds their real offsets in the running kernel's BTF.
 */
#pragma once

#include "uapi.h"
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    s64 counter;
} atomic64_t;

#ifdef __TARGET_ARCH_x86
struct pt_regs {
    unsigned long bp, bx, cx, dx, si, di, r10, orig_ax, ip, cs, sp;
};
#else
struct pt_regs {
    u64 regs[31], sp, pc, pstate, orig_x0;
    s32 syscallno;
};
#endif

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct rw_semaphore {
    atomic64_t count;
};

struct mm_struct {
    struct rw_semaphore mmap_lock;
    struct task_struct *owner;
    unsigned long exec_vm, start_brk, brk, start_stack;
};

struct kernfs_node {
    u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct signal_struct {
    atomic_t live;
};

struct rq {
    u64 clock;
};

struct cfs_rq {
    struct rq *rq;
};

struct sched_entity {
    u64 sum_exec_runtime;
    struct cfs_rq *cfs_rq;
};

struct sched_info {
    u64 pcount, run_delay, last_queued;
};

struct task_io_accounting {
    u64 syscr, syscw;
};

struct thread_info {
    unsigned long flags;
    u32 status;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    void *stack;
    u8 on_cpu;
    unsigned int flags;
    int wake_cpu; /* the one that it is on, or was on last */
    struct sched_entity se;
    struct sched_info sched_info;
    struct mm_struct *mm;
    unsigned in_execve : 1;
    unsigned in_iowait : 1;
    unsigned frozen : 1;
    struct task_struct *group_leader;
    struct task_struct *real_parent;
    struct pid *thread_pid;
    unsigned long nvcsw, nivcsw, min_flt, maj_flt;
    u64 start_boottime, utime, stime;
    struct task_io_accounting ioac;
    char comm[16];
    int *clear_child_tid;
    struct nameidata *nameidata;
    struct files_struct *files;
    struct signal_struct *signal;
    struct css_set *cgroups;
    unsigned long numa_faults_locality[3];
};

/* Under PREEMPT_RT, which builds the semaphore on a mutex that passes priority on. */
struct rwbase_rt {
    atomic_t readers;
};

struct rw_semaphore___rt {
    struct rwbase_rt rwbase;
};

/* Before 5.14's "sched: Change task_struct::state". */
struct task_struct___with_state {
    long state;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

enum bpf_func_id {
    BPF_FUNC_get_current_task_btf = 158,
    BPF_FUNC_task_pt_regs = 175,
};

#define TASK_INTERRUPTIBLE 0x1
#define TASK_DEAD 0x80
#define TASK_KILLABLE 0x102
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000

static __always_inline struct task_struct *current_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

/*
 * For hot paths. From 5.11 the verifier can know the current task's type, and then LOAD reads a
 * field with a plain load where BPF_CORE_READ calls a helper.
 */
#define TYPED_TASKS bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf)
#define LOAD(pointer, field) (TYPED_TASKS ? (pointer)->field : BPF_CORE_READ(pointer, field))

static __always_inline struct task_struct *typed_current_task(void)
{
    return TYPED_TASKS ? bpf_get_current_task_btf() : current_task();
}

static __always_inline u32 task_state(struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return BPF_CORE_READ(task, __state);
    return BPF_CORE_READ((struct task_struct___with_state *)task, state);
}

/* Each `typed_` function is for a task whose type the verifier knows, and calls no helper. */
static __always_inline u32 typed_task_state(struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return ((struct task_struct___with_state *)task)->state;
}

/* At sched_switch: is `prev` leaving the CPU to wait for something other than a CPU? */
static __always_inline bool going_to_sleep(bool preempt, struct task_struct *prev)
{
    return !preempt && typed_task_state(prev) != 0;
}

/* For how long a runnable task has now been queued. Its run delay gains that only once it runs. */
static __always_inline u64 queued_ns(struct task_struct *task)
{
    if (!bpf_core_field_exists(task->sched_info.last_queued) ||
        !bpf_core_field_exists(task->se.cfs_rq))
        return 0;

    u64 since_ns = BPF_CORE_READ(task, sched_info.last_queued);
    s64 waited_ns = since_ns ? BPF_CORE_READ(task, se.cfs_rq, rq, clock) - since_ns : 0;
    return waited_ns > 0 ? waited_ns : 0;
}

static __always_inline u64 typed_queued_ns(struct task_struct *task)
{
    if (!bpf_core_field_exists(task->sched_info.last_queued) ||
        !bpf_core_field_exists(task->se.cfs_rq))
        return 0;

    u64 since_ns = task->sched_info.last_queued;
    s64 waited_ns = since_ns ? task->se.cfs_rq->rq->clock - since_ns : 0;
    return waited_ns > 0 ? waited_ns : 0;
}

/*
 * At sched_switch: is this sleeper queued for its address-space lock? The mmap_lock tracepoints
 * would say so too, but 5.10 lacks them and they slow every fault on the host.
 */
static __always_inline bool waits_for_mmap_lock(struct task_struct *task)
{
    const s64 RWSEM_FLAG_WAITERS = 1 << 1;

    if (task_state(task) & TASK_INTERRUPTIBLE || BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
        return false;

    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    if (bpf_core_field_exists(mm->mmap_lock.count))
        return BPF_CORE_READ(mm, mmap_lock.count.counter) & RWSEM_FLAG_WAITERS;
    /* The count is negative until a writer comes, and only then does anybody wait. */
    struct rw_semaphore___rt *lock = (void *)mm + bpf_core_field_offset(mm->mmap_lock);
    return BPF_CORE_READ(lock, rwbase.readers.counter) >= 0;
}

/* What one controller keeps for the task's cgroup. */
static __always_inline void *cgroup_state(struct task_struct *task, u64 controller)
{
    void *states = BPF_CORE_READ(task, cgroups), *state = NULL;

    states += bpf_core_field_offset(struct css_set, subsys);
    bpf_probe_read_kernel(&state, sizeof(state), states + sizeof(state) * controller);
    return state;
}

/* 16 KB, or a page where that is more. The loader sets it. */
const volatile u64 kernel_stack_bytes;

/* The registers that a task saved on entering the kernel. The verifier must know `task`'s type. */
static __always_inline struct pt_regs *saved_regs(struct task_struct *task)
{
    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
        return (struct pt_regs *)bpf_task_pt_regs(task);
    /* Before 5.15 there is no helper, and they lie at the very top of the kernel stack. */
    return BPF_CORE_READ(task, stack) + kernel_stack_bytes - bpf_core_type_size(struct pt_regs);
}

/* The same for the current task. */
static __always_inline struct pt_regs *user_regs(struct task_struct *task)
{
    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
        return saved_regs(bpf_get_current_task_btf());
    return saved_regs(task);
}

struct user_frame {
    u64 ip, sp, fp, lr;
};

static __always_inline void read_user_frame(struct pt_regs *regs, struct user_frame *frame)
{
    frame->sp = BPF_CORE_READ(regs, sp);
#ifdef __TARGET_ARCH_x86
    frame->ip = BPF_CORE_READ(regs, ip);
    frame->fp = BPF_CORE_READ(regs, bp);
    frame->lr = 0;
#else
    frame->ip = BPF_CORE_READ(regs, pc);
    frame->fp = BPF_CORE_READ(regs, regs[29]);
    frame->lr = BPF_CORE_READ(regs, regs[30]);
#endif
}

/* A hash, whose best bits are the high ones. */
static __always_inline u64 mixed(u64 value)
{
    return (value ^ value >> 32) * 0x9e3779b97f4a7c15;
}

/* A pointer as a mere number, which is how global functions take it. */
static __always_inline void *untyped(const void *pointer)
{
    void *address = NULL;

    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}
