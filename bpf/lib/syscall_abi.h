/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which syscall a task is in. 32-bit tasks have numbers of their own. */
#pragma once

#include "kernel.h"

enum call_bits {
    COMPAT_SHIFT = 32,
    ERRNO_SHIFT = 48, /* a row is a call's id, with the errno of a failure above it */
};

#define CALL_COMPAT (1ULL << COMPAT_SHIFT)
#define NO_CALL (~0ULL)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct seccomp {
    int mode;
};

struct task_struct___syscalls {
    u64 start_time;
    struct seccomp seccomp;
};

#pragma clang attribute pop

enum bpf_func_id___syscalls {
    BPF_FUNC_get_current_task_btf___syscalls = 158,
};

/* On x86 this is set for each call, so it also tells `int 0x80` from `syscall` in one process. */
#ifdef __TARGET_ARCH_x86
#define ABI_FLAGS thread_info.status
#define ABI_COMPAT_BIT 1 /* TS_COMPAT */
#define SAVED_NUMBER orig_ax
#else
#define ABI_FLAGS thread_info.flags
#define ABI_COMPAT_BIT 22 /* TIF_32BIT */
#define SAVED_NUMBER syscallno
#endif

static __always_inline u64 call_id(u32 number, u64 abi_flags)
{
    return number | (abi_flags >> ABI_COMPAT_BIT & 1) * CALL_COMPAT;
}

/* Since 5.11 the flags can be loaded directly, which spares every syscall a helper's copy. */
static __always_inline u64 current_call(struct task_struct *task, u32 number)
{
    if (bpf_core_enum_value_exists(enum bpf_func_id___syscalls,
                                   BPF_FUNC_get_current_task_btf___syscalls))
        return call_id(number, bpf_get_current_task_btf()->ABI_FLAGS);
    return call_id(number, BPF_CORE_READ(task, ABI_FLAGS));
}

/* A task that came into the kernel through an interrupt or a fault has the number -1. */
static __always_inline u64 call_in(struct task_struct *task, struct pt_regs *regs)
{
    s32 number = BPF_CORE_READ(regs, SAVED_NUMBER);

    return number < 0 ? NO_CALL : call_id(number, BPF_CORE_READ(task, ABI_FLAGS));
}

/* The first four arguments of the call that a task is in. */
static __always_inline void read_arguments(struct pt_regs *regs, u64 call, u64 arguments[4])
{
#ifdef __TARGET_ARCH_x86
    bool compat = call & CALL_COMPAT;

    arguments[0] = compat ? (u32)BPF_CORE_READ(regs, bx) : BPF_CORE_READ(regs, di);
    arguments[1] = compat ? (u32)BPF_CORE_READ(regs, cx) : BPF_CORE_READ(regs, si);
    arguments[2] = BPF_CORE_READ(regs, dx);
    arguments[3] = compat ? (u32)BPF_CORE_READ(regs, si) : BPF_CORE_READ(regs, r10);
#else
    arguments[0] = BPF_CORE_READ(regs, orig_x0);
    arguments[1] = BPF_CORE_READ(regs, regs[1]);
    arguments[2] = BPF_CORE_READ(regs, regs[2]);
    arguments[3] = BPF_CORE_READ(regs, regs[3]);
#endif
}

static __always_inline u64 born_ns(struct task_struct *task)
{
    return BPF_CORE_READ((struct task_struct___syscalls *)task, start_time);
}

static __always_inline u32 seccomp_mode(struct task_struct *any_task)
{
    struct task_struct___syscalls *task = (void *)any_task;

    return bpf_core_field_exists(task->seccomp) ? BPF_CORE_READ(task, seccomp.mode) : 0;
}
