/*
 * Two callers that split the page faults three to one.
 *
 *     callers alone|workers|threads MILLISECONDS [PROGRAM ARGUMENT...]
 *
 * Each round runs in the main thread, or in a process or thread of its own. After that much CPU
 * time it reports, or becomes PROGRAM.
 */
#include "frames.h"

#define SHARE_PAGES 1024

FRAME static void heavy_caller(void)
{
    for (int share = 0; share < 3; share++)
        touch_pages(SHARE_PAGES);
}

FRAME static void light_caller(void)
{
    touch_pages(SHARE_PAGES);
}

/* The first pages after a fork or a switch are dearer, so the callers take turns to go first. */
FRAME static void *one_round(void *light_first)
{
    if (light_first)
        light_caller();
    heavy_caller();
    if (!light_first)
        light_caller();
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    wait_for_go();

    long until_ms = cpu_ms_so_far() + atol(argv[2]);
    for (long round = 0; cpu_ms_so_far() < until_ms; round++) {
        void *light_first = (void *)(round % 2);
        pthread_t thread;

        if (!strcmp(argv[1], "alone")) {
            one_round(light_first);
        } else if (!strcmp(argv[1], "threads")) {
            pthread_create(&thread, NULL, one_round, light_first);
            pthread_join(thread, NULL);
        } else if (fork()) {
            wait(NULL);
        } else {
            one_round(light_first);
            _exit(0);
        }
    }
    if (argc > 3)
        return execv(argv[3], argv + 3);
    report("{}");
    return 0;
}
