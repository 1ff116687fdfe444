/* Faults that never complete, with a sleep after each batch. Usage: bad_access segv|efault COUNT */
#include "workload.h"

#include <setjmp.h>

static sigjmp_buf recovery;

static void recover(int signal)
{
    siglongjmp(recovery, 1);
}

int main(int argc, char **argv)
{
    int count = atoi(argv[2]), zero = open("/dev/zero", O_RDONLY);
    char *forbidden = mmap(NULL, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    signal(SIGSEGV, recover);
    wait_for_go();
    for (volatile int i = 0; i < count; i++) {
        if (strcmp(argv[1], "efault") == 0)
            CHECK(read(zero, forbidden + i % 2 * PAGE, 1) < 0);
        else if (!sigsetjmp(recovery, 1))
            *(volatile char *)forbidden = 1;
    }
    /* A fault wrongly left open would now last a second. */
    sleep(1);
    touch_new_memory(PAGE);
    report("{}");
}
