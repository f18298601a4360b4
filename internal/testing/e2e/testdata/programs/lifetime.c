// Processes and libraries that come and go.
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

extern char **environ;

FRAME static void in_parent(void) { keep(malloc(100)); }
FRAME static void in_child(void) { keep(malloc(200)); }
FRAME static void after_exec(char **args) { (void)args, keep(malloc(300)); }

static void reap(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static volatile int stop;

FRAME static void *busy(void *unused) {
    while (!stop) free(keep(malloc(16)));
    return unused;
}

static void forks(char **args) {
    (void)args;
    pthread_t thread;
    in_parent();
    void *inherited = sink;
    pthread_create(&thread, NULL, busy, NULL);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) in_child(), free(inherited), _exit(0);
        reap(child);
    }
    stop = 1;
    pthread_join(thread, NULL);
    in_parent();
}

// No fork handler runs.
static void raw_forks(char **args) {
    (void)args;
    in_parent();
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) in_child(), _exit(0);
    reap(child);
    in_parent();
}

static void spawns(char **args) {
    (void)args;
    static char *argv[] = {"lifetime", "after_exec", NULL};
    in_parent();
    pid_t child = vfork();
    if (child == 0) execv("/proc/self/exe", argv), _exit(1);
    reap(child);
    CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, argv, environ) == 0);
    reap(child);
    in_parent();
    execv("/proc/self/exe", argv);
}

static void daemonizes(char **args) {
    (void)args;
    in_parent();
    CHECK(daemon(0, 0) == 0);
    usleep(100000);
    in_child();
}

static void closes_descriptors(char **args) {
    in_parent();
    for (int fd = 3; fd < 1024; fd++)
        if (close(fd) == 0) printf("inherited %d\n", fd);
    fflush(stdout);
    CHECK(chdir("/") == 0);
    int first = open(args[0], O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(first == 3);
    for (int fd = 4; fd < 64; fd++) dup2(first, fd);
    if (getuid() == 0) CHECK(setuid(65534) == 0);
    for (int i = 0; i < 100000; i++) in_parent();
    pid_t child = fork();
    if (child == 0) in_child(), _exit(0);
    reap(child);
    struct stat file;
    CHECK(fstat(first, &file) == 0 && file.st_size == 0);
}

static void *early_block, *late_block;
static pthread_key_t key;

FRAME static void before_libc(void) { early_block = malloc(11); }
FRAME static void at_thread_exit(void *value) { free(value), keep(malloc(13)); }
FRAME static void at_exit(void) { keep(malloc(14)); }
FRAME static void for_later(void) { late_block = malloc(15); }
__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = before_libc;
__attribute__((constructor)) FRAME static void before_main(void) { early_block = realloc(early_block, 12); }
__attribute__((destructor)) static void last_of_all(void) { free(late_block); }

static void *sets_key(void *unused) { return pthread_setspecific(key, malloc(1)), unused; }

static void edges(char **args) {
    (void)args;
    pthread_key_create(&key, at_thread_exit);
    run_threads(3, sets_key);
    for_later();
    atexit(at_exit);
}

FRAME static void call_plugin(void *library, size_t size) {
    CHECK(library);
    void *(*entry)(size_t) = (void *(*)(size_t))dlsym(library, "plugin_entry");
    for (int i = 0; i < 500; i++) keep(entry(size));
}

static void reloads(char **paths) {
    for (int round = 0; round < 20; round++) {
        void *library = dlopen(paths[round % 2], RTLD_NOW);
        call_plugin(library, 1000 + round % 2);
        dlclose(library);
    }
}

static void copy_file(const char *from, const char *to) {
    static char bytes[1 << 20];
    int in = open(from, O_RDONLY), out = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0700);
    ssize_t length = read(in, bytes, sizeof bytes);
    CHECK(length > 0 && write(out, bytes, length) == length && close(in) == 0 && close(out) == 0);
}

// One path holds the first library, is written over with the second, and is deleted while that is in use.
static void replaces(char **paths) {
    for (int i = 0; i < 2; i++) {
        copy_file(paths[i], paths[2]);
        void *library = dlopen(paths[2], RTLD_NOW);
        if (i == 1) unlink(paths[2]);
        call_plugin(library, 1000 + i);
        dlclose(library);
    }
}

static void loads_cxx(char **paths) {
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(paths[0], RTLD_LAZY | RTLD_LOCAL);
        CHECK(library && ((int (*)(void))dlsym(library, "operators"))() == 0 && !dlerror());
        dlclose(library);
    }
}

static void dies(char **args) {
    for (int i = 0; i < 1000; i++) in_parent();
    pthread_t thread;
    for (int i = 0; i < 8; i++) pthread_create(&thread, NULL, busy, NULL);
    usleep(30000);
    if (atoi(args[0])) raise(atoi(args[0]));
    exit(7);
}

// For each line of input, allocates that many blocks and says so.
static void obeys(char **args) {
    if (args[0]) signal(SIGINT, SIG_IGN);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n", getpid());
    for (int count; scanf("%d", &count) == 1; puts("done"))
        while (count--) in_parent();
}

int main(int argc, char **argv) {
    SCENARIO(forks);
    SCENARIO(raw_forks);
    SCENARIO(spawns);
    SCENARIO(after_exec);
    SCENARIO(daemonizes);
    SCENARIO(closes_descriptors);
    SCENARIO(edges);
    SCENARIO(reloads);
    SCENARIO(replaces);
    SCENARIO(loads_cxx);
    SCENARIO(dies);
    SCENARIO(obeys);
    return 2;
}
