/*
 * Running time that is divided in a known way.
 *   profile split MS         three parts in `heavy` to one in `light`
 *   profile gaps MS          watches the clock, and adds up the short gaps that interrupts leave
 *   profile losses MS        the same, with the long gaps that other processes leave
 *   profile seccomp MS N     a cheap syscall over and over, behind N long filters
 */
#include "workload.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define STEPS 200000
#define FILTER_LENGTH 1000

static volatile unsigned long sink;

static inline __attribute__((always_inline)) long long count_to(long steps)
{
    long long start_ns = cpu_now_ns();

    for (long n = 0; n < steps; n++)
        sink += n;
    return cpu_now_ns() - start_ns;
}

static NOINLINE long long heavy(void)
{
    return count_to(3 * STEPS);
}

static NOINLINE long long light(void)
{
    return count_to(STEPS);
}

/* It looks at an argument, so that the kernel cannot cache its answer. */
static void add_filter(void)
{
    static struct sock_filter steps[FILTER_LENGTH];
    struct sock_fprog filter = {FILTER_LENGTH, steps};

    steps[0] =
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args));
    for (int n = 1; n < FILTER_LENGTH - 1; n++)
        steps[n] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 7 + n);
    steps[FILTER_LENGTH - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static NOINLINE long long gaps_within(long long length_ns, long long longest_ns)
{
    const long long SHORTEST_NS = 500;
    long long gaps_ns = 0, before_ns = now_ns();

    for (long long end_ns = before_ns + length_ns; before_ns < end_ns;) {
        long long gap_ns = now_ns() - before_ns;

        gaps_ns += gap_ns > SHORTEST_NS && gap_ns < longest_ns ? gap_ns : 0;
        before_ns += gap_ns;
    }
    return gaps_ns;
}

int main(int argc, char **argv)
{
    long long heavy_ns = 0, light_ns = 0, calls = 0;

    for (int n = argc > 3 ? atoi(argv[3]) : 0; n > 0; n--)
        add_filter();
    wait_for_go();
    if (!strcmp(argv[1], "gaps") || !strcmp(argv[1], "losses")) {
        long long length_ns = atoi(argv[2]) * 1000000LL;

        report("{\"gaps_ns\": %lld}", gaps_within(length_ns, *argv[1] == 'g' ? 100000 : length_ns));
        return 0;
    }

    long long end_ns = cpu_now_ns() + atoi(argv[2]) * 1000000LL;
    while (cpu_now_ns() < end_ns) {
        if (argc > 3) {
            for (int n = 0; n < 1000; n++, calls++)
                syscall(SYS_getppid);
        } else {
            heavy_ns += heavy();
            light_ns += light();
        }
    }
    report("{\"heavy_ns\": %lld, \"light_ns\": %lld, \"calls\": %lld}", heavy_ns, light_ns, calls);
}
