/*
 * Waits in epoll for standard input. It answers each line with how many waits it has made, and how
 * long the last one took. Usage: event_loop [seccomp]
 *
 * With `seccomp`, a filter refuses getppid, which it calls after each wait.
 */
#include "workload.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

static void refuse_getppid(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

int main(int argc, char **argv)
{
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    char line[64];

    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event) == 0);
    if (argc > 1)
        refuse_getppid();
    CHECK(write(1, "ready\n", 6) == 6);
    for (int waits = 1;; waits++) {
        long long start_ns = now_ns();
        epoll_pwait(poller, &event, 1, -1, NULL); /* arm64 has no epoll_wait */
        long long waited_ns = now_ns() - start_ns;

        if (read(0, line, sizeof(line)) <= 0)
            return 0;
        syscall(SYS_getppid);
        dprintf(1, "{\"waits\": %d, \"waited_ns\": %lld}\n", waits, waited_ns);
    }
}
