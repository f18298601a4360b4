// cache ENTRIES: a hash table of entries in order of use, each with a value: two blocks of 107 bytes on average, and
// four pointers. With SIGUSR1 it prints the longest time for which it has stood still, and ends.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct entry {
    struct entry *same_bucket, *older, *newer;
    char *value;
    long key;
};

struct {
    struct entry **buckets, *oldest, *newest;
} g_cache;
static volatile sig_atomic_t is_over;

static void end(int signal) { is_over = signal; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    long count = atol(argv[1]);
    g_cache.buckets = calloc(count, sizeof *g_cache.buckets);
    for (long i = 0; i < count; i++) {
        struct entry *e = malloc(sizeof *e), **bucket = &g_cache.buckets[random() % count];
        *e = (struct entry){*bucket, g_cache.newest, NULL, memset(malloc(168), 'x', 168), i};
        *(g_cache.newest ? &g_cache.newest->newer : &g_cache.oldest) = e;
        g_cache.newest = *bucket = e;
    }
    signal(SIGUSR1, end);
    printf("%d\n", getpid());
    fflush(stdout);
    double longest = 0;
    for (double before = now(), after; !is_over; before = after) {
        usleep(1000);
        after = now();
        if (after - before > longest) longest = after - before;
    }
    printf("%f\n", longest);
    return 0;
}
