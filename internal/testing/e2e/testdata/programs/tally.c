// Programs whose answers must not depend on whether the client counts them or logs them.
#include "scenario.h"

#include <fcntl.h>
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>

#include "../../../../../hook/client/nativehook.h"

#define THREADS 4
#define SLOTS 700

static uint32_t draw(uint64_t *state, uint32_t below) {
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (*state >> 33) % below;
}

// Says how many words the client has put in the ring, and how large its shared file is here. It allocates nothing.
static void describe_client(void) {
    static char maps[1 << 17];
    int file = open("/proc/self/maps", O_RDONLY);
    size_t length = 0;
    for (ssize_t got; (got = read(file, maps + length, sizeof maps - 1 - length)) > 0;) length += got;
    maps[length] = '\0';
    close(file);
    for (char *line = strtok(maps, "\n"); line; line = strtok(NULL, "\n")) {
        if (!strstr(line, "memfd:nativehook ")) continue;
        uintptr_t start = strtoull(line, &line, 16), end = strtoull(line + 1, NULL, 16);
        char text[64];
        int bytes = snprintf(text, sizeof text, "%u %zu\n", *(uint32_t *)(start + 128), (size_t)(end - start));
        CHECK(write(1, text, bytes) == bytes);
    }
}

// One thread runs at a time, so each seed gives one history.

static uint64_t seed;
static void *slots[SLOTS];
static sem_t turns[THREADS];
static long calls_left, ending_at;
static const char *ending;
static volatile size_t too_much = PTRDIFF_MAX;

FRAME static void in_handler(__attribute__((unused)) int signal) { free(keep(malloc(77))); }

FRAME static void call(void) {
    void **slot = &slots[draw(&seed, SLOTS)];
    size_t size = draw(&seed, 1 << draw(&seed, 19));
    uint32_t kind = draw(&seed, 200);
    if (kind == 0 && size < 2) raise(SIGUSR1); // its stack has to be copied
    else if (kind < 5) CHECK(!realloc(*slot, too_much));
    else if (kind < 40) *slot = realloc(*slot, size);
    else if (kind < 60) free(keep(calloc(size, 1)));
    else if (*slot) *slot = (free(*slot), NULL);
    else *slot = kind < 80 ? memalign(64, size) : malloc(size);
}

static void right(uint32_t path);

FRAME static void left(uint32_t path) {
    if (path < 2) call();
    else if (path % 2) right(path / 2);
    else left(path / 2);
}

FRAME static void right(uint32_t path) { left(path); }

FRAME static void *short_life(__attribute__((unused)) void *unused) { return keep(malloc(9)); }

FRAME static void *many_stacks(__attribute__((unused)) void *unused) {
    for (uint32_t path = 512; path < 1024; path++) left(path);
    return NULL;
}

// Each of these is more than the tally can count.
FRAME static void end_tally(void) {
    if (strcmp(ending, "mark") == 0) nativehook_mark("middle");
    if (strcmp(ending, "huge") == 0) free(keep(malloc((size_t)1 << 32)));
    if (strcmp(ending, "limit") == 0) CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){1ul << 40, 1ul << 40}) == 0);
    for (int i = 0; strcmp(ending, "threads") == 0 && i < 300; i++) run_threads(1, short_life);
    for (int i = 0; strcmp(ending, "leaves") == 0 && i < 5000; i++) keep(malloc(20000));
    for (int i = 0; strcmp(ending, "accounts") == 0 && i < 200; i++) run_threads(1, many_stacks);
}

static void *take_turns(void *number) {
    for (;;) {
        while (sem_wait(&turns[(intptr_t)number]) != 0) {}
        if (calls_left == 0) return NULL;
        for (int calls = draw(&seed, 300); calls > 0 && calls_left > 0; calls--) {
            calls_left--;
            if (calls_left == ending_at) describe_client(), end_tally();
            if (calls_left % 5000 == 0) usleep(12000); // so that there are several rounds
            left(draw(&seed, 16));
        }
        for (int i = 0; calls_left == 0 && i < THREADS; i++) sem_post(&turns[i]);
        sem_post(&turns[draw(&seed, THREADS)]);
    }
}

// Takes a seed, and what is to end the tally somewhere in the second half.
static void random_calls(char **arguments) {
    seed = atoi(arguments[0]);
    ending = arguments[1];
    calls_left = 60000;
    ending_at = 10000 + draw(&seed, 10000);
    signal(SIGUSR1, in_handler);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) CHECK(sem_init(&turns[i], 0, 0) == 0 && pthread_create(&threads[i], NULL, take_turns, (void *)i) == 0);
    sem_post(&turns[0]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    describe_client();
    if (strcmp(ending, "kill") == 0) raise(SIGKILL);
}

// Here all threads run at once, and resize and free each other's blocks.

#define RACERS 8
#define RACED_CALLS 60000

static pthread_barrier_t barrier;

FRAME static void *raced(void *old, size_t size) { return old ? realloc(old, size) : malloc(size); }

FRAME static void *at_the_top(void) { return malloc(4 << 20); }

static void *race(void *number) {
    uint64_t state = seed + (intptr_t)number;
    void *top = at_the_top();
    pthread_barrier_wait(&barrier);
    free(top);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < RACED_CALLS; i++) {
        if (!number && i == ending_at) end_tally();
        void *block = __atomic_exchange_n(&slots[draw(&state, 16)], NULL, __ATOMIC_ACQ_REL);
        block = raced(block, 1 + draw(&state, 1 << draw(&state, 18)));
        free(__atomic_exchange_n(&slots[draw(&state, 16)], block, __ATOMIC_ACQ_REL));
    }
    return NULL;
}

static void racing_calls(char **arguments) {
    seed = atoi(arguments[0]);
    ending = arguments[1];
    ending_at = draw(&seed, RACED_CALLS / 2);
    mallopt(M_ARENA_MAX, 1); // so that a thread soon gets the address that another's realloc has left
    pthread_barrier_init(&barrier, NULL, RACERS);
    run_threads(RACERS, race);
    for (int i = 0; i < 16; i++) free(slots[i]);
}

int main(int argc, char **argv) {
    SCENARIO(random_calls);
    SCENARIO(racing_calls);
    return 2;
}
