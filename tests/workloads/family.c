/* Faults spread over threads or children. Usage: family SHAPE COUNT KILOBYTES_EACH */
#include "workload.h"

#include <poll.h>

#define FORK_EVERY_NS 2000000LL

static size_t size;
static pthread_barrier_t go;

static void *work(void *wait_first)
{
    if (wait_first)
        pthread_barrier_wait(&go);
    touch_new_memory(size);
    return NULL;
}

static void start_threads(pthread_t *threads, int count, void *wait_first)
{
    pthread_attr_t small_stack;

    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 128 * 1024);
    for (int i = 0; i < count; i++)
        CHECK((errno = pthread_create(&threads[i], &small_stack, work, wait_first)) == 0);
}

static void fork_worker(void)
{
    if (fork() == 0) {
        work(NULL);
        _exit(0);
    }
    wait(NULL);
}

static void fork_until_go(void)
{
    CHECK(write(1, "ready\n", 6) == 6);
    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) == 0) {
        if (fork() == 0)
            _exit(0);
        wait(NULL);
    }
    wait_for_line();
}

int main(int argc, char **argv)
{
#define IS(name) (strcmp(argv[1], name) == 0)
    int count = atoi(argv[2]);
    pthread_t *threads = calloc(count, sizeof(*threads));

    size = atol(argv[3]) * 1024;
    pthread_barrier_init(&go, NULL, count + 1);
    if (IS("old-threads"))
        start_threads(threads, count, &go);
    if (IS("forking"))
        fork_until_go();
    else
        wait_for_go();

    long before = faults_so_far();
    if (strstr(argv[1], "fork")) {
        long long start_ns = now_ns();
        for (int i = 0; i < count; i++) {
            while (IS("paced-forks") && now_ns() < start_ns + i * FORK_EVERY_NS)
                usleep(100);
            fork_worker();
        }
        work(NULL);
    } else {
        if (IS("old-threads"))
            pthread_barrier_wait(&go);
        else
            start_threads(threads, count, NULL);
        for (int i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
    }
    report("{\"faults\": %ld}", faults_so_far() - before);
}
