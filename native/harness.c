/* Runs model_run in a process of its own.

   harness MODE CASES TIMEOUT_S [ARGUMENTS]

   Standard input holds the kernel's numbers and the cases, in the target's byte order. Each line of output is
   a name followed by numbers. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <link.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "glue.h"

enum { ROUNDS = 10, REFERENCE_CYCLES = 64000, LINE = 64, STACK_BYTES = 1 << 18, PAINT = 0xA5, SWEEP_BYTES = 1 << 26 };

static struct inputs *cases;
static struct outputs output;
static long case_count;

static void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static long long now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void print_bytes(const void *start, size_t count)
{
    for (size_t i = 0; i < count; i++)
        printf("%s %d%s", i % 64 ? "" : "output", ((const unsigned char *)start)[i], i % 64 == 63 || i + 1 == count ? "\n" : "");
}

#define PRINT(array) print_bytes(array, sizeof array);

static void print_outputs(void)
{
    for (long c = 0; c < case_count; c++) {
        RUN(&cases[c], &output);
        EACH_OUTPUT(PRINT, &output)
    }
}

/* Paints the stack below its caller, or says how deep that paint has been overwritten. */
__attribute__((noinline)) static long stack_mark(int paint)
{
    unsigned char area[STACK_BYTES], *volatile hidden = area;
    volatile unsigned char *const bytes = hidden;
    long i = 0;
    for (; i < STACK_BYTES && (paint || bytes[i] == PAINT); i++) bytes[i] = PAINT;
    return STACK_BYTES - i;
}

__attribute__((noinline)) static long stack_used(int shift)
{
    volatile char *const padding = __builtin_alloca((size_t)shift);
    padding[0] = 0;
    stack_mark(1);
    RUN(&cases[0], &output);
    return stack_mark(0) + padding[0];
}

/* The most from any alignment of the stack, since a kernel may align it further. */
static void print_stack(void)
{
    long most = 0;
    for (int shift = 16; shift <= 128; shift += 16) {
        const long used = stack_used(shift);
        most = used > most ? used : most;
    }
    printf("stack %ld\n", most + 64); /* what stack_mark's own frame may cover */
}

/* Instructions and first-level read misses of a warm call, for each case: the least of several calls. */
static void print_counters(void)
{
#ifdef __linux__
    const char *names[] = {"instructions", "cycles", "l1_misses"};
    const unsigned long long events[] = {
        PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES,
        PERF_COUNT_HW_CACHE_L1D | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16};
    for (int e = 0; e < 3; e++) {
        struct perf_event_attr event = {.type = e < 2 ? PERF_TYPE_HARDWARE : PERF_TYPE_HW_CACHE, .size = sizeof event,
                                        .config = events[e], .pinned = 1, .exclude_kernel = 1, .exclude_hv = 1};
        const int counter = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
        for (long c = 0; counter >= 0 && c < case_count; c++) {
            unsigned long long least = -1ULL, before, after;
            for (int repeat = 0; repeat < 9; repeat++) {
                if (read(counter, &before, 8) != 8) return;
                RUN(&cases[c], &output);
                if (read(counter, &after, 8) != 8) return;
                least = after - before < least ? after - before : least;
            }
            printf("%s %llu\n", names[e], least);
        }
        close(counter);
    }
#endif
}

long tally; /* a kernel that went through tally.py counts its instructions here */

static void print_tally(void)
{
    for (long c = 0; c < case_count; c++) {
        tally = 0;
        RUN(&cases[c], &output);
        printf("instructions %ld\n", tally);
    }
}

/* Removes the program's code and data from every cache. */
#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__) || defined(__powerpc__))
static int flush_program(struct dl_phdr_info *program, size_t size, void *fast)
{
    (void)size, (void)fast;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        const uintptr_t start = program->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        for (uintptr_t at = start / LINE * LINE; segment->p_type == PT_LOAD && at < end; at += LINE) {
#if defined(__x86_64__)
            if (*(int *)fast) __asm__ volatile("clflushopt (%0)" ::"r"(at) : "memory");
            else __asm__ volatile("clflush (%0)" ::"r"(at) : "memory");
#elif defined(__aarch64__)
            __asm__ volatile("dc civac, %0; ic ivau, %0" ::"r"(at) : "memory");
#else /* lines may be of 32 bytes */
            __asm__ volatile("dcbf 0, %0; icbi 0, %0; dcbf 0, %1; icbi 0, %1" ::"r"(at), "r"(at + 32) : "memory");
#endif
        }
    }
    return 1; /* the program comes first; its libraries are left alone */
}

static void go_cold(void)
{
    static int fast = -1;
#if defined(__x86_64__)
    unsigned a, b, c, d;
    if (fast < 0) fast = __get_cpuid_count(7, 0, &a, &b, &c, &d) && b >> 23 & 1;
#endif
    dl_iterate_phdr(flush_program, &fast);
#if defined(__x86_64__)
    __asm__ volatile("mfence" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dsb sy; isb" ::: "memory");
#else
    __asm__ volatile("sync; isync" ::: "memory");
#endif
}
#else
static void go_cold(void)
{
    static volatile unsigned char *sweep;
    if (!sweep && !(sweep = calloc(SWEEP_BYTES, 1))) fail("no memory to sweep the caches with");
    for (long i = 0; i < SWEEP_BYTES; i += LINE) sweep[i]++;
}
#endif

/* Context switches and page faults so far. */
static long disturbances(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw + usage.ru_minflt + usage.ru_majflt;
}

struct sample { long long ns; int disturbed; };

static long turn;

static struct sample timed(long calls)
{
    const struct inputs *input = &cases[turn++ % case_count];
    const long before = disturbances();
    const long long began = now_ns();
    for (long call = 0; call < calls; call++) RUN(input, &output);
    const long long ns = now_ns() - began;
    return (struct sample){ns, disturbances() != before};
}

/* A chain of REFERENCE_CYCLES dependent one-cycle operations, whatever the design. A change in its time is a change
   in the machine. */
#define TWICE(steps) steps steps
static long long reference_ns(void)
{
    long long least = -1;
    for (int repeat = 0; repeat < 5; repeat++) {
        unsigned a = 1, b = 2;
        const long long began = now_ns();
        for (int i = 0; i < REFERENCE_CYCLES / 32; i++) {
            TWICE(TWICE(TWICE(TWICE(a += b; __asm__ volatile("" : "+r"(a)); b ^= a; __asm__ volatile("" : "+r"(b));))))
        }
        const long long ns = now_ns() - began;
        least = least < 0 || ns < least ? ns : least;
    }
    return least;
}

static void pin(int core)
{
#ifdef __linux__
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int last = CPU_SETSIZE - 1; core < 0 && last >= 0; last--) core = CPU_ISSET(last, &cores) ? last : -1;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    if (sched_setaffinity(0, sizeof cores, &cores)) fail("the process may not run on that core");
#else
    (void)core;
#endif
}

/* One round's samples: `wanted`, or as many as fit in the time, but at least 3. Printed only once it is over. */
static void take(const char *name, int round, int cold, long calls, long wanted, double seconds)
{
    struct sample *samples = malloc((size_t)(wanted + 3) * sizeof *samples);
    if (!samples) fail("no memory for the samples");
    const long long began = now_ns(), end = began + (long long)(seconds * 1e9);
    long count = 0;
    while (count < 3 || (count < wanted && now_ns() < end)) {
        if (cold) go_cold();
        samples[count++] = timed(calls);
    }
    printf("%s_span %lld\n", name, now_ns() - began);
    for (long i = 0; i < count; i++) printf("%s %lld %d %d\n", name, samples[i].ns, samples[i].disturbed, round);
    free(samples);
}

/* Warm samples, cold samples and the reference take turns, so that all three meet the same drift. */
static void print_times(long runs, double seconds)
{
    long long overhead = timed(0).ns;
    for (int i = 0; i < 1000; i++) {
        const long long ns = timed(0).ns;
        overhead = ns < overhead ? ns : overhead;
    }
    long calls = 1;
    timed(1);
    while (timed(calls).ns < 100 * overhead + 2000 || timed(calls).ns < 100 * overhead + 2000) calls *= 2;
    printf("overhead %lld\ncalls %ld\n", overhead, calls);
    for (int round = 0; round < ROUNDS; round++) {
        printf("reference %lld %d\n", reference_ns(), REFERENCE_CYCLES);
        timed(calls);
        take("warm", round, 0, calls, 50, seconds / 5 / ROUNDS);
        if (runs) take("cold", round, 1, 1, (runs + ROUNDS - 1) / ROUNDS, seconds / ROUNDS);
    }
}

/* For a kernel whose cases each choose another tiling: the least time of each, taken in turns. */
static void print_race(double seconds)
{
    const long long end = now_ns() + (long long)(seconds * 1e9);
    long calls = 1;
    for (turn = 0; turn < case_count;) timed(1);
    while (turn = 0, timed(calls).ns < 5000) calls *= 2;
    for (int round = 0; round < 3 || (round < 200 && now_ns() < end); round++)
        for (turn = 0; turn < case_count;) printf("lap %lld\n", timed(calls).ns);
}

static void print_busy(double seconds)
{
    const long long end = now_ns() + (long long)(seconds * 1e9);
    long calls = 0;
    for (; now_ns() < end; calls += 16) timed(16);
    printf("calls %ld\n", calls);
}

#define READ(array) \
    if (!fread(array, sizeof array, 1, stdin)) \
        fail("the weights and cases did not arrive; a runner must pass standard input on unchanged");

int main(int count, char **arguments)
{
    if (count < 4) fail("usage: harness MODE CASES TIMEOUT_S [CORE SECONDS RUNS]");
    const char *mode = arguments[1];
    case_count = atol(arguments[2]);
    alarm((unsigned)atoi(arguments[3])); /* ends a hung kernel on a board too, where nothing else could */
    if (!(cases = aligned_alloc(64, (size_t)case_count * sizeof *cases))) fail("no memory for the cases");
    EACH_POOL(READ)
    for (long c = 0; c < case_count; c++) {
        EACH_INPUT(READ, &cases[c])
    }
    if (count == 7) pin(atoi(arguments[4]));
    if (!strcmp(mode, "run")) for (long c = 0; c < case_count; c++) RUN(&cases[c], &output);
    if (!strcmp(mode, "check")) print_outputs(), print_stack();
    if (!strcmp(mode, "counters")) print_counters();
    if (!strcmp(mode, "tally")) print_tally();
    if (!strcmp(mode, "time") && count == 7) print_times(atol(arguments[6]), atof(arguments[5]));
    if (!strcmp(mode, "race") && count == 7) print_race(atof(arguments[5]));
    if (!strcmp(mode, "busy") && count == 7) print_busy(atof(arguments[5]));
    puts("done");
    free(cases);
    return 0;
}
