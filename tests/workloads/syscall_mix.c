/*
 * Alternates null syscalls with work in user space, and measures for itself what share of its CPU
 * time the syscalls take. Usage: syscall_mix CPU_MILLISECONDS STEPS_OF_WORK_PER_CALL [compare]
 *
 * With `compare`, it also runs the work alone, in turns, so that both see the same machine.
 */
#include "workload.h"

#define ROUNDS 2000

/* Each step needs the last one's result, so that its speed does not depend on the code around it.
 */
static NOINLINE uint64_t work(uint64_t value, long steps)
{
    for (long i = 0; i < steps; i++) {
        value = value * 6364136223846793005ULL + 1;
        __asm__ volatile("" : "+r"(value));
    }
    return value;
}

static NOINLINE long long mix(long steps, bool with_calls)
{
    long long start_ns = cpu_now_ns();
    uint64_t value = 1;

    for (int round = 0; round < ROUNDS; round++) {
        value = work(value, steps);
        if (with_calls)
            syscall(SYS_getppid);
    }
    return cpu_now_ns() - start_ns;
}

int main(int argc, char **argv)
{
    long long limit_ns = atol(argv[1]) * 1000000LL, mixed_ns = 0, alone_ns = 0, calls = 0;
    long steps = atol(argv[2]);

    wait_for_go();
    for (; mixed_ns < limit_ns; calls += ROUNDS) {
        mixed_ns += mix(steps, true);
        if (argc > 3)
            alone_ns += mix(steps, false);
    }
    report("{\"calls\": %lld, \"cpu_ns\": %lld, \"work_ns\": %lld}", calls, mixed_ns, alone_ns);
}
