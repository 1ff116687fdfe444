/*
 * Reads /dev/zero. Usage: reads COUNT BYTES [fresh]
 *
 * With `fresh`, each read goes to new memory, so that the kernel takes page faults inside it.
 * `read_ns` is from the median batch, which a busy neighbour does not disturb.
 */
#include "workload.h"

#define BATCH 50

static NOINLINE long long read_batch(int file, char *buffer, long bytes, long stride)
{
    long long start_ns = now_ns();

    for (long i = 0; i < BATCH; i++)
        CHECK(read(file, buffer + i * stride, bytes) == bytes);
    return now_ns() - start_ns;
}

static int by_size(const void *first, const void *second)
{
    long long a = *(const long long *)first, b = *(const long long *)second;

    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    long batches = atol(argv[1]) / BATCH, bytes = atol(argv[2]), stride = argc > 3 ? bytes : 0;
    char *buffer = small_pages(bytes + batches * BATCH * stride);
    long long *times_ns = calloc(batches, sizeof(*times_ns));
    int file = open("/dev/zero", O_RDONLY);

    touch(buffer, bytes);
    wait_for_go();
    for (long i = 0; i < batches; i++)
        times_ns[i] = read_batch(file, buffer + i * BATCH * stride, bytes, stride);
    qsort(times_ns, batches, sizeof(*times_ns), by_size);
    report("{\"count\": %ld, \"read_ns\": %lld}", batches * BATCH, times_ns[batches / 2] / BATCH);
}
