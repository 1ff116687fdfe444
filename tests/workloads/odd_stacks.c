/*
 * Takes page faults under a stack that is awkward to unwind or to name.
 *
 *     odd_stacks SHAPE MILLISECONDS [NUMBER]
 */
#include "frames.h"
#include <dlfcn.h>

#define PAGES 1024

static long number;

FRAME static void handler(int signal)
{
    touch_pages(PAGES);
}

FRAME static void signalled(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
}

/* Unlike clock_gettime, this never falls back on a syscall, whatever the clock source. */
FRAME static void vdso(void)
{
    char *memory = small_pages(PAGES * PAGE);

    for (size_t page = 0; page < PAGES; page++)
        clock_getres(CLOCK_MONOTONIC, (struct timespec *)(memory + page * PAGE));
    munmap(memory, PAGES * PAGE);
}

/* A frame of NUMBER kilobytes, most of whose pages do not exist. */
FRAME static void big_frame(void)
{
    volatile char buffer[number * 1024];

    buffer[0] = 1;
    touch_pages(PAGES * buffer[0]);
}

/* NUMBER frames of a kilobyte each. */
FRAME static void recursion(void)
{
    volatile char buffer[1024];

    buffer[0] = 1;
    if (--number)
        recursion();
    else
        touch_pages(PAGES * buffer[0]);
    number++;
}

static void left(long path);
static void right(long path);

/* Spells `path` out in calls, from its lowest bit to the one below its highest. */
#define TURN(name)                                                                                 \
    FRAME static void name(long path)                                                              \
    {                                                                                              \
        if (path == 1)                                                                             \
            touch_pages(16);                                                                       \
        else                                                                                       \
            (path % 2 ? right : left)(path / 2);                                                   \
    }
TURN(left)
TURN(right)

/* Another stack each time, out of 2^17. */
FRAME static void maze(void)
{
    const long PATHS = 1 << 17;
    static long step;

    for (int i = 0; i < 64; i++)
        left(PATHS + step++ % PATHS);
}

/* Faults inside a library that was not mapped before. */
FRAME static void late_library(void)
{
    void *library = dlopen("libm.so.6", RTLD_NOW);
    double (*split)(double, double *) = dlsym(library, "modf");
    char *memory = small_pages(PAGES * PAGE);

    for (size_t page = 0; page < PAGES; page++)
        split(1.5, (double *)(memory + page * PAGE));
    munmap(memory, PAGES * PAGE);
}

/* Calls through generated code, which it names in a perf map if NUMBER is not 0. */
FRAME static void jit(void)
{
    /* Makes a frame, and calls its second argument with its first. */
#ifdef __x86_64__
    const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
    const unsigned CODE[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *code = memcpy(small_pages(sizeof(CODE)), CODE, sizeof(CODE));
    char path[32];

    mprotect(code, sizeof(CODE), PROT_READ | PROT_EXEC);
    __builtin___clear_cache(code, code + sizeof(CODE));
    if (number) {
        snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "a");
        fprintf(map, "%p %zx since replaced\nnot a line\n", code, sizeof(CODE));
        fprintf(map, "%lx %zx compiled at run time\n", (unsigned long)code, sizeof(CODE));
        fclose(map);
    }
    ((void (*)(size_t, void (*)(size_t)))code)(PAGES, touch_pages);
}

/* Each child has the dynamic linker look a function up anew, in pages that it must fault in. */
FRAME static void lazy_binding(void)
{
    if (!fork())
        _exit(getppid() == 0);
    wait(NULL);
}

/* NUMBER children that end at once. */
FRAME static void forks(void)
{
    for (long i = 0; i < number; i++) {
        if (!fork())
            _exit(0);
        wait(NULL);
    }
}

int main(int argc, char **argv)
{
#define SHAPE(function)                                                                            \
    {                                                                                              \
#function, function                                                                        \
    }
    const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {SHAPE(signalled), SHAPE(vdso),  SHAPE(big_frame),
                  SHAPE(recursion), SHAPE(maze),  SHAPE(late_library),
                  SHAPE(jit),       SHAPE(forks), SHAPE(lazy_binding)};
    size_t shape = 0;

    CHECK(argc >= 3);
    while (strcmp(argv[1], shapes[shape].name))
        CHECK(++shape < sizeof(shapes) / sizeof(*shapes));
    number = argc > 3 ? atol(argv[3]) : 0;
    wait_for_go();

    long faults_before = faults_so_far(), until_ms = cpu_ms_so_far() + atol(argv[2]);
    do
        shapes[shape].run();
    while (cpu_ms_so_far() < until_ms);
    report("{\"faults\": %ld}", faults_so_far() - faults_before);
    return 0;
}
