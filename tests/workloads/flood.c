/*
 * Sends datagrams until it is killed. A small send buffer keeps it from overrunning the receiver.
 *
 *     flood ADDRESS PAUSE_US
 */
#include "workload.h"

#include <arpa/inet.h>

int main(int argc, char **argv)
{
    struct sockaddr_in to = {AF_INET, htons(9)};
    int out = socket(AF_INET, SOCK_DGRAM, 0);

    CHECK(argc == 3 && inet_pton(AF_INET, argv[1], &to.sin_addr) == 1);
    CHECK(setsockopt(out, SOL_SOCKET, SO_SNDBUF, &(int){65536}, sizeof(int)) == 0);
    CHECK(write(1, "ready\n", 6) == 6);
    for (long pause_us = atol(argv[2]);;) {
        sendto(out, "x", 1, 0, (struct sockaddr *)&to, sizeof(to));
        if (pause_us)
            usleep(pause_us);
    }
}
