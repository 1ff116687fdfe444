/*
 * Reads /dev/zero. Usage: reads COUNT BYTES [fresh]
 *
 * With `fresh`, each read goes to new memory, so that the kernel takes page faults inside it.
 */
#include "workload.h"

static NOINLINE void read_records(int file, char *buffer, long count, long bytes, bool fresh)
{
    for (long i = 0; i < count; i++)
        CHECK(read(file, buffer + (fresh ? i * bytes : 0), bytes) == bytes);
}

int main(int argc, char **argv)
{
    long count = atol(argv[1]), bytes = atol(argv[2]);
    bool fresh = argc > 3;
    char *buffer = small_pages(fresh ? count * bytes : bytes);
    int file = open("/dev/zero", O_RDONLY);

    touch(buffer, bytes);
    wait_for_go();

    long long start_ns = now_ns(), start_cpu_ns = cpu_now_ns();
    read_records(file, buffer, count, bytes, fresh);
    report("{\"count\": %ld, \"wall_ns\": %lld, \"cpu_ns\": %lld}", count, now_ns() - start_ns,
           cpu_now_ns() - start_cpu_ns);
}
