/*
 * TCP traffic for tests/support/network.py.
 *
 *   traffic sink PORT              read and discard
 *   traffic serve PORT BYTES       accept, send and close
 *   traffic serve-forked PORT BYTES    the same in a child for each, which exits without closing
 *   traffic deaf PORT              listen, and never accept
 *   traffic STYLE ADDRESS PORT BYTES CONNECTIONS, where STYLE is
 *     send       connect, send, and read until the peer closes
 *     patient    the same, but send no FIN, which could reveal a loss, until all has arrived
 *     early      the same, but connect before the go
 *     inherited  connect before the go; then a child sends, and the parent closes its copy
 *     shared     connect before the go; then both parent and child send
 *     abandon    close with the data still in flight
 *     knock      begin to connect, and do not wait
 *     hold       send on each connection, and keep them all open
 *     chatter    keep a CPU busy, and send every few milliseconds until the next line of input
 */
#include "workload.h"
#include <netdb.h>
#include <netinet/in.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define LIFETIME_S 280

static char buffer[64 * 1024];
static struct addrinfo *peer;

static int new_socket(int family)
{
    int fd = socket(family, SOCK_STREAM, 0), room = 4 * MB;

    CHECK(fd >= 0);
    /* Kernels differ in their default, and the tests' figures are for this one. */
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", 5) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room)) == 0);
    return fd;
}

static int listen_on(int port, int backlog)
{
    struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    int fd = new_socket(AF_INET6);

    CHECK(bind(fd, (void *)&any, sizeof(any)) == 0 && listen(fd, backlog) == 0);
    CHECK(write(1, "ready\n", 6) == 6);
    return fd;
}

static int connect_to_peer(void)
{
    int fd = new_socket(peer->ai_family);

    CHECK(connect(fd, peer->ai_addr, peer->ai_addrlen) == 0);
    return fd;
}

static void send_bytes(int fd, long bytes)
{
    while (bytes > 0) {
        long sent = write(fd, buffer, bytes < sizeof(buffer) ? bytes : sizeof(buffer));
        CHECK(sent > 0);
        bytes -= sent;
    }
}

/* Returns the kernel's count of the connection's retransmits. */
static long wait_for_peer_to_close(int fd)
{
    struct tcp_info info;

    CHECK(shutdown(fd, SHUT_WR) == 0);
    while (read(fd, buffer, sizeof(buffer)) > 0) {
    }
    CHECK(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0);
    close(fd);
    return info.tcpi_total_retrans;
}

static void wait_until_acknowledged(int fd)
{
    int unacknowledged;

    while (ioctl(fd, TIOCOUTQ, &unacknowledged) == 0 && unacknowledged)
        usleep(10000);
}

static void sink(int listener)
{
    struct epoll_event event = {EPOLLIN, {.fd = listener}};
    int poller = epoll_create1(0);

    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, listener, &event) == 0);
    for (;;) {
        if (epoll_wait(poller, &event, 1, -1) != 1)
            continue;
        if (event.data.fd == listener) {
            event.data.fd = accept(listener, NULL, NULL);
            CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, event.data.fd, &event) == 0);
        } else if (read(event.data.fd, buffer, sizeof(buffer)) <= 0) {
            close(event.data.fd);
        }
    }
}

/* Like fork(), but the child runs only once the parent has closed its copy of `fd`. */
static int hand_to_child(int fd)
{
    int closed[2];

    CHECK(pipe(closed) == 0);
    int child = fork();
    if (child)
        close(fd);
    close(closed[1]);
    CHECK(child || read(closed[0], buffer, 1) == 0);
    close(closed[0]);
    return child;
}

static void serve(int listener, long bytes, bool forked)
{
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        int fd = accept(listener, NULL, NULL);

        CHECK(fd >= 0);
        if (!forked) {
            send_bytes(fd, bytes);
            close(fd);
        } else if (hand_to_child(fd) == 0) {
            send_bytes(fd, bytes);
            _exit(0);
        }
    }
}

/* Returns the child's PID. */
static int send_from_child(int fd, long bytes, bool shared)
{
    int child = shared ? fork() : hand_to_child(fd);

    if (child == 0 || shared)
        send_bytes(fd, bytes);
    if (child == 0 && !shared)
        wait_for_peer_to_close(fd);
    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
    return child;
}

static void chatter(int fd, long bytes)
{
    while (poll(&(struct pollfd){0, POLLIN}, 1, 0) == 0) {
        send_bytes(fd, bytes);
        for (long long until_ns = now_ns() + 5000000; now_ns() < until_ns;) {
        }
    }
    wait_for_line();
}

static void run_client(const char *style, long bytes, long connections)
{
    bool shared = !strcmp(style, "shared"), inherited = !strcmp(style, "inherited");
    int early = shared || inherited || !strcmp(style, "early") ? connect_to_peer() : -1;
    long retransmits = 0, child = 0;

    wait_for_go();
    long long start_ns = now_ns();
    for (long made = 0; made < connections; made++) {
        if (!strcmp(style, "knock")) {
            int fd = new_socket(peer->ai_family);
            CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
            CHECK(connect(fd, peer->ai_addr, peer->ai_addrlen) == 0 || errno == EINPROGRESS);
            continue;
        }
        int fd = early >= 0 ? early : connect_to_peer();
        if (shared || inherited)
            child = send_from_child(fd, bytes, shared);
        else if (!strcmp(style, "chatter"))
            chatter(fd, bytes);
        else
            send_bytes(fd, bytes);
        if (!strcmp(style, "patient"))
            wait_until_acknowledged(fd);
        if (!strcmp(style, "abandon"))
            close(fd);
        else if (!inherited && strcmp(style, "hold"))
            retransmits += wait_for_peer_to_close(fd);
    }
    report("{\"elapsed_ns\": %lld, \"retransmits\": %ld, \"child\": %ld}", now_ns() - start_ns,
           retransmits, child);
}

int main(int argc, char **argv)
{
    struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct rlimit descriptors;

    CHECK(argc >= 3);
    alarm(LIFETIME_S);
    CHECK(getrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    descriptors.rlim_cur = descriptors.rlim_max;
    CHECK(setrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    if (!strcmp(argv[1], "sink")) {
        sink(listen_on(atoi(argv[2]), 4096));
    } else if (!strncmp(argv[1], "serve", 5)) {
        serve(listen_on(atoi(argv[2]), 4096), atol(argv[3]), !strcmp(argv[1], "serve-forked"));
    } else if (!strcmp(argv[1], "deaf")) {
        listen_on(atoi(argv[2]), 1);
        pause();
    } else {
        CHECK(argc == 6 && getaddrinfo(argv[2], argv[3], &numeric, &peer) == 0);
        run_client(argv[1], atol(argv[4]), atol(argv[5]));
    }
    return 0;
}
