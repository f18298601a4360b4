// Allocates 4321 bytes in an inlined call, in the circumstances that the first argument names.
// It says "ready", and does so once it has read a line or the end of its input.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

void *volatile kept;
extern char etext;

static inline __attribute__((always_inline)) void inner(void) { kept = malloc(4321); }
__attribute__((noinline)) void outer(void) { inner(); }

// A linker can fold these two into one.
__attribute__((noinline)) void make_apple(int size) { kept = malloc(size); }
__attribute__((noinline)) void make_pear(int size) { kept = malloc(size); }

static void wait_for_turn(void) {
    char line[8];
    if (write(1, "ready\n", 6) < 0 || read(0, line, sizeof line) < 0) abort();
}

static void (*load_outer(const char *path))(void) { return (void (*)(void))dlsym(dlopen(path, RTLD_NOW), "outer"); }

static const char *copy_to_memfd(const char *path) {
    static char name[40];
    int copy = memfd_create("plugin", 0);
    sendfile(copy, open(path, O_RDONLY), NULL, 1 << 20);
    sprintf(name, "/proc/self/fd/%d", copy);
    return name;
}

// Puts an anonymous copy in the place of the text, as programs that want huge pages do.
static void move_text(void) {
    long page = sysconf(_SC_PAGESIZE);
    char *start = (char *)((long)outer & -page);
    long size = (&etext - start + page - 1) & -page;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, start, size);
    mprotect(copy, size, PROT_READ | PROT_EXEC);
    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
}

static pthread_t main_thread;

static void *outlive_main(void *library) {
    pthread_join(main_thread, NULL);
    void (*allocate)(void) = load_outer(library);
    wait_for_turn();
    allocate();
    exit(0);
}

int main(int argc, char **argv) {
    const char *how = argv[1], *library = argv[argc - 1];
    void (*allocate)(void) = outer;
    if (strcmp(how, "orphaned") == 0) {
        pthread_t thread;
        main_thread = pthread_self();
        pthread_create(&thread, NULL, outlive_main, (void *)library);
        pthread_exit(NULL);
    }
    if (strcmp(how, "memfd") == 0) allocate = load_outer(copy_to_memfd(library));
    if (strcmp(how, "moved") == 0) {
        move_text();
        load_outer(library); // so that the maps are read again
    }
    wait_for_turn();
    allocate();
    make_apple(argc);
    make_pear(argc);
    return 0;
}
