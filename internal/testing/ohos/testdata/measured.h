// The benchmark's workload, which an app and a plain program share.
#include <stdlib.h>
#include <time.h>

#ifndef MEASURED_CALL
#define MEASURED_CALL(size) free(malloc(size))
#endif

__attribute__((noipa)) static void measured_frame(int frames, size_t bytes, long calls) {
    volatile char *locals = __builtin_alloca(bytes);
    locals[0] = 0;
    if (frames > 1) measured_frame(frames - 1, bytes, calls);
    else for (long i = 0; i < calls; i++) MEASURED_CALL(40);
    locals[0]++;
}

// Makes so many calls 30 frames down, with so many KiB of stack in use. Returns the thread's CPU time, in ns.
__attribute__((noipa)) static long long measure(int frames_outside, long calls, long kib) {
    struct timespec before, after;
    // With some blocks live, musl does not make and end a group for each call, at a cost that depends on the rest of the heap.
    static void *others[200];
    for (int i = 0; i < 200; i++) others[i] = malloc(40);
    for (int i = 0; i < 200; i += 2) free(others[i]);
    int frames = 30 - frames_outside - 1;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
    measured_frame(frames, kib * 1024 / frames, calls);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
    return (after.tv_sec - before.tv_sec) * 1000000000ll + after.tv_nsec - before.tv_nsec;
}
