/*
 * Stops at a trap under the stack that its argument chooses. It uses no C library, so that its
 * binaries are small enough to keep.
 */
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static
#define PAGE 4096

#ifdef __x86_64__
enum { MMAP = 9, SIGACTION = 13, MREMAP = 25, GETPID = 39, KILL = 62, SIGALTSTACK = 131 };

static inline __attribute__((always_inline)) long kernel(long number, long a, long b, long c,
                                                         long d, long e)
{
    register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = 0;

    asm volatile("syscall"
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                 : "rcx", "r11", "memory");
    return number;
}

/* As in a C library, the table of the code that a handler returns to starts one byte early. */
asm(".text\n"
    ".globl _start; .type _start, @function; _start:\n"
    ".cfi_startproc; .cfi_undefined rip\n"
    "xor %ebp, %ebp; mov 16(%rsp), %rdi; call main; hlt\n"
    ".cfi_endproc; .size _start, . - _start\n"
    ".cfi_startproc; .cfi_signal_frame\n"
    ".cfi_escape 0x0f, 4, 0x77, 0xa0, 1, 0x06\n" /* the frame's address is kept at 160(%rsp), */
    ".cfi_escape 0x10, 16, 3, 0x77, 0xa8, 1\n"   /* %rip at 168(%rsp), */
    ".cfi_escape 0x10, 6, 3, 0x77, 0xf8, 0\n"    /* and %rbp at 120(%rsp) */
    "nop\n"
    ".type __restore_rt, @function; __restore_rt: mov $15, %rax; syscall\n"
    ".cfi_endproc; .size __restore_rt, . - __restore_rt");
#else
asm(".text\n"
    ".globl _start; .type _start, @function; _start:\n"
    ".cfi_startproc; .cfi_undefined eip\n"
    "xor %ebp, %ebp; push 8(%esp); call main; hlt\n"
    ".cfi_endproc; .size _start, . - _start");
#endif

FRAME void nothing(void)
{
}

/* Its frame begins with an old return address, which a guess would take for its own. */
FRAME void leaf(void)
{
    volatile void *locals[5];

    nothing();
    locals[0] = &&returned;
    nothing();
returned:
    asm volatile("int3; nop" : : "r"(locals) : "memory");
}

/* A frame whose size is not fixed is found through the frame pointer. */
FRAME void middle(int bytes)
{
    volatile char buffer[bytes];

    buffer[0] = 0;
    leaf();
}

FRAME void outer(void)
{
    middle(40);
}

/* As a mangled name, this would be the type `float`. */
FRAME void f(void)
{
    leaf();
}

#ifdef __x86_64__
static char *new_memory(long bytes, long protection)
{
    const long PRIVATE_AND_ANONYMOUS = 0x22;

    return (char *)kernel(MMAP, 0, bytes, protection, PRIVATE_AND_ANONYMOUS, -1);
}

FRAME void handler(void)
{
    leaf();
}

FRAME void signalled(int on_alternate_stack)
{
    const long SIGUSR1 = 10, SA_RESTORER = 0x4000000, SA_ONSTACK = 0x8000000;
    long stack[] = {(long)new_memory(8 * PAGE, 3), 0, 8 * PAGE};
    long action[] = {(long)handler, SA_RESTORER | on_alternate_stack * SA_ONSTACK, 0, 0};

    asm("lea __restore_rt(%%rip), %0" : "=r"(action[2]));
    kernel(SIGALTSTACK, (long)stack, 0, 0, 0, 0);
    kernel(SIGACTION, SIGUSR1, (long)action, 0, 8, 0);
    kernel(KILL, kernel(GETPID, 0, 0, 0, 0, 0), SIGUSR1, 0, 0, 0);
}

FRAME void generates_code(void)
{
    long *code = (long *)new_memory(PAGE, 7);

    /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
    *code = 0xc35dd7ffe5894855;
    ((void (*)(void (*)(void)))code)(leaf);
}

/* Puts anonymous memory in the place of the page that holds all of this code. */
FRAME void moves_code(void)
{
    const long MAYMOVE_AND_FIXED = 3;
    volatile char *code = (char *)((long)leaf & -PAGE), *copy = new_memory(PAGE, 7);

    for (int i = 0; i < PAGE; i++)
        copy[i] = code[i];
    kernel(MREMAP, (long)copy, PAGE, PAGE, MAYMOVE_AND_FIXED, (long)code);
    outer();
}
#endif

__attribute__((used)) FRAME void main(const char *shape)
{
    if (*shape == 'c')
        outer();
    if (*shape == 'f')
        f();
#ifdef __x86_64__
    if (*shape == 's' || *shape == 'a')
        signalled(*shape == 'a');
    if (*shape == 'j')
        generates_code();
    if (*shape == 'm')
        moves_code();
#endif
}
