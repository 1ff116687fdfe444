/*
 * Leaves its address-space lock held until it is killed.
 *
 * Mapping a FUSE file for direct I/O drops the file's cached pages with that lock held for writing.
 * One of them stays locked, because it is being read from a server that never answers reads.
 */
#include "workload.h"

#include <linux/fuse.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

static void answer(int fuse, uint64_t request, int error, void *body, size_t size)
{
    struct fuse_out_header header = {sizeof(header) + size, error, request};

    writev(fuse, (struct iovec[]){{&header, sizeof(header)}, {body, size}}, 2);
}

static void serve(int fuse, int read_came)
{
    static char buffer[MB];
    int opened = 0;
    struct fuse_in_header *in = (void *)buffer;
    struct fuse_attr file = {.ino = 2, .size = PAGE, .mode = S_IFREG | 0400, .nlink = 1};

#define ANSWER(type, ...)                                                                          \
    answer(fuse, in->unique, 0, &(struct type){__VA_ARGS__}, sizeof(struct type))
    while (read(fuse, buffer, sizeof(buffer)) > 0) {
        if (in->opcode == FUSE_INIT)
            ANSWER(fuse_init_out, .major = 7, .minor = 31, .max_write = PAGE);
        else if (in->opcode == FUSE_LOOKUP)
            ANSWER(fuse_entry_out, .nodeid = 2, .attr_valid = 3600, .attr = file);
        else if (in->opcode == FUSE_OPEN)
            ANSWER(fuse_open_out, .open_flags = opened++ ? FOPEN_DIRECT_IO : 0);
        else if (in->opcode == FUSE_READ)
            CHECK(write(read_came, "!", 1) == 1);
        else
            answer(fuse, in->unique, -ENOSYS, NULL, 0);
    }
    _exit(0);
}

static void *read_page(void *file)
{
    char byte;

    return (void *)read((long)file, &byte, 1);
}

int main(void)
{
    char options[64];
    int fuse = open("/dev/fuse", O_RDWR), read_came[2];
    pthread_t thread;

    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    sprintf(options, "fd=%d,rootmode=40000,user_id=0,group_id=0", fuse);
    CHECK(mount("stuck", "/tmp", "fuse", 0, options) == 0 && pipe(read_came) == 0);
    /* In a process of its own, whose death ends the waits that even SIGKILL does not. */
    if (fork() == 0)
        serve(fuse, read_came[1]);
    close(fuse);

    long cached = open("/tmp/page", O_RDONLY), direct = open("/tmp/page", O_RDONLY);
    pthread_create(&thread, NULL, read_page, (void *)cached);
    CHECK(read(read_came[0], options, 1) == 1);
    CHECK(write(1, "ready\n", 6) == 6);
    mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, direct, 0);
}
