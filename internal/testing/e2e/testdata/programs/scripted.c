// Obeys one command a line, and answers "ok". F is a function from 0 to 3, and N a number of KiB.
//
//	a F N   allocate        w F N   start a worker that allocates, and stays
//	f F     free all of F   x F N   run a child that allocates, and exits
//	m NAME  set a mark      z N     sleep for N ms
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../../../hook/client/nativehook.h"

static void *lists[4];

#define TAKER(n) \
    __attribute__((noinline)) void take##n(size_t kib) { \
        void **block = memset(malloc(kib << 10), 1, kib << 10); \
        *block = lists[n]; \
        lists[n] = block; \
    }
TAKER(0) TAKER(1) TAKER(2) TAKER(3)
static void (*const takers[])(size_t) = {take0, take1, take2, take3};

static void free_all(int function) {
    for (void **block; (block = lists[function]); free(block)) lists[function] = *block;
    malloc_trim(0);
}

static int until_exit[2];

static void run_child(int function, size_t kib, int stays) {
    int ready[2];
    char byte;
    if (pipe(ready)) exit(1);
    pid_t child = fork();
    if (child == 0) {
        takers[function](kib);
        close(ready[1]);
        close(until_exit[1]);
        exit(stays && read(until_exit[0], &byte, 1));
    }
    close(ready[1]);
    if (read(ready[0], &byte, 1)) exit(1);
    close(ready[0]);
    if (!stays) waitpid(child, NULL, 0);
}

int main(void) {
    char line[100];
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IONBF, 0);
    if (pipe(until_exit)) return 1;
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        int first = 0, kib = 0;
        line[strcspn(line, "\n")] = 0;
        sscanf(line + 1, "%d %d", &first, &kib);
        if (line[0] == 'a') takers[first](kib);
        if (line[0] == 'f') free_all(first);
        if (line[0] == 'w' || line[0] == 'x') run_child(first, kib, line[0] == 'w');
        if (line[0] == 'm') nativehook_mark(line + 2);
        if (line[0] == 'z') usleep(first * 1000);
        puts("ok");
    }
}
