/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Looking at the current task's memory: the mapping behind an address, its file, and its pages. */
#pragma once

#include "files.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_flags;
    struct anon_vma *anon_vma;
    struct file *vm_file;
};

/* Before 6.1's "mm: remove vmacache". */
struct vmacache {
    struct vm_area_struct *vmas[4];
};

struct task_struct___with_vmacache {
    struct vmacache vmacache;
};

/* Before and after 6.2's "mm: convert mm's rss stats into percpu_counter". */
struct mm_rss_stat {
    atomic64_t count[4];
};

struct mm_struct___atomic_rss {
    struct mm_rss_stat rss_stat;
};

struct percpu_counter {
    s64 count;
};

struct mm_struct___percpu_rss {
    struct percpu_counter rss_stat[4];
};

#pragma clang attribute pop

#define VM_WRITE 0x2
#define VM_SHARED 0x8
#define VM_GROWSDOWN 0x100
#define VM_HUGETLB 0x400000
#define MM_ANONPAGES 1

/* The process's anonymous pages. Small pages reach this counter in batches, huge ones at once. */
static __always_inline s64 anon_pages(struct task_struct *task)
{
    void *mm = LOAD(task, mm);

    /* Not LOAD: 6.1's verifier cannot follow a plain load into an array of a typedef's structs. */
    if (bpf_core_type_exists(struct mm_rss_stat))
        return BPF_CORE_READ((struct mm_struct___atomic_rss *)mm,
                             rss_stat.count[MM_ANONPAGES].counter);
    return LOAD((struct mm_struct___percpu_rss *)mm, rss_stat[MM_ANONPAGES].count);
}

/* A read from BPF never faults a page in, so it succeeds only if the page is mapped already. */
static __always_inline bool page_is_mapped(u64 address)
{
    char byte;

    return bpf_probe_read_user(&byte, 1, (void *)address) == 0;
}

/* Is there anything but zeros in the cache line at `address`? The bytes go no further. */
static __always_inline bool holds_data(u64 address)
{
    u64 line[8];

    bpf_probe_read_user(line, sizeof(line), (void *)(address & ~63ULL));
    return line[0] | line[1] | line[2] | line[3] | line[4] | line[5] | line[6] | line[7];
}

static __always_inline bool covers(const struct mapping *mapping, u64 address)
{
    return mapping->start <= address && address < mapping->end;
}

static long copy_mapping(struct task_struct *task, struct vm_area_struct *vma, void *to)
{
    *(struct mapping *)to = (struct mapping){
        .start = BPF_CORE_READ(vma, vm_start),
        .end = BPF_CORE_READ(vma, vm_end),
        .file = BPF_CORE_READ(vma, vm_file),
        .flags = BPF_CORE_READ(vma, vm_flags),
        .written = BPF_CORE_READ(vma, anon_vma) != NULL,
    };
    return 0;
}

/*
 * Fills `found` with the mapping that just faulted at `address`, where it can without waiting.
 * `from_vmacache` must be a constant: 5.10 refuses bpf_find_vma's callback even in dead code.
 */
static __always_inline bool find_mapping(u64 address, bool from_vmacache, struct mapping *found)
{
    if (!from_vmacache)
        return bpf_find_vma(bpf_get_current_task_btf(), address, copy_mapping, found, 0) == 0;

    struct task_struct___with_vmacache *task = (void *)current_task();
    struct vm_area_struct *vmas[4];

    bpf_core_read(vmas, sizeof(vmas), &task->vmacache.vmas);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (!vmas[i])
            continue;
        copy_mapping(NULL, vmas[i], found);
        if (covers(found, address))
            return true;
    }
    return false;
}
