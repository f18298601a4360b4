// A test program is a set of scenarios, chosen by its first argument. Each function
// that a test looks for in the stacks is a FRAME.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline, used))
#else
#define FRAME __attribute__((noipa))
#endif

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "check failed at line %d: %s\n", __LINE__, #condition); \
            _exit(99); \
        } \
    } while (0)

#define SCENARIO(name) \
    if (argc > 1 && strcmp(argv[1], #name) == 0) return name(argv + 2), 0

static void *volatile sink;

static inline void *keep(void *block) { return sink = block; }

static inline void run_threads(int count, void *(*work)(void *)) {
    pthread_t threads[64];
    for (intptr_t i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
