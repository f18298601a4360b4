// Burns time in the C library, the vdso and its own recursion, on two threads and in a child.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

__attribute__((noinline)) static void descend(int depth) {
    int values[32];
    struct timespec now;
    for (int i = 0; i < 32; i++) values[i] = (int)(sink * 31 + i * 7919) % 101;
    qsort(values, 32, sizeof *values, compare);
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (depth) descend(depth - 1);
    sink += values[0] + now.tv_nsec % 2;
}

static void *spin(void *unused) {
    for (int i = 0; i < 4000; i++) descend(i % 16);
    return unused;
}

int main(void) {
    pthread_t thread;
    if (fork() == 0) return spin(NULL) != NULL;
    pthread_create(&thread, NULL, spin, NULL);
    spin(NULL);
    wait(NULL);
    return pthread_join(thread, NULL);
}
