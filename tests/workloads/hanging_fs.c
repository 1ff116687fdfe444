/*
 * A FUSE file system that can stop answering, in a mount namespace of its own.
 *
 *     hanging_fs FILE MOUNTPOINT
 *
 * It has one file, with the name and the bytes of FILE. Each line of input is a command:
 *
 *     all       answer nothing
 *     OFFSET    answer no read of that byte
 *     pace MS   answer everything, but take that long over each read
 *     none      answer everything, and also what was held back
 *
 * It still takes each request, as a server whose network is down does, so that not even SIGKILL
 * ends the wait. Its own death does.
 */
#include "workload.h"

#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define MAX_HELD 256
#define FILE_NODE 2

struct request {
    struct fuse_in_header in;
    union {
        struct fuse_read_in read;
        char name[512];
    };
};

static int fuse, file, read_ms;
static const char *name;

static void answer(const struct request *request, int error, void *body, size_t size)
{
    struct fuse_out_header header = {sizeof(header) + size, error, request->in.unique};

    writev(fuse, (struct iovec[]){{&header, sizeof(header)}, {body, size}}, 2);
}

static struct fuse_attr attributes(uint64_t node)
{
    mode_t kind = node == FILE_NODE ? S_IFREG : S_IFDIR;

    return (struct fuse_attr){
        .ino = node, .size = lseek(file, 0, SEEK_END), .mode = kind | 0555, .nlink = 1};
}

static void serve(const struct request *request)
{
    static char bytes[MB];
    uint32_t opcode = request->in.opcode;

#define ANSWER(type, ...) answer(request, 0, &(struct type){__VA_ARGS__}, sizeof(struct type))
    if (opcode == FUSE_READ && read_ms)
        usleep(read_ms * 1000);
    /* With no more read ahead than a page, a page is asked for only when it is wanted. */
    if (opcode == FUSE_INIT)
        ANSWER(fuse_init_out, .major = 7, .minor = 31, .max_write = PAGE, .max_readahead = PAGE,
               .max_background = MAX_HELD, .flags = FUSE_ASYNC_READ | FUSE_ASYNC_DIO);
    else if (opcode == FUSE_LOOKUP && !strcmp(request->name, name))
        ANSWER(fuse_entry_out, .nodeid = FILE_NODE, .attr = attributes(FILE_NODE));
    else if (opcode == FUSE_LOOKUP)
        answer(request, -ENOENT, NULL, 0);
    else if (opcode == FUSE_GETATTR)
        ANSWER(fuse_attr_out, .attr = attributes(request->in.nodeid));
    else if (opcode == FUSE_STATFS)
        ANSWER(fuse_statfs_out, .st.namelen = 255);
    else if (opcode == FUSE_OPEN)
        ANSWER(fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
    else if (opcode == FUSE_READ)
        answer(request, 0, bytes, pread(file, bytes, request->read.size, request->read.offset));
    else if (opcode == FUSE_FLUSH || opcode == FUSE_RELEASE)
        answer(request, 0, NULL, 0);
    else if (opcode != FUSE_FORGET && opcode != FUSE_BATCH_FORGET && opcode != FUSE_INTERRUPT)
        answer(request, -ENOSYS, NULL, 0);
}

static bool is_held_back(const struct request *request, const char *command)
{
    if (command[0] >= 'a')
        return command[0] == 'a';
    return request->in.opcode == FUSE_READ &&
           atol(command) - request->read.offset < request->read.size;
}

int main(int argc, char **argv)
{
    static struct request held[MAX_HELD], incoming[MB / sizeof(struct request)];
    char options[96], command[32] = "none";
    int holding = 0;

    CHECK(argc == 3);
    name = basename(argv[1]);
    CHECK((file = open(argv[1], O_RDONLY)) >= 0 && (fuse = open("/dev/fuse", O_RDWR)) >= 0);
    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    sprintf(options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", fuse);
    CHECK(mount("hanging", argv[2], "fuse", MS_RDONLY, options) == 0);
    CHECK(write(1, "ready\n", 6) == 6);

    for (struct pollfd from[] = {{0, POLLIN}, {fuse, POLLIN}}; poll(from, 2, -1) > 0;) {
        if (from[0].revents) {
            if (!fgets(command, sizeof(command), stdin))
                break;
            sscanf(command, "pace %d", &read_ms);
            dprintf(1, "{\"held\": %d}\n", holding);
            while (command[0] == 'n' && holding)
                serve(&held[--holding]);
        } else if (read(fuse, incoming, sizeof(incoming)) > 0) {
            if (!is_held_back(incoming, command))
                serve(incoming);
            else if (holding < MAX_HELD)
                held[holding++] = incoming[0];
        }
    }
    return 0;
}
