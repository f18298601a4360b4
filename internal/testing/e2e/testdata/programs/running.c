// Programs to attach to. Each says "ready", and then obeys lines on its input, answering "done".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "scenario.h"

static void *(*volatile malloc_in_data)(size_t) = malloc;
static void *older[100];
static const char *plugin_path;

static void say(const char *line) { CHECK(write(1, line, strlen(line)) > 0); }

FRAME static void known_calls(void) {
    for (int i = 0; i < 100; i++) free(older[i]), older[i] = NULL;
    for (int i = 0; i < 1000; i++) free(keep(malloc(100)));
    keep(realloc(calloc(10, 10), 300));
    keep(malloc_in_data(50));
    keep(strdup("123456789"));
    keep(aligned_alloc(64, 640)); // never called before, so perhaps not bound yet
}

FRAME static void load_plugin(void) {
    void *plugin = dlopen(plugin_path, RTLD_LAZY);
    CHECK(plugin);
    keep(((void *(*)(size_t))dlsym(plugin, "plugin_entry"))(777));
}

FRAME static void leak_and_hold(void) {
    *(void **)older[0] = malloc(1234);
    CHECK(malloc(4321));
    volatile char below[16384];
    for (size_t i = 0; i < sizeof below; i++) below[i] = 0;
}

FRAME static void fork_child(void) {
    int status;
    if (fork() == 0) known_calls(), _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
}

static const char *module_of(void *address) {
    Dl_info info;
    return dladdr(address, &info) && strstr(info.dli_fname, "libc.so") ? "libc" : "other";
}

// Says whether every way to malloc leads to libc again.
static void say_bindings(void) {
    void *ways[] = {malloc_in_data, dlsym(RTLD_DEFAULT, "malloc"), dlsym(RTLD_DEFAULT, "free")};
    int own = 0;
    for (int i = 0; i < 3; i++) own += strcmp(module_of(ways[i]), "libc") == 0;
    say(own == 3 ? "restored\n" : "hooked\n");
}

static void say_speed(void) {
    double best = 1e9;
    for (int round = 0; round < 20; round++) {
        struct timespec from, to;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
        for (int i = 0; i < 200000; i++) free(keep(malloc(64)));
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
        double each = ((to.tv_sec - from.tv_sec) * 1e9 + to.tv_nsec - from.tv_nsec) / 200000;
        if (each < best) best = each;
    }
    dprintf(1, "%.2f ns\n", best);
}

static void obey(char **args) {
    plugin_path = args[0];
    for (int i = 0; i < 100; i++) older[i] = malloc(64);
    int events = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(events, EPOLL_CTL_ADD, 0, &event) == 0);
    sigset_t mask;
    sigemptyset(&mask), sigaddset(&mask, SIGALRM), pthread_sigmask(SIG_BLOCK, &mask, NULL);
    say("ready\n");
    for (char line[2];;) {
        errno = 4242;
        CHECK(epoll_wait(events, &event, 1, -1) == 1 && errno == 4242);
        pthread_sigmask(SIG_BLOCK, NULL, &mask);
        CHECK(sigismember(&mask, SIGALRM) && !sigismember(&mask, SIGTERM));
        if (read(0, line, 2) != 2) return;
        if (*line == 'k') known_calls();
        if (*line == 'p') load_plugin();
        if (*line == 'l') leak_and_hold();
        if (*line == 'f') fork_child();
        if (*line == 'm') for (int i = 0; i < 1000000; i++) free(keep(malloc(8)));
        if (*line == 'b') say_bindings();
        else if (*line == 's') say_speed();
        else say("done\n");
    }
}

// Keeps sums in vector registers, and errno, across any interruption.
#if defined(__x86_64__) && defined(__GLIBC__)
__attribute__((target_clones("avx2", "default")))
#endif
static void add_up(void) {
    typedef double lanes __attribute__((vector_size(32)));
    lanes sum = {0, 0, 0, 0}, step = {1, 2, 3, 4};
    *(volatile int *)&errno = 77;
    for (int i = 0; i < 3000000; i++) sum += step;
    CHECK(sum[0] == 3e6 && sum[1] == 6e6 && sum[2] == 9e6 && sum[3] == 12e6 && *(volatile int *)&errno == 77);
}

static void *compute(void *unused) {
    for (;;) add_up();
    return unused;
}

FRAME static void *churn(void *index) {
    static unsigned char *shared[256];
    for (unsigned seed = (uintptr_t)index;;) {
        size_t size = 8 + rand_r(&seed) % 2000;
        unsigned char *block = seed % 3 ? malloc(size) : realloc(calloc(1, 40), size);
        memset(block, seed, 8);
        block = __atomic_exchange_n(&shared[seed >> 8 & 255], block, __ATOMIC_ACQ_REL);
        CHECK(!block || block[0] == block[7]);
        free(block);
    }
    return NULL;
}

static void *use_plugin(void *unused) {
    void *plugin = dlopen(plugin_path, RTLD_NOW);
    CHECK(plugin);
    free(((void *(*)(size_t))dlsym(plugin, "plugin_entry"))(10));
    CHECK(dlclose(plugin) == 0);
    return unused;
}

static void *load_and_unload(void *unused) {
    for (;; usleep(500)) run_threads(1, use_plugin);
    return unused;
}

static void on_alarm(int signal) { (void)signal; }

static void start(void *(*work)(void *), intptr_t index) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, (void *)index) == 0);
}

static void *obey_and_exit(void *args) {
    obey(args);
    _exit(0);
}

// The first thread, which is the first to be tried, allocates without a pause.
static void busy(char **args) {
    plugin_path = args[0];
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    start(churn, 1), start(compute, 0), start(load_and_unload, 0), start(obey_and_exit, (intptr_t)args);
    churn(NULL);
}

// The thread that waits has too small a stack to be borrowed, so the one that computes is.
static void computes(char **args) {
    pthread_t thread;
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 40 << 10) == 0);
    CHECK(pthread_create(&thread, &small, obey_and_exit, args) == 0);
    compute(NULL);
}

static void sleeps(char **args) {
    (void)args;
    struct timespec from, to;
    say("ready\n");
    clock_gettime(CLOCK_MONOTONIC, &from);
    CHECK(nanosleep(&(struct timespec){1, 0}, NULL) == 0);
    clock_gettime(CLOCK_MONOTONIC, &to);
    CHECK((to.tv_sec - from.tv_sec) * 1e9 + to.tv_nsec - from.tv_nsec >= 1e9);
    known_calls();
}

int main(int argc, char **argv) {
    SCENARIO(obey);
    SCENARIO(busy);
    SCENARIO(computes);
    SCENARIO(sleeps);
    return 2;
}
