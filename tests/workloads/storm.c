/*
 * As many faults or null syscalls as it can make. Usage: storm faults|syscalls MILLISECONDS
 * It runs once for each line of input.
 */
#include "workload.h"

#include <poll.h>

static NOINLINE long fault_batch(char *memory)
{
    touch(memory, MB);
    madvise(memory, MB, MADV_DONTNEED);
    return MB / PAGE;
}

static NOINLINE long syscall_batch(void)
{
    const long BATCH = 1000;

    for (long i = 0; i < BATCH; i++)
        syscall(SYS_getppid);
    return BATCH;
}

static bool input_ended(void)
{
    struct pollfd input = {.fd = 0, .events = POLLIN};

    return poll(&input, 1, 0) && input.revents & (POLLHUP | POLLIN);
}

int main(int argc, char **argv)
{
    bool faults = strcmp(argv[1], "faults") == 0;
    char *memory = small_pages(MB);

    wait_for_go();
    do {
        long long end_ns = now_ns() + atol(argv[2]) * 1000000, start_cpu_ns = cpu_now_ns();
        long events = 0;

        while (now_ns() < end_ns)
            events += faults ? fault_batch(memory) : syscall_batch();
        report("{\"events\": %ld, \"cpu_ns\": %lld}", events, cpu_now_ns() - start_cpu_ns);
    } while (!input_ended());
}
