/* A healthy process: it computes, and touches a little memory. Usage: busy CPU_MILLISECONDS */
#include "workload.h"

int main(int argc, char **argv)
{
    clock_t cpu_time = atol(argv[1]) * (CLOCKS_PER_SEC / 1000);

    wait_for_go();
    for (clock_t start = clock(); clock() - start < cpu_time;) {
        for (volatile int i = 0; i < 2000000; i++) {
        }
        touch_new_memory(4 * PAGE);
    }
    report("{}");
}
