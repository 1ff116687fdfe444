/*
 * Short-lived children for ever, no two with the same name. Each faults, and makes a connection
 * on loopback; some start a thread, and some run another program. Usage: churn CHILDREN_A_SECOND
 */
#include "workload.h"

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static void *use_memory(void *unused)
{
    touch_new_memory(32 * PAGE);
    return NULL;
}

static void connect_to_self(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(bind(server, (struct sockaddr *)&address, size) == 0 && listen(server, 1) == 0);
    CHECK(getsockname(server, (struct sockaddr *)&address, &size) == 0);
    CHECK(connect(client, (struct sockaddr *)&address, size) == 0);
    CHECK(write(client, "x", 1) == 1);
}

static void child(unsigned number)
{
    char name[16];
    pthread_t thread;

    snprintf(name, sizeof(name), "job-%u", number);
    prctl(PR_SET_NAME, name);
    use_memory(NULL);
    connect_to_self();
    if (number % 3 == 0 && pthread_create(&thread, NULL, use_memory, NULL) == 0)
        pthread_join(thread, NULL);
    if (number % 4 == 0)
        execlp("true", "true", NULL);
    _exit(0);
}

int main(int argc, char **argv)
{
    signal(SIGCHLD, SIG_IGN);
    wait_for_go();
    for (unsigned number = 0;; number++) {
        if (fork() == 0)
            child(number);
        usleep(1000000 / atoi(argv[1]));
    }
}
