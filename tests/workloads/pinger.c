/*
 * A client of Redis that keeps a steady pace, and times each answer.
 *
 *     pinger PORT RATE COUNT
 *
 * Each line of input starts another COUNT requests.
 */
#include "workload.h"

#include <arpa/inet.h>

static int by_size(const void *one, const void *other)
{
    long long difference = *(const long long *)one - *(const long long *)other;

    return (difference > 0) - (difference < 0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);

    struct sockaddr_in to = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int redis = socket(AF_INET, SOCK_STREAM, 0), count = atoi(argv[3]);
    long long *took_ns = calloc(count, sizeof(*took_ns)), step_ns = 1000000000 / atoi(argv[2]);
    char answer[16];

    CHECK(connect(redis, (struct sockaddr *)&to, sizeof(to)) == 0);
    for (wait_for_go();;) {
        long long due_ns = now_ns();

        for (int n = 0; n < count; n++) {
            due_ns += step_ns;
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                            &(struct timespec){due_ns / 1000000000, due_ns % 1000000000}, NULL);
            took_ns[n] = -now_ns();
            CHECK(write(redis, "GET key\r\n", 9) == 9 && read(redis, answer, sizeof(answer)) > 0);
            took_ns[n] += now_ns();
        }
        qsort(took_ns, count, sizeof(*took_ns), by_size);
        report("{\"median_ns\": %lld}", took_ns[count / 2]);
    }
}
