/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Times the devices' handlers that interrupt a traced thread. No timer can sample those. */
#pragma once

#include "series.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct irqaction {
    const char *name;
};

#pragma clang attribute pop

struct irq_name {
    char text[32];
};

MAP(irq_names, HASH, u32, struct irq_name, 1024);
/* Handlers do not nest. */
MAP(irq_starts, PERCPU_ARRAY, u32, u64, 1);

SEC("tp_btf/irq_handler_entry")
int on_irq_entry(void *ctx)
{
    u64 *start_ns = bpf_map_lookup_elem(&irq_starts, &(u32){0});

    if (start_ns)
        *start_ns = traced_current_thread() ? bpf_ktime_get_ns() : 0;
    return 0;
}

SEC("tp_btf/irq_handler_exit")
int BPF_PROG(on_irq_exit, int irq, struct irqaction *action)
{
    u64 *start_ns = bpf_map_lookup_elem(&irq_starts, &(u32){0});
    struct thread *thread = start_ns && *start_ns ? traced_current_thread() : NULL;
    if (!thread)
        return 0;

    add_count(thread->process, PROBE_CPU, CPU_INTERRUPTED, (u32)irq, 1,
              bpf_ktime_get_ns() - *start_ns);
    *start_ns = 0;
    if (!bpf_map_lookup_elem(&irq_names, &irq)) {
        struct irq_name name = {};

        bpf_probe_read_kernel_str(name.text, sizeof(name.text), action->name);
        bpf_map_update_elem(&irq_names, &irq, &name, BPF_NOEXIST);
    }
    return 0;
}
