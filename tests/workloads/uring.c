/* Has io_uring start a worker, which then idles for half a second. Usage: uring */
#include "workload.h"

#include <linux/io_uring.h>

int main(void)
{
    const int SHARED = MAP_SHARED | MAP_POPULATE, ACCESS = PROT_READ | PROT_WRITE;
    struct io_uring_params ring = {};
    int fd = syscall(SYS_io_uring_setup, 1, &ring);

    CHECK(fd >= 0);
    char *queue = mmap(NULL, PAGE, ACCESS, SHARED, fd, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = mmap(NULL, PAGE, ACCESS, SHARED, fd, IORING_OFF_SQES);

    CHECK(queue != MAP_FAILED && entry != MAP_FAILED);
    wait_for_go();
    *entry = (struct io_uring_sqe){.opcode = IORING_OP_NOP, .flags = IOSQE_ASYNC};
    *(unsigned *)(queue + ring.sq_off.tail) = 1;
    CHECK(syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
    usleep(500000);
    report("{}");
}
