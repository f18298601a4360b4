// Obeys one letter a line, and answers "ok". A line of "m NAME" sets a mark.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../../../hook/client/nativehook.h"

#define FUNCTION __attribute__((noinline))

static void *volatile kept;

FUNCTION void leak(void) {
    for (int i = 0; i < 10; i++) kept = malloc(1000);
}

// Its net rise is 0 after the first call, though all its blocks are new.
FUNCTION void refill_cache(void) {
    static void *cache[5];
    for (int i = 0; i < 5; i++) {
        free(cache[i]);
        cache[i] = malloc(300);
    }
}

int main(void) {
    char line[100];
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IONBF, 0);
    puts(getenv("NATIVEHOOK_TOKEN") ? "I have the token" : "ready");
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = 0;
        if (line[0] == 'l') leak();
        if (line[0] == 'c') refill_cache();
        if (line[0] == 'm') nativehook_mark(line + 2);
        puts("ok");
    }
}
