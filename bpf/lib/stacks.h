/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Sends copies of user stacks to the unwinder, python/native/stacks. Forks, execs and exits
 * go through the same ring, so that it meets each sample with the mappings of that moment.
 */
#pragma once

#include "interpreters.h"
#include "kernel_stacks.h"
#include "precautions.h"
#include "sampler.h"
#include "standing_cost.h"

/* The unit of copying. Larger pages are multiples of it. */
#define STACK_PAGE 4096
#define MAX_STACK_PAGES 27
/* When the stack's top is unknown or out of reach, and more would seldom help. */
#define BLIND_STACK_PAGES 5
#define MAX_LINKS 64
/* As much as a program's stack can spare. */
#define PIECE_BYTES 64
#define LINKS_PER_BATCH 8

/* Beside a probe's number. */
enum sample_option {
    BARE_SAMPLE = 1 << 16,      /* it is to have only its leaf and its kernel frames */
    UNCHARGED_SAMPLE = 1 << 17, /* it has an allowance of its own, and uses none of its probe's */
};

struct frame_link {
    u64 next;
    u64 return_address;
};

struct chain {
    struct frame_link links[MAX_LINKS];
};

struct record_with_stack {
    struct record head;
    struct chain chain;
    u8 pages[][STACK_PAGE];
};

struct page_copy {
    u8 bytes[STACK_PAGE];
};

/* A digest of the layout that each CPU last sent. */
MAP(last_layouts, PERCPU_ARRAY, u32, u64, 1);
/* By probe, since one can interrupt another. The 512 bytes of a program's stack are too few. */
MAP(drafts, PERCPU_ARRAY, u32, struct record_with_stack, PROBE_COUNT);
MAP(fetched_pages, PERCPU_ARRAY, u32, struct page_copy, PROBE_COUNT);

/* How many pages of code each process had when the unwinder last had cause to look. */
MAP(code_sizes, LRU_HASH, struct process_id, u64, 8192);

/* Returns the figure before. */
static __always_inline u64 note_code_size(struct process_id process, u64 code_pages)
{
    u64 *known = bpf_map_lookup_elem(&code_sizes, &process);
    u64 before = known ? *known : 0;

    if (before != code_pages)
        bpf_map_update_elem(&code_sizes, &process, &code_pages, BPF_ANY);
    return before;
}

static __always_inline void read_layout(struct task_struct *task, struct layout *layout)
{
    struct mm_struct___stacks *mm = BPF_CORE_READ((struct task_struct___stacks *)task, mm);

    if (!mm)
        return;
    layout->start_code = BPF_CORE_READ(mm, start_code);
    layout->end_code = BPF_CORE_READ(mm, end_code);
    layout->start_stack = BPF_CORE_READ(mm, start_stack);
    layout->mmap_base = BPF_CORE_READ(mm, mmap_base);
    layout->exe_inode = BPF_CORE_READ(mm, exe_file, f_inode, i_ino);
    layout->code_pages = BPF_CORE_READ(mm, exec_vm);
}

/*
 * A wake-up costs the target more than the copy does, so the reader mostly comes by itself. It
 * is woken when the ring is filling, and for a layout that it may have to read before an exit.
 */
static __always_inline u64 wakeup_flag(const struct layout *layout, u64 queued_bytes)
{
    u64 *last = bpf_map_lookup_elem(&last_layouts, &(u32){0});
    u64 digest = layout->start_stack + layout->code_pages;

    if (takes(PRECAUTION_NO_WAKEUPS))
        return BPF_RB_NO_WAKEUP;
    if (!last || (*last == digest && queued_bytes < RING_BYTES / 16))
        return BPF_RB_NO_WAKEUP;
    *last = digest;
    return BPF_RB_FORCE_WAKEUP;
}

/*
 * From the stack pointer's page to the stack's top. The first thread's top is known, and the C
 * libraries put another thread's control block just above its stack.
 */
static __always_inline u32 stack_pages_in_use(const struct record *record)
{
    u64 first_page = record->registers.sp / STACK_PAGE;
    u64 to_main_top = record->layout.start_stack / STACK_PAGE - first_page;
    u64 to_thread_top = record->thread_pointer / STACK_PAGE - first_page;
    u64 to_top = to_main_top < to_thread_top ? to_main_top : to_thread_top;

    return to_top < MAX_STACK_PAGES ? to_top + 1 : BLIND_STACK_PAGES;
}

/*
 * What a signal's handler interrupted lies on the usual stack. Its depth is not known, so this
 * takes the top. Without branches, each of which would have the verifier go through the copying
 * again.
 */
static __always_inline u32 pages_of_both_stacks(struct record *record)
{
    const s64 MOST_HANDLER_PAGES = 8, USUAL_PAGES = 10;
    struct task_struct___stacks *task = (void *)current_task();
    u64 base = BPF_CORE_READ(task, sas_ss_sp), end = base + BPF_CORE_READ(task, sas_ss_size);
    u64 sp = record->registers.sp;
    s64 handler_pages = (end - 1) / STACK_PAGE - sp / STACK_PAGE + 1;
    u64 in_handler =
        ~ones_if_negative((sp - base) | (end - 1 - sp) | (MOST_HANDLER_PAGES - handler_pages));
    u64 in_later_thread =
        ones_if_negative(-(s64)(u32)(BPF_CORE_READ(task, pid) ^ BPF_CORE_READ(task, tgid)));
    u64 top = (record->thread_pointer & in_later_thread) |
              (record->layout.start_stack & ~in_later_thread);

    record->second_stack =
        ((top / STACK_PAGE + 1 - USUAL_PAGES) * STACK_PAGE + handler_pages) & in_handler;
    return ((handler_pages + USUAL_PAGES) & in_handler) |
           (stack_pages_in_use(record) & ~in_handler);
}

/* Adds some links to the probe's draft, and returns the next, or 0. */
__noinline u64 follow_some_links(u32 probe, u64 link)
{
    struct record_with_stack *draft = bpf_map_lookup_elem(&drafts, &probe);

    for (int i = 0; draft && link && i < LINKS_PER_BATCH; i++) {
        struct frame_link copy; /* on the program's stack: see fetch_page */

        if (bpf_probe_read_user(&copy, sizeof(copy), (void *)link))
            return 0;
        draft->chain.links[draft->head.links++ % MAX_LINKS] = copy;
        link = copy.next;
    }
    return link;
}

/*
 * Frame pointers reach what the copy cannot: a deeper stack, or the goroutine under Go's own.
 * Global and into scratch space, so that the loop is verified once and not for each record size.
 */
__noinline int follow_links(u32 probe, u64 link)
{
    for (int i = 0; link && i < MAX_LINKS / LINKS_PER_BATCH; i++)
        link = follow_some_links(probe, link);
    return 0;
}

/*
 * Some kernels take vmap_area_lock to check where a read of user memory goes, unless that is the
 * thread's own stack. In the scheduler that can deadlock, so this takes a page there in pieces.
 * Global and into scratch space, so that the loop is verified once.
 */
__noinline int fetch_page(u32 probe, u64 address)
{
    struct page_copy *page = bpf_map_lookup_elem(&fetched_pages, &probe);
    u64 piece[PIECE_BYTES / 8];

    if (!takes(PRECAUTION_GUARD_USER_READS) || !page)
        return 0;
#pragma nounroll
    for (u64 at = 0; at < STACK_PAGE; at += sizeof(piece)) {
        barrier_var(at);
        bpf_probe_read_user(piece, sizeof(piece), (void *)address + at);
        bpf_probe_read_kernel(page->bytes + at, sizeof(piece), piece);
    }
    return 0;
}

/* The address of one of the pages that the probe's draft is to have, or 0 after the last. */
__noinline u64 page_to_copy(u32 probe, u64 place)
{
    struct record *record = bpf_map_lookup_elem(&drafts, &probe);
    if (!record || place >= record->pages)
        return 0;

    u64 first_pages = record->second_stack % STACK_PAGE;

    if (first_pages && place >= first_pages)
        return record->second_stack - first_pages + (place - first_pages) * STACK_PAGE;
    return (record->registers.sp / STACK_PAGE + place) * STACK_PAGE;
}

/* Sends the probe's draft with its pages. One that cannot be read is zeroed. */
static __always_inline bool send_draft(u32 probe, u64 wakeup, u64 room)
{
    struct record_with_stack *draft = bpf_map_lookup_elem(&drafts, &probe);
    struct page_copy *fetched = bpf_map_lookup_elem(&fetched_pages, &probe);
    struct record_with_stack *out =
        draft && fetched ? bpf_ringbuf_reserve(&samples, sizeof(*out) + room * STACK_PAGE, 0)
                         : NULL;
    if (!out)
        return false;

    bpf_probe_read_kernel(out, sizeof(*out), draft);
#pragma nounroll
    for (u64 i = 0; i < room; i++) {
        barrier_var(i); /* with a moving pointer instead, Linux 7 verifies the program anew */

        u64 address = page_to_copy(probe, i);
        if (!address)
            break;
        if (takes(PRECAUTION_GUARD_USER_READS)) {
            fetch_page(probe, address);
            bpf_probe_read_kernel(out->pages[i], STACK_PAGE, fetched);
        } else {
            bpf_probe_read_user(out->pages[i], STACK_PAGE, (void *)address);
        }
    }
    bpf_ringbuf_submit(out, wakeup);
    return true;
}

/*
 * The verifier wants a constant size for a reservation, so they come in steps. Each has a global
 * function: if they shared their code, Linux 7 would verify the whole program anew for each.
 */
#define EACH_ROOM(DO) DO(2) DO(3) DO(5) DO(8) DO(14) DO(MAX_STACK_PAGES)
#define DEFINE_SENDER(room)                                                                        \
    __noinline int send_in_##room(u32 probe, u64 wakeup)                                           \
    {                                                                                              \
        return send_draft(probe, wakeup, room);                                                    \
    }
EACH_ROOM(DEFINE_SENDER)

static __always_inline bool send_with_pages(u32 probe, u64 wakeup, u32 pages)
{
#define SEND_IF_IT_FITS(room)                                                                      \
    if (pages <= room)                                                                             \
        return send_in_##room(probe, wakeup);
    EACH_ROOM(SEND_IF_IT_FITS)
    return false;
}

/* One library can take the place of another of its size, which only the dip in between shows. */
__noinline int notice_unloading(u32 pid, u32 birth)
{
    struct mm_struct___stacks *mm =
        BPF_CORE_READ((struct task_struct___stacks *)current_task(), mm);
    struct record record = {.kind = RECORD_UNLOAD, .process = {pid, birth}};
    u64 code_pages = BPF_CORE_READ(mm, exec_vm);
    bool mid_exec = !BPF_CORE_READ(mm, start_code);

    if (takes(PRECAUTION_NO_RING))
        return 0;
    if (mid_exec || code_pages >= note_code_size(record.process, code_pages))
        return 0;
    bpf_ringbuf_output(&samples, &record, sizeof(record), BPF_RB_NO_WAKEUP);

    /* The next sample must wake the reader, though its layout may look like the last. */
    u64 *last = bpf_map_lookup_elem(&last_layouts, &(u32){0});

    if (last)
        *last = 0;
    return 0;
}

/* Global, so that it is verified once and not once for each path that reaches it. */
__noinline int send_sample(u32 pid, u32 birth, u64 probe_and_kernel_stack, u64 label, u64 weight_ns)
{
    const u32 probe = (u16)probe_and_kernel_stack;
    const bool bare = takes(PRECAUTION_GUARD_USER_READS) && probe_and_kernel_stack & BARE_SAMPLE;
    const u64 COST_IN_A_CROWDED_RING = 16;
    struct record_with_stack *draft = bpf_map_lookup_elem(&drafts, &probe);
    if (!draft)
        return 0;

    struct record *record = &draft->head;

    *record = (struct record){
        .kind = RECORD_SAMPLE,
        .probe = probe,
        .process = {pid, birth},
        .label = label,
        .weight_ns = weight_ns,
        .thread_pointer = thread_pointer_of(current_task()),
        .kernel_stack = probe_and_kernel_stack >> 32,
    };
    u64 queued_bytes = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);

    if (!(probe_and_kernel_stack & UNCHARGED_SAMPLE))
        charge_sampler(probe, weight_ns,
                       queued_bytes > RING_BYTES / 2 ? COST_IN_A_CROWDED_RING : 1);
    read_layout(current_task(), &record->layout);
    read_user_frame(user_regs(current_task()), &record->registers);

    u64 wakeup = wakeup_flag(&record->layout, queued_bytes);
    /* The last of the ring is kept for bare records, which still carry the leaf and the weight. */
    if (!bare && queued_bytes < RING_BYTES - RING_BYTES / 16) {
        record->pages = pages_of_both_stacks(record);
        follow_links(probe, record->registers.fp);
        if (send_with_pages(probe, wakeup, record->pages))
            return 0;
        record->pages = record->links = 0;
    }
    if (bpf_ringbuf_output(&samples, record, sizeof(*record), wakeup))
        count_drop(DROP_STACKS);
    return 0;
}

static __always_inline void take_sample(struct process_id process, u32 probe, u32 options,
                                        u64 label, u32 kernel_stack, u64 weight_ns)
{
    struct activity *runs = bpf_map_lookup_elem(&activity, &(u32){probe});
    u64 start_ns = bpf_ktime_get_ns();

    if (process.pid && !takes(PRECAUTION_NO_RING)) { /* 0 is mitrace, timing its own probes */
        notice_unloading(process.pid, process.birth);

        u32 frames =
            options & BARE_SAMPLE ? 0 : send_interpreter_frames(process.pid, process.birth, probe);
        if (!(options & UNCHARGED_SAMPLE))
            charge_frames(probe, frames);
        send_sample(process.pid, process.birth, probe | options | (u64)kernel_stack << 32, label,
                    weight_ns);
    }

    u64 took_ns = bpf_ktime_get_ns() - start_ns;

    if (runs)
        runs->sampling_ns += took_ns;
    if (probe != PROBE_CPU) /* whose whole program is timed */
        charge_stack(process.pid, process.birth, took_ns);
}

/*
 * An interrupt has a stack of its own, so there even fetch_page's detour takes the lock. That is
 * safe only if it interrupted user code, which holds no lock.
 */
static __always_inline u32 options_if(bool may_interrupt_kernel)
{
    return takes(PRECAUTION_GUARD_USER_READS) && may_interrupt_kernel ? BARE_SAMPLE : 0;
}

/* Sends the current task's user stack. The three numbers come back with its frames. */
static __always_inline void sample_stack(struct process_id process, u32 probe, u64 label,
                                         u32 kernel_stack, u64 weight_ns)
{
    /* thp takes stacks as pages are allocated, which interrupts do too. */
    take_sample(process, probe, options_if(probe == PROBE_THP), label, kernel_stack, weight_ns);
}

/* A lost notice only costs the reader a look at /proc: each sample carries its own layout. */
static __always_inline void send_notice(struct record *record, struct task_struct *task)
{
    if (takes(PRECAUTION_NO_RING))
        return;
    read_layout(task, &record->layout);
    record->thread_pointer = thread_pointer_of(task);
    /* Where stacks are few, most short programs will have none, and the first can wake it. */
    bpf_ringbuf_output(&samples, record, sizeof(*record),
                       stack_rate_halvings() ? BPF_RB_NO_WAKEUP : wakeup_flag(&record->layout, 0));
}

/* The process ran before it was traced. */
static __always_inline void notify_found(struct process_id process, struct task_struct *task)
{
    send_notice(&(struct record){.kind = RECORD_FOUND, .process = process}, task);
}

/* Call this in the parent. */
static __always_inline void notify_fork(struct process_id parent, struct process_id child)
{
    send_notice(&(struct record){.kind = RECORD_FORK, .process = child, .parent = parent},
                current_task());
}

static __always_inline void notify_exec(struct process_id process)
{
    send_notice(&(struct record){.kind = RECORD_EXEC, .process = process}, current_task());
}

static __always_inline void notify_exit(struct process_id process)
{
    struct record record = {.kind = RECORD_EXIT, .process = process};

    if (!takes(PRECAUTION_NO_RING))
        bpf_ringbuf_output(&samples, &record, sizeof(record), BPF_RB_NO_WAKEUP);
}
