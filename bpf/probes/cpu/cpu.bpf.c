// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Samples what the traced threads run. The total that the samples divide is the kernel's own. */
#include "interrupts.h"
#include "stacks.h"

enum sample_label {
    TID_BITS = 22,
    TIME_SHIFT = 16, /* which leaves room for nine years */
};

FOR_PYTHON(enum, cpu_series);
FOR_PYTHON(enum, sample_label);

const volatile u64 period_ns;
/* Each sample then says when it was taken, and of which thread. Otherwise like ones are summed. */
const volatile bool dates_samples;

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *ctx)
{
    struct thread *thread = traced_thread(current_task());
    if (!thread)
        return 0;

    u64 weight_ns = sample_weight(PROBE_CPU, period_ns);
    if (weight_ns) {
        u64 start_ns = bpf_ktime_get_ns();
        bool in_kernel = (s64)ctx->regs[PERF_REG_IP] < 0;
        u64 label = dates_samples ? start_ns >> TIME_SHIFT << TID_BITS | thread->tid : 0;

        take_sample(thread->process, PROBE_CPU, options_if(in_kernel), label,
                    in_kernel ? current_kernel_stack(ctx) : 0, weight_ns);
        add_amount(thread->process, PROBE_CPU, CPU_SAMPLES, bpf_ktime_get_ns() - start_ns);
    }
    return 0;
}
