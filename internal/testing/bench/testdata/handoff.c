// handoff THREADS BLOCKS: half of the threads allocate, and the other half free.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define BATCH 500

struct channel {
    pthread_t producer, consumer;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    void **batch;
};

static long batches;

// Waits until the channel is empty or full, as asked, and exchanges its contents.
static void **exchange(struct channel *c, void **batch) {
    pthread_mutex_lock(&c->mutex);
    while (!c->batch == !batch) pthread_cond_wait(&c->changed, &c->mutex);
    void **taken = c->batch;
    c->batch = batch;
    pthread_cond_signal(&c->changed);
    pthread_mutex_unlock(&c->mutex);
    return taken;
}

__attribute__((noinline)) static void *message(int depth, size_t size) {
    void *volatile block = depth ? message(depth - 1, size) : malloc(size);
    return block;
}

static void *produce(void *channel) {
    for (long n = 0; n < batches; n++) {
        void **batch = malloc(BATCH * sizeof *batch);
        for (int i = 0; i < BATCH; i++) batch[i] = message(8 + i % 4, 32 + i % 7 * 24);
        exchange(channel, batch);
    }
    return NULL;
}

static void *consume(void *channel) {
    for (long n = 0; n < batches; n++) {
        void **batch = exchange(channel, NULL);
        for (int i = 0; i < BATCH; i++) free(batch[i]);
        free(batch);
    }
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int pairs = atoi(argv[1]) / 2;
    batches = atol(argv[2]) / BATCH / pairs;
    struct channel *channels = calloc(pairs, sizeof *channels);
    for (struct channel *c = channels; c < channels + pairs; c++) {
        pthread_mutex_init(&c->mutex, NULL);
        pthread_cond_init(&c->changed, NULL);
        pthread_create(&c->producer, NULL, produce, c);
        pthread_create(&c->consumer, NULL, consume, c);
    }
    for (struct channel *c = channels; c < channels + pairs; c++) pthread_join(c->producer, NULL), pthread_join(c->consumer, NULL);
    printf("allocations %ld\n", pairs * batches * (BATCH + 1));
    return 0;
}
