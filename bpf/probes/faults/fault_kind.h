/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What kind of fault was that? Tracepoints could tell, but they would slow the faults of every
 * process on the host, and arm64 has none for copy-on-write. So this looks at the result instead.
 */
#pragma once

#include "memory.h"

/* A huge page has at least 512 small ones, and batching can hide some of them. */
#define HUGE_PAGE_MIN_PAGES 384
/* No machine clears 2 MB sooner, so growth during a shorter fault is another thread's. */
#define HUGE_PAGE_MIN_NS 5000
#define MAPPING_FRESH_NS 1000000
/* Asking about an unmapped page costs an exception, so we ask only this often without a reason. */
#define ASK_EVERY 64
/* Reading a page costs a quarter of all that we add, so in a long row of new ones we skip most. */
#define LONG_ROW 16
#define READ_EVERY 8

const volatile bool numa_balancing;
/* With hundreds of CPUs, a batch of the count of pages is as large as a huge page. */
const volatile bool coarse_page_count;

enum before {
    NOT_ASKED,
    WAS_MAPPED,
    WAS_UNMAPPED,
};

static __always_inline u16 numa_faults(struct task_struct *task)
{
    if (!numa_balancing || !bpf_core_field_exists(task->numa_faults_locality))
        return 0;
    return LOAD(task, numa_faults_locality[0]) + LOAD(task, numa_faults_locality[1]);
}

static __always_inline void gather_clues(struct clues *clues, struct task_struct *task, u64 address)
{
    clues->anon_pages = anon_pages(task);
    clues->numa_faults = numa_faults(task);
    if (clues->ask_in) {
        clues->ask_in--;
        clues->before = NOT_ASKED;
    } else {
        clues->ask_in = ASK_EVERY;
        clues->before = page_is_mapped(address) ? WAS_MAPPED : WAS_UNMAPPED;
    }
}

static __always_inline void refresh_mapping(struct clues *clues, u64 address, u64 now_ns,
                                            bool from_vmacache)
{
    struct mapping found = {};

    if (covers(&clues->mapping, address) && now_ns < clues->mapping_expires_ns)
        return;
    if (find_mapping(address, from_vmacache, &found)) {
        clues->mapping = found;
        clues->mapping_expires_ns = now_ns + MAPPING_FRESH_NS;
    } else if (!covers(&clues->mapping, address)) {
        clues->mapping = (struct mapping){};
    }
}

static __always_inline enum cause file_fault_kind(struct clues *clues, bool major)
{
    if ((clues->mapping.flags & (VM_WRITE | VM_SHARED)) != VM_WRITE || major)
        return CAUSE_FILE;
    if (clues->mapping.written)
        return CAUSE_COW;
    clues->mapping_expires_ns = 0; /* the next fault may be its first write */
    return CAUSE_FILE;
}

/*
 * The faulting write has not run again yet, so a new page holds zeros and a copied one holds
 * data. That misjudges copies of zeros and pages back from swap, so on seeing data, or a page that
 * was mapped, we ask outright at the next fault. That is cheap just when the answer is yes.
 */
static __always_inline enum cause anon_fault_kind(struct clues *clues, u64 address, bool major,
                                                  bool waited)
{
    u32 page = address / 4096;
    u32 row = page == clues->last_page + 1 && !major && !waited ? clues->new_in_a_row : 0;
    bool goes_on = row >= LONG_ROW && row % READ_EVERY;

    clues->last_page = page;
    clues->new_in_a_row = row + 1;
    if (clues->before != WAS_MAPPED && (goes_on || !holds_data(address)))
        return CAUSE_ANON;

    clues->new_in_a_row = 0;
    clues->ask_in = 0;
    if (clues->before == WAS_MAPPED)
        return CAUSE_COW;
    if (major) /* without a wait, this is swap that works on the CPU, such as zram */
        return waited ? CAUSE_ANON : CAUSE_IO;
    if (!clues->mapping.end)
        return CAUSE_UNKNOWN;
    return clues->before == NOT_ASKED ? CAUSE_COW : CAUSE_ANON;
}

/* Global, since the verifier searches all of the kernel's types at each of these loads. */
__noinline int has_gained_a_huge_page(u32 anon_pages_before)
{
    return (s32)(anon_pages(typed_current_task()) - anon_pages_before) >= HUGE_PAGE_MIN_PAGES;
}

static __always_inline bool got_huge_page(struct clues *clues, u64 address)
{
    const u64 NEXT_DOOR = 4096, OTHER_HALF = 1 << 20;

    if (!coarse_page_count)
        return has_gained_a_huge_page(clues->anon_pages);
    return clues->before != WAS_MAPPED && !holds_data(address) &&
           page_is_mapped(address ^ NEXT_DOOR) && page_is_mapped(address ^ OTHER_HALF) &&
           page_is_mapped(address | (2 * OTHER_HALF - 1));
}

static __always_inline enum cause fault_kind(struct clues *clues, struct task_struct *task,
                                             u64 address, u64 work_ns, bool major, bool waited,
                                             bool compacted)
{
    if (clues->mapping.flags & VM_HUGETLB)
        return CAUSE_HUGE_PAGE;
    if (numa_faults(task) != clues->numa_faults)
        return CAUSE_NUMA;
    if (clues->mapping.file)
        return file_fault_kind(clues, major);
    /* Even if it got none: draining every CPU's free lists between tries dwarfs a small fault. */
    if (compacted)
        return CAUSE_HUGE_PAGE;
    if (work_ns >= HUGE_PAGE_MIN_NS && got_huge_page(clues, address))
        return CAUSE_HUGE_PAGE;
    return anon_fault_kind(clues, address, major, waited);
}
