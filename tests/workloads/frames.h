/* What the workloads that test stacks share. */
#pragma once

#include "workload.h"

/* A function that keeps its name and its frame: never inlined, cloned, merged or tail-called. */
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

FRAME static void touch_pages(size_t pages)
{
    char *memory = small_pages(pages * PAGE);

    touch(memory, pages * PAGE);
    munmap(memory, pages * PAGE);
}

/* Stacks are sampled by time, so these workloads run for a time and not for a count. */
static inline long cpu_ms_so_far(void)
{
    struct timespec own;
    struct rusage children;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    return (own.tv_sec + children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1000 +
           (own.tv_nsec / 1000 + children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1000;
}
