// turns THREADS BLOCKS: the threads allocate as fast as they can. Prints the longest that
// one of them slept in one call. Time spent waiting for a CPU does not count,
// since the bare program spends that too.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SLOW_NS 200000

static long blocks;

static long long clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long queued_ns(int schedstat) {
    char text[100] = "";
    long long running, queued;
    if (pread(schedstat, text, sizeof text - 1, 0) <= 0 || sscanf(text, "%lld %lld", &running, &queued) != 2) abort();
    return queued;
}

// Returns a clock that runs only while the thread sleeps.
static long long slept_ns(int schedstat) {
    for (;;) {
        long long queued = queued_ns(schedstat);
        long long slept = clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_THREAD_CPUTIME_ID) - queued;
        if (queued == queued_ns(schedstat)) return slept; // else it was preempted between the readings
    }
}

static void *work(void *result) {
    long long *longest = result;
    int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    long long slept = slept_ns(schedstat);
    long long began = clock_ns(CLOCK_MONOTONIC);
    for (long n = 0; n < blocks; n++) {
        void *volatile block = malloc(32);
        free(block);
        long long ended = clock_ns(CLOCK_MONOTONIC);
        if (ended - began > SLOW_NS) {
            long long more = slept_ns(schedstat) - slept;
            slept += more;
            // The first call also waits for the thread's first unwind rules.
            if (n > 0 && more > *longest) *longest = more;
        }
        began = ended;
    }
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int count = atoi(argv[1]);
    blocks = atol(argv[2]) / count;
    pthread_t *threads = calloc(count, sizeof *threads);
    long long *longest = calloc(count, sizeof *longest), of_all = 0;
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, &longest[i]);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        if (longest[i] > of_all) of_all = longest[i];
    }
    printf("%.1f\n", of_all / 1e6);
    return 0;
}
