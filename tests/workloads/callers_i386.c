/* The same program in 32 bits, where only frame pointers are followed. */
#pragma GCC optimize("no-omit-frame-pointer")
#include "callers.c"
