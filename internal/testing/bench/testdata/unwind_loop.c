// Prints the nanoseconds that libunwind's unw_step loop takes for a stack of 22 frames.
// OpenHarmony's daemon unwinds with such a loop.
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>
#include <time.h>

#define FRAMES 22
#define ROUNDS 20000

__attribute__((noipa)) static int count_frames(void) {
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t pc;
    int frames = 0;
    unw_getcontext(&context);
    unw_init_local(&cursor, &context);
    do {
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        frames++;
    } while (unw_step(&cursor) > 0);
    return frames;
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

__attribute__((noipa)) static double descend(void) {
    volatile double result;
    if (count_frames() < FRAMES) return result = descend();
    double start = now();
    for (int i = 0; i < ROUNDS; i++) count_frames();
    return (now() - start) / ROUNDS;
}

int main(void) { return printf("%.0f\n", descend()) < 0; }
