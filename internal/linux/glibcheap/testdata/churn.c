// Allocates and frees at random on several threads, of which one ends. Then it prints each block's address and
// usable size, or 0 for one that was freed, prints "end", and waits for the end of its input.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 3, SLOTS = 1500 };

static struct slot {
    void *block;
    int is_freed;
} slots[THREADS][SLOTS];
static unsigned seed;
static pthread_barrier_t done;

static void *any_block(unsigned *state) {
    int kind = rand_r(state) % 200;
    if (kind == 0) return malloc((1 << 20) + rand_r(state) % 100000);
    if (kind == 1) return memalign(32 << rand_r(state) % 14, 200000);
    if (kind < 10) return memalign(64, 1 + rand_r(state) % 500);
    return malloc(1 + rand_r(state) % (kind < 150 ? 120 : 3000));
}

static void *churn(void *number) {
    struct slot *own = slots[(long)number];
    unsigned state = seed * THREADS + (long)number;
    for (int i = 0; i < 4 * SLOTS; i++) {
        struct slot *s = &own[i < SLOTS ? i : rand_r(&state) % SLOTS];
        if (s->block && !s->is_freed) {
            free(s->block);
            s->is_freed = 1;
        } else {
            *s = (struct slot){any_block(&state), 0};
        }
    }
    for (int i = 0; (long)number == 1 && i < 700; i++) { // more than one heap holds
        if (!own[i].is_freed) free(own[i].block);
        own[i] = (struct slot){malloc(100000), 0};
    }
    pthread_barrier_wait(&done);
    while ((long)number == 1) pause();
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    seed = argc > 1 ? atoi(argv[1]) : 0;
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    pthread_barrier_init(&done, NULL, THREADS);
    for (long i = 1; i < THREADS; i++) pthread_create(&threads[i], NULL, churn, (void *)i);
    churn(0);
    pthread_join(threads[2], NULL);
    for (int t = 0; t < THREADS; t++) {
        for (struct slot *s = slots[t]; s < slots[t] + SLOTS; s++) printf("%p %zu\n", s->block, s->is_freed ? 0 : malloc_usable_size(s->block));
    }
    puts("end");
    fflush(stdout);
    char byte;
    return read(0, &byte, 1);
}
