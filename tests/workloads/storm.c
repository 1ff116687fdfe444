/*
 * As many faults or null syscalls as it can make. It runs once for each line of input.
 * Usage: storm faults|syscalls MILLISECONDS [gauged]
 *
 * With `gauged`, a tenth of its time goes to the other kind of event, which the probe under test
 * leaves alone. `gauge_ns` is that time: a yardstick of the machine's speed from moment to moment.
 */
#include "workload.h"

#include <poll.h>

static NOINLINE long fault_batch(char *memory, long count)
{
    touch(memory, count * PAGE);
    madvise(memory, count * PAGE, MADV_DONTNEED);
    return count;
}

static NOINLINE long syscall_batch(long count)
{
    for (long i = 0; i < count; i++)
        syscall(SYS_getppid);
    return count;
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
        long long events = 0, gauge_ns = 0, start_ns = now_ns();

        while (now_ns() < end_ns) {
            events += faults ? fault_batch(memory, MB / PAGE) : syscall_batch(1000);
            if (argc > 3) {
                gauge_ns -= now_ns();
                faults ? syscall_batch(150) : fault_batch(memory, 20);
                gauge_ns += now_ns();
            }
        }
        report("{\"events\": %lld, \"cpu_ns\": %lld, \"wall_ns\": %lld, \"gauge_ns\": %lld}",
               events, cpu_now_ns() - start_cpu_ns, now_ns() - start_ns, gauge_ns);
    } while (!input_ended());
}
