/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Which code touches the new memory of a process that grows. Pages are chosen by their address, so
 * a chosen page that is freed and touched again is seen again, and only its last toucher counts.
 */
#pragma once

#include "fault_kind.h"
#include "stacks.h"

/* A page's label has its place in the order of touches in the bits below these. */
enum page_label {
    LABEL_PAGE = 1 << 18,
    LABEL_HUGE_PAGE = 1 << 19,
    LABEL_PAGE_SHIFT = 32,
};

FOR_PYTHON(enum, page_label);

/* User space writes this anew for each interval. */
struct page_sampler {
    u32 one_in; /* a power of two */
    u32 left;   /* which bounds the cost of a sudden storm */
};

/* By PID. It is empty unless a process grows. */
MAP(growing, HASH, u32, struct page_sampler, 64);

/* As a fault begins. This goes on in a pause, since a touch that went unseen could be the last. */
static __always_inline void choose_page(struct task_struct *task, struct thread *thread,
                                        u64 address)
{
    struct chosen_page *chosen = &thread->of.faults.page;
    u32 pid = thread->process.pid;
    struct page_sampler *sampler = bpf_map_lookup_elem(&growing, &pid);
    u32 left = sampler ? sampler->left : 0;

    chosen->place = 0;
    if (!sampler || !left || (mixed(address / 4096) >> 32) & (sampler->one_in - 1))
        return;
    sampler->left = left - 1;
    *chosen = (struct chosen_page){address, left, anon_pages(task)};
}

/* Global, so that it is verified once and not once for each path that reaches it. */
__noinline int send_page(u32 pid, u32 birth, u64 label)
{
    take_sample((struct process_id){pid, birth}, PROBE_FAULTS, UNCHARGED_SAMPLE, label, 0, 1);
    return 0;
}

/* As it ends. A page that holds data already is a copy or a file's, and adds nothing. */
static __always_inline void sample_page(struct thread *thread, bool from_vmacache)
{
    struct chosen_page *chosen = &thread->of.faults.page;
    u64 label = chosen->address / 4096 << LABEL_PAGE_SHIFT | LABEL_PAGE | chosen->place;
    struct mapping mapping = {};

    chosen->place = 0;
    if (holds_data(chosen->address))
        return;
    if (find_mapping(chosen->address, from_vmacache, &mapping) && mapping.file)
        return;
    if (!coarse_page_count && has_gained_a_huge_page(chosen->anon_pages))
        label |= LABEL_HUGE_PAGE;
    send_page(thread->process.pid, thread->process.birth, label);
}
