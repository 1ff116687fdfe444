/* A server under steady load: it faults at a set rate until killed. Usage: paced_faults PER_SECOND
 */
#include "workload.h"

#define TICKS_PER_SECOND 100

int main(int argc, char **argv)
{
    size_t size = atol(argv[1]) / TICKS_PER_SECOND * PAGE;

    wait_for_go();
    /* Ticks lie on a fixed grid, so one that is late does not slow the rate. */
    for (long long due_ns = now_ns();; due_ns += 1000000000 / TICKS_PER_SECOND) {
        struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};

        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        touch_new_memory(size);
    }
}
