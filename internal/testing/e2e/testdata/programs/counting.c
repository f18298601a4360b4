// Calls whose counts and sizes are known.
#include "scenario.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "../../../../../hook/client/nativehook.h"

static volatile size_t huge = SIZE_MAX / 4 * 3, nothing = 0;

FRAME static void leaks(void) {
    for (int i = 0; i < 10; i++) keep(malloc(100));
}

FRAME static void spike(void) {
    void *held[3];
    for (int i = 0; i < 3; i++) held[i] = keep(malloc(100000));
    for (int i = 0; i < 3; i++) free(held[i]); // the last is also a temporary
}

FRAME static void temporaries(void) {
    for (int i = 0; i < 5000; i++) free(keep(malloc(33)));
}

static void known(char **args) { (void)args, leaks(), spike(), temporaries(); }

FRAME static void by_calloc(void) { keep(calloc(7, 3)); }
FRAME static void by_memalign(void) { keep(memalign(64, 101)); }
FRAME static void by_aligned_alloc(void) { keep(aligned_alloc(64, 128)); }
FRAME static void by_valloc(void) { keep(valloc(103)); }
FRAME static void by_strdup(void) { keep(strdup("four")); }
FRAME static void by_reallocarray(void) { keep(reallocarray(keep(reallocarray(NULL, 2, 5)), 10, 5)); }
FRAME static void of_size_zero(void) { keep(malloc(nothing)); }

FRAME static void by_posix_memalign(void) {
    void *block;
    CHECK(posix_memalign(&block, 256, 105) == 0);
}

FRAME static void by_pvalloc(void) {
#ifdef __GLIBC__
    keep(pvalloc(107));
#else
    keep(valloc(107));
#endif
}

FRAME static void by_realloc(void) {
    keep(realloc(keep(realloc(keep(realloc(NULL, 10)), 200000)), 12)); // moved, then shrunk
}

FRAME static void failing(void) {
    void *block = keep(malloc(9)), *unset = NULL;
    errno = 0;
    CHECK(!keep(malloc(huge)) && errno == ENOMEM);
    CHECK(!keep(calloc(huge, 16)) && !keep(realloc(block, huge)) && !keep(reallocarray(sink, huge, 16)));
    CHECK(posix_memalign(&unset, 3, 8) == EINVAL && !unset);
    CHECK(mmap(NULL, nothing, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED && errno == EINVAL);
    free(NULL);
}

FRAME static void keeps_errno(void) {
    for (int i = 0; i < 100000; i++) { // enough to fill a small ring
        errno = 1234;
        free(keep(malloc(8)));
        CHECK(errno == 1234);
    }
}

static void entry_points(char **args) {
    (void)args;
    by_calloc(), by_memalign(), by_aligned_alloc(), by_valloc(), by_pvalloc(), by_posix_memalign(), by_strdup();
    by_realloc(), by_reallocarray(), of_size_zero(), failing(), keeps_errno();
}

FRAME static void vast(char **args) {
    (void)args;
    for (int i = 0; i < 2; i++) CHECK(keep(malloc((size_t)(5ull << 30))));
    free(sink);
}

static char *pages(size_t count, int flags, char *at) {
    char *start = mmap(at, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

FRAME static char *split(void) { return pages(10, 0, NULL); }
FRAME static void fixed(char *at) { pages(1, MAP_FIXED, at); }
FRAME static void remapped(void) { CHECK(mremap(pages(2, 0, NULL), 2 * 4096, 300 * 4096, MREMAP_MAYMOVE) != MAP_FAILED); }
FRAME static void of_a_file(void) { CHECK(mmap(NULL, 100, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0) != MAP_FAILED); }

static void mappings(char **args) {
    (void)args;
    char *start = split();
    CHECK(munmap(start + 4096, 2 * 4096) == 0 && munmap(start + 1, 4096) == -1);
    fixed(start + 5 * 4096);
    remapped(), of_a_file();
}

FRAME static void from_pool(char *arena) {
    for (int i = 0; i < 4; i++) nativehook_pool_alloc("arena", arena + 16 * i, 16);
    nativehook_pool_free(arena);
}

static void pool(char **args) { (void)args, from_pool(keep(malloc(64))); }

static void *volatile mailbox[64];

FRAME static void *handed_over(unsigned i) { return malloc(24 + i % 2 * 16); }
FRAME static void *grown(void *block) { return realloc(block, 3000); }

// With one arena and sizes past the thread cache, threads get each other's addresses at once.
static void *trade(void *index) {
    for (unsigned i = 0; i < 20000; i++) {
        void *block = handed_over(i);
        if (i % 2) block = grown(block);
        free(__atomic_exchange_n(&mailbox[(i * 7 + (uintptr_t)index) % 64], block, __ATOMIC_ACQ_REL));
    }
    return NULL;
}

static void across_threads(char **args) {
    (void)args;
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
#endif
    run_threads(8, trade);
    for (int i = 0; i < 64; i++) free(mailbox[i]);
}

static void *named(void *index) {
    keep(malloc(1000));
    if (index) pthread_setname_np(pthread_self(), "by pthread");
    else prctl(PR_SET_NAME, "by\nprctl\033[2J");
    return NULL;
}

static void thread_names(char **args) { (void)args, run_threads(2, named); }

FRAME static void small_and_periodic(void) { free(keep(malloc(48))); }
FRAME static void near_the_interval(void) { free(keep(malloc(4000))); }
FRAME static void above_the_interval(void) { keep(malloc(5000)); }
FRAME static void zeroed(void) { free(keep(calloc(10, 100))); }
FRAME static void resized(void) { free(keep(realloc(keep(malloc(500)), 1500))); }

static void mixed_sizes(char **args) {
    (void)args;
    for (int i = 0; i < 1000000; i++) {
        small_and_periodic();
        if (i % 10 == 0) near_the_interval(), zeroed(), resized();
        if (i % 1000 == 0) above_the_interval();
    }
}

// With an interval of 16 bytes these are all sampled, and many more lie together than the client can list.
FRAME static void crowded(void) {
    static void *blocks[5000];
    for (int i = 0; i < 5000; i++) blocks[i] = keep(malloc(16));
    for (int i = 0; i < 5000; i++)
        if (i % 10) free(blocks[i]);
}

FRAME static void not_resized(void) {
    void *block = keep(malloc(100000));
    if (!keep(realloc(block, huge))) free(block);
}

static void sampled_frees(char **args) { (void)args, not_resized(), crowded(); }

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Prints the size of some blocks, each after a burst and a longer pause, and the times before and after it.
static void timed(char **args) {
    (void)args;
    for (int pause = 1000; pause < 10000000; pause *= 2) {
        temporaries();
        for (long long began = now(); now() < began + pause;) {}
        long long before = now();
        keep(malloc(pause + 1));
        printf("%d %lld %lld\n", pause + 1, before, now());
    }
}

FRAME static void until_refused(void) {
    while (keep(malloc(1 << 20))) {}
}

static void short_of_memory(char **args) {
    (void)args;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){200 << 20, 200 << 20}) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    until_refused();
    CHECK(errno == ENOMEM);
}

int main(int argc, char **argv) {
    SCENARIO(known);
    SCENARIO(entry_points);
    SCENARIO(vast);
    SCENARIO(mappings);
    SCENARIO(pool);
    SCENARIO(across_threads);
    SCENARIO(thread_names);
    SCENARIO(mixed_sizes);
    SCENARIO(sampled_frees);
    SCENARIO(timed);
    SCENARIO(short_of_memory);
    return 2;
}
