// Blocks that are lost, or held in one way only. Sizes differ, so that a sum names its blocks.
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "scenario.h"

struct node {
    struct node *next, *other;
};

static void *volatile globals[8];
static __thread void *volatile thread_local;
static sem_t ready;

FRAME static struct node *node(size_t size, struct node *next) {
    struct node *n = malloc(size);
    n->next = next;
    return n;
}

FRAME static struct node *list(int length, size_t size) {
    struct node *head = NULL;
    while (length--) head = node(size, head);
    return head;
}

// Leaves no pointer in the dead stack, where later frames would pick it up.
FRAME static void wipe(void) {
    volatile char below[16384];
    for (size_t i = 0; i < sizeof below; i++) below[i] = 0;
}

FRAME static void lists(char **args) {
    (void)args;
    list(10, 100);
    globals[0] = list(7, 48);
    struct node *tree = node(32, list(2, 64));
    tree->other = list(3, 80);
    list(2, 300000); // each in a mapping of its own
}

FRAME static void cycles(char **args) {
    (void)args;
    struct node *last = node(56, NULL), *own = node(72, NULL), *held = node(88, NULL);
    last->next = node(56, node(56, last));
    last->other = list(2, 1000);
    own->next = own;
    globals[0] = held->next = node(88, held);
}

FRAME static void interior(char **args) {
    (void)args;
    globals[0] = (char *)node(200, list(1, 40)) + 100;
    globals[1] = (char *)malloc(300) + 299;
    globals[2] = (char *)malloc(400) + 400; // past its end
    globals[3] = malloc(0);
    node(16, (struct node *)((char *)malloc(500) + 8));
    void **page = mmap(NULL, 1ul << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    page[100000] = malloc(600);
}

// The allocator's own pointers, and those left in freed or reused blocks, hold nothing.
FRAME static void stale(char **args) {
    (void)args;
    void **freed = malloc(2000), **reused = malloc(96), **grown = malloc(3000);
    freed[100] = malloc(111);
    reused[5] = malloc(222);
    grown[300] = malloc(333);
    free(reused);
    globals[0] = malloc(96);
    free(grown);
    globals[1] = realloc(malloc(1500), 3000);
    free(freed);
    for (int i = 0; i < 3; i++) {
        node(5000, NULL); // ends in the header of a chunk that is then freed
        globals[2 + i] = malloc(5000);
    }
    node(5000, NULL); // and this one in the top's
    for (int i = 0; i < 3; i++) free(globals[2 + i]), globals[2 + i] = NULL;
}

FRAME static void *holder(void *unused) {
    void *volatile on_stack = list(2, 700);
    thread_local = list(3, 900);
    list(4, 120);
    wipe();
    sem_post(&ready);
    while (on_stack) pause();
    return unused;
}

FRAME static void *ending(void *unused) {
    void *volatile on_stack = list(2, 1100);
    thread_local = list(1, 1300);
    return on_stack ? unused : NULL;
}

FRAME static void threads(char **args) {
    (void)args;
    pthread_t thread;
    thread_local = malloc(1700);
    sem_init(&ready, 0, 0);
    CHECK(pthread_create(&thread, NULL, holder, NULL) == 0);
    sem_wait(&ready);
    run_threads(1, ending);
}

FRAME static void exits(char **args) {
    (void)args;
    void *volatile on_stack = list(2, 150);
    list(3, 250);
    wipe();
    exit(!on_stack);
}

FRAME static void killed(char **args) {
    lists(args);
    raise(SIGKILL);
}

// The child's block is held only by a block of its parent's, which the child never logged.
FRAME static void forks(char **args) {
    (void)args;
    struct node *older = globals[0] = node(32, NULL);
    if (fork() == 0) older->next = list(1, 444), list(2, 640);
    else wait(NULL);
}

FRAME static void *resize_for_ever(void *index) {
    void *volatile *table = globals[(intptr_t)index] = calloc(4, sizeof *table);
    for (int i = 0; i < 4; i++) table[i] = list(3, 64);
    sem_post(&ready);
    for (unsigned i = 0;; i++) {
        globals[(intptr_t)index] = (void *)(table = realloc((void *)table, 32 + i % 7 * 3000));
        free(list(1, 24));
    }
    return NULL;
}

// Loses one list, and then exits while threads allocate.
FRAME static void busy(char **args) {
    (void)args;
    pthread_t thread;
    sem_init(&ready, 0, 0);
    list(5, 1000);
    wipe();
    for (intptr_t i = 0; i < 4; i++) {
        CHECK(pthread_create(&thread, NULL, resize_for_ever, (void *)i) == 0);
        sem_wait(&ready);
    }
    usleep(100000);
}

// Each block is held only by a pointer that a simple scan would miss.
FRAME static void hidden(char **args) {
    (void)args;
    size_t page = getpagesize();
    void **pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **second = pages + page / sizeof *pages;
    pages[0] = malloc(1000);
    second[0] = malloc(2000);
    CHECK(mprotect(pages, page, PROT_READ) == 0 && mprotect(second, page, PROT_NONE) == 0);

    void **shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    shared[0] = malloc(4000);
    CHECK(madvise(shared, 4096, MADV_DONTNEED) == 0); // it leaves the page table, and keeps its contents

    globals[0] = (void *)((uintptr_t)malloc(8000) | (uintptr_t)(0xb407ull << 48)); // 32 bits have no room for a tag

    size_t vast_bytes = (size_t)1 << (sizeof(size_t) == 8 ? 40 : 30);
    void **vast = mmap(NULL, vast_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(vast != MAP_FAILED);
    vast[vast_bytes / sizeof *vast / 2] = malloc(16000);
    list(1, 77);
    wipe();
}

// Its frame is where that of exit will be, and is full of the pointers.
FRAME static void returned(char **args) {
    (void)args;
    void *volatile on_stack[64];
    for (int i = 0; i < 64; i++) on_stack[i] = i < 10 ? malloc(100) : on_stack[i - 10];
}

FRAME static void serves(char **args) {
    (void)args;
    list(2, 500);
    wipe();
    CHECK(write(1, "ready\n", 6) == 6);
    pause();
}

int main(int argc, char **argv) {
    SCENARIO(lists);
    SCENARIO(cycles);
    SCENARIO(interior);
    SCENARIO(stale);
    SCENARIO(threads);
    SCENARIO(exits);
    SCENARIO(killed);
    SCENARIO(forks);
    SCENARIO(busy);
    SCENARIO(hidden);
    SCENARIO(returned);
    SCENARIO(serves);
    return 2;
}
