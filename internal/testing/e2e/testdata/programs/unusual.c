// Memory that comes in unusual ways, and stacks that are laid out or left in them.
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

FRAME static void *attach_segment(size_t size) {
    int id = shmget(IPC_PRIVATE, size, 0600);
    void *segment = shmat(id, NULL, 0);
    CHECK(segment != (void *)-1 && shmctl(id, IPC_RMID, NULL) == 0);
    return segment;
}

FRAME static void *take_break(void) { return memset(sbrk(8 << 20), 1, 8 << 20); }

static void maps(char **arguments) {
    free(malloc(1));
    keep(attach_segment(2 << 20));
    CHECK(shmdt(attach_segment(1 << 20)) == 0);
    *(void **)take_break() = malloc(900); // the break is the program's here, so this is no leak
    int file = open(arguments[0], O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(file, 16 << 20) == 0);
    memset(mmap(NULL, 16 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0), 1, 16 << 20);
}

static char area[1 << 20], *next_page = area, *next_object;
static volatile int calls;

FRAME void *page_take(size_t size) {
    calls++;
    return (next_page += size) - size;
}

FRAME void page_drop(void *page) { calls += 2 * (keep(page) != NULL); }

FRAME void *object_take(int size) {
    calls++;
    if (!next_object) next_object = page_take(65536);
    return (next_object += size) - size;
}

FRAME void object_drop(void *object) { calls += 3 * (keep(object) != NULL); }

// The size is an int, with another number in the upper half of its register.
static void nests(char **arguments) {
    free(malloc(1));
    void *(*volatile take)(uintptr_t) = (void *)object_take;
    uintptr_t stale = sizeof stale == 8 && arguments ? (uint64_t)7 << 32 : 0;
    void *first = take(stale | 100);
    take(stale | 200);
    object_drop(first);
}

static void opens(char **arguments) {
    void *plugin = dlopen(arguments[0], RTLD_NOW);
    CHECK(plugin);
    ((void (*)(void))dlsym(plugin, "plugin_leaks"))();
}

static pthread_barrier_t ready;

FRAME static void use_stack(void) {
    char used[1 << 20];
    explicit_bzero(used, sizeof used);
}

FRAME static void lose_deep(void) {
    void *volatile deep[512];
    deep[0] = malloc(5000);
    CHECK(deep[0]);
}

// As from glibc 2.42: the guard is a marked page, so neighbouring stacks are one mapping.
static void mark_guard(void) {
    pthread_attr_t attributes;
    void *low;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0 && pthread_attr_getstack(&attributes, &low, &size) == 0);
    pthread_attr_destroy(&attributes);
    if (madvise(low, getpagesize(), 102) != 0) _exit(77);
}

static void start_guarded(size_t stack, void *(*run)(void *)) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack);
    pthread_attr_setguardsize(&attributes, 0);
    pthread_barrier_init(&ready, NULL, 5);
    for (int i = 0; i < 4; i++) CHECK(pthread_create(&thread, &attributes, run, NULL) == 0);
    pthread_barrier_wait(&ready);
}

static void *loses_on_its_stack(void *unused) {
    mark_guard();
    use_stack();
    lose_deep();
    pthread_barrier_wait(&ready);
    for (;;) pause();
    return unused;
}

static void guarded(char **arguments) { start_guarded(arguments ? 4 << 20 : 0, loses_on_its_stack); }

static void *waits_near_its_guard(void *unused) {
    mark_guard();
    char used[52 << 10];
    explicit_bzero(used, sizeof used);
    pthread_barrier_wait(&ready);
    CHECK(read(0, used, 1) >= 0);
    _exit(0);
    return unused;
}

// Only the last thread that it starts has room for an attach.
static void *waits_with_room(void *unused) {
    for (;;) pause();
    return unused;
}

static void guarded_and_deep(char **arguments) {
    pthread_t thread;
    start_guarded(64 << 10, waits_near_its_guard);
    CHECK(pthread_create(&thread, NULL, waits_with_room, arguments) == 0);
    puts("ready");
    fflush(stdout);
    pthread_exit(NULL);
}

static void *ends(void *unused) { return unused; }

static void *detaches_itself(void *unused) {
    pthread_detach(pthread_self());
    return unused;
}

FRAME static void start_and_forget(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, ends, NULL) == 0);
}

static int count_threads(void) {
    int count = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "Threads: %d", &count);
    fclose(status);
    return count;
}

static void forgets_threads(char **arguments) {
    pthread_t thread;
    for (int i = 0; i < 12; i++) start_and_forget();
    for (int i = 0; i < 12; i++) CHECK(pthread_create(&thread, NULL, detaches_itself, NULL) == 0);
    for (int i = 0; i < 6; i++) CHECK(pthread_create(&thread, NULL, waits_with_room, arguments) == 0);
    run_threads(12, ends);
    while (count_threads() > 7) usleep(1000);
}

enum { SESSIONS = 6000 };
static void *sessions[SESSIONS], *requests[SESSIONS];

FRAME static void *add_session(void) { return memset(malloc(64), 1, 64); }

// Its sessions keep 24 MiB resident from its first line of input to the end of that, and it then cleans up.
static void fragments(char **arguments) {
    keep(memset(malloc(100000), 1, 100000));
    puts("ready");
    fflush(stdout);
    CHECK(getchar() != EOF);
    for (int i = 0; i < SESSIONS; i++) {
        requests[i] = memset(malloc(4000), 2, 4000);
        sessions[i] = add_session();
    }
    for (int i = 0; i < SESSIONS; i++) free(requests[i]);
    puts("fragmented");
    fflush(stdout);
    while (getchar() != EOF) {}
    for (int i = 0; arguments[0] && i < SESSIONS; i++) free(sessions[i]);
}

// Its blocks are so small that glibc keeps their pages.
FRAME static void tears_down(char **arguments) {
    void **list = NULL;
    for (int i = 0; i < 400000 && arguments; i++) {
        void **node = memset(malloc(100), 1, 100);
        *node = list;
        list = node;
    }
    while (list) {
        void **next = *list;
        free(list);
        list = next;
    }
}

static void another_namespace(char **arguments) {
    CHECK(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW) && arguments);
    keep(malloc(1));
}

int main(int argc, char **argv) {
    SCENARIO(another_namespace);
    SCENARIO(tears_down);
    SCENARIO(maps);
    SCENARIO(nests);
    SCENARIO(opens);
    SCENARIO(guarded);
    SCENARIO(guarded_and_deep);
    SCENARIO(forgets_threads);
    SCENARIO(fragments);
}
