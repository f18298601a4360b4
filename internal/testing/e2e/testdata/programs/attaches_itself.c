// Makes the calls that an attach has a borrowed thread make, where there is no ptrace to do that.
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>

static void *(*volatile copied_malloc)(size_t) = malloc;

// Through a jump slot, through a pointer in data, and from inside libc.
static void allocate(size_t size) {
    char text[100] = {0};
    free(keep(malloc(size)));
    free(keep(copied_malloc(size)));
    free(keep(strdup(memset(text, 'x', size - 1))));
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    setvbuf(stdout, NULL, _IOLBF, 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fd/./././%d", open(argv[1], O_RDONLY));
    void *client = dlopen(path, RTLD_NOW);
    CHECK(client);
    long (*prepare)(void) = dlsym(client, "nativehook_prepare_v1");
    long (*attach)(long file, long bytes, long daemon) = dlsym(client, "nativehook_attach_v1");
    long (*detach)(long generation) = dlsym(client, "nativehook_detach_v1");

    allocate(71);
    long file = prepare(), bytes;
    printf("%ld\n", file);
    CHECK(scanf("%ld", &bytes) == 1);
    long generation = attach(file, bytes, getppid());
    CHECK(generation > 0 && close(file) == 0);
    allocate(72);
    CHECK(detach(generation) == 0);
    allocate(73);
    puts("detached");
}
