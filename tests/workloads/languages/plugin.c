/* A library whose one function has the name given by -DNAME. Its size is the same under any. */
#include <stddef.h>

static __attribute__((noinline)) void NAME(volatile char *memory, size_t size)
{
    for (size_t at = 0; at < size; at += 4096)
        memory[at] = 1;
}

void work(char *memory, size_t size)
{
    NAME(memory, size);
}
