// Runs the client's reader of .eh_frame on tables that lie between two unreadable pages.
//
// Usage: rules FILE ADDRESS HEADER FIRST_PC END_PC STRIDE
// FILE holds the bytes from the ELF address ADDRESS on. Prints each pc that has a rule, and the rule.
#define _GNU_SOURCE
#define WITHOUT_OTHER_FILES
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "../src/preloaded.h"
#include "../src/client.h"

static uintptr_t readable_from, readable_bytes;

static bool is_readable(uintptr_t address) { return address - readable_from < readable_bytes; }

#include "../src/cfi.c"

int main(int argc, char **argv) {
    FILE *file = argc == 7 ? fopen(argv[1], "rb") : NULL;
    if (!file || fseek(file, 0, SEEK_END)) return 2;
    const size_t guard = 0x10000, bytes = ftell(file);
    readable_bytes = (bytes + guard) / guard * guard;
    char *room = mmap(NULL, readable_bytes + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *tables = room + guard + readable_bytes - bytes;
    readable_from = (uintptr_t)room + guard;
    rewind(file);
    if (mprotect(room + guard, readable_bytes, PROT_READ | PROT_WRITE) || fread(tables, 1, bytes, file) != bytes) return 2;
    uintptr_t bias = (uintptr_t)tables - atol(argv[2]), end = atol(argv[5]), stride = atol(argv[6]);
    // Half of each guard counts as a hole in the module.
    struct module module = {.start = readable_from - guard / 2, .end = readable_from + readable_bytes + guard / 2, .eh_frame_hdr = bias + atol(argv[3])};
    for (uintptr_t pc = atol(argv[4]); pc < end; pc += stride) {
        struct rule rule = {0};
        if (read_rule(&module, bias + pc, &rule))
            printf("%" PRIuPTR " %u %d %d %d\n", pc, rule.base, rule.cfa_offset, rule.ra_offset - rule.cfa_offset, rule.fp_offset[0]);
    }
    return 0;
}
