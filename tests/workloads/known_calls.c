/* Makes a known number of several syscalls, some of which fail. Usage: known_calls COUNT */
#include "workload.h"

#define NO_SUCH_SYSCALL 9999

static NOINLINE void *ask_for_parent(void *count)
{
    for (long i = 0; i < (long)count; i++)
        syscall(SYS_getppid);
    return NULL;
}

static NOINLINE void fail(long count)
{
    for (long i = 0; i < count; i++) {
        CHECK(chdir("/no/such/folder") && errno == ENOENT);
        CHECK(chdir("/dev/null") && errno == ENOTDIR);
        CHECK(chdir("/") == 0);
        CHECK(syscall(NO_SUCH_SYSCALL) && errno == ENOSYS);
    }
}

int main(int argc, char **argv)
{
    long count = atol(argv[1]);
    pthread_t thread;

    wait_for_go();
    CHECK(pthread_create(&thread, NULL, ask_for_parent, (void *)count) == 0);
    ask_for_parent((void *)count);
    fail(count / 10);
    pthread_join(thread, NULL);
    report("{\"getppid\": %ld, \"chdir\": %ld, \"each_error\": %ld}", 2 * count, count / 10 * 3,
           count / 10);
}
