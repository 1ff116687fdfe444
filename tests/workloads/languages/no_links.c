/* For 32 bits and no frame pointers: a leaf that has its own address on top of its stack. */
#include <stdlib.h>

__attribute__((noinline)) void leaf(volatile char *memory)
{
    __asm__ volatile("call 1f; 1: movb $1, (%0); add $4, %%esp" : : "r"(memory) : "memory");
}

int main(void)
{
    char *memory = malloc(64 << 20);

    for (int at = 0; at < 64 << 20; at += 4096)
        leaf(memory + at);
}
