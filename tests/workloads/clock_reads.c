/*
 * Reads a clock over and over. Usage: clock_reads CPU_MILLISECONDS [cpu]
 *
 * With `cpu` it is the thread's CPU time, which takes a syscall on every clock source.
 */
#include "workload.h"

#define BATCH 2000

static NOINLINE void take_timestamps(clockid_t clock)
{
    struct timespec now;

    for (int i = 0; i < BATCH; i++)
        clock_gettime(clock, &now);
}

int main(int argc, char **argv)
{
    long count = 0;

    wait_for_go();
    for (long long end_ns = cpu_now_ns() + atol(argv[1]) * 1000000LL; cpu_now_ns() < end_ns;) {
        take_timestamps(argc > 2 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC);
        count += BATCH;
    }
    report("{\"count\": %ld}", count);
}
