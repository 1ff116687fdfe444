/* The same as a 32-bit program. Its getppid is number 64, which in 64 bits is semget. */
#include "known_calls.c"
