// Generates code, runs it, puts other code in the place of some, and only then writes its perf map, as a JVM does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define PIECE 256

static void *volatile kept;

APART static void below_kept(void) { kept = malloc(11); }
APART static void below_replaced(void) { kept = malloc(22); }
APART static void below_last(void) { kept = malloc(33); }

// Writes and runs: push %rbp; mov %rsp,%rbp; some instructions of one byte; call *%rdi; pop %rbp; ret
APART static void run(unsigned char *code, unsigned char filler, void (*callee)(void)) {
    memcpy(code, "\x55\x48\x89\xe5", 4);
    memset(code + 4, filler, 100);
    memcpy(code + 104, "\xff\xd7\x5d\xc3", 4);
    ((void (*)(void (*)(void)))code)(callee);
}

int main(void) {
    enum { NOP = 0x90, CLEAR_CARRY = 0xf8 };
    unsigned char *code = mmap(NULL, 3 * PIECE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run(code, NOP, below_kept);
    run(code + PIECE, NOP, below_replaced);
    memset(code + PIECE, CLEAR_CARRY, PIECE);

    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    const char *names[] = {"still_here", "newcomer", "last"};
    for (int i = 0; i < 3; i++) fprintf(map, "%p %x %s\n", (void *)(code + i * PIECE), PIECE, names[i]);
    fclose(map);
    run(code + 2 * PIECE, NOP, below_last);
    fputs(path, stdout);
}
