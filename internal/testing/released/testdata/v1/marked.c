// The program of marked.htrace, which commit ba9c489 recorded on amd64 with its default settings.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../../../../hook/client/nativehook.h"

void *volatile kept;

void early(void) { kept = malloc(100); }
void between(void) { kept = memset(malloc(1 << 20), 1, 1 << 20); }
void late(void) { kept = malloc(300); }

// Calls a function from generated code, which a perf map names as Python's.
void from_script(void (*function)(void)) {
    const unsigned char call_first_argument[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    char path[64];
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, call_first_argument, sizeof call_first_argument);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 8 py::Cart.add:/app/shop.py\n", (unsigned long)code);
    fclose(map);
    ((void (*)(void (*)(void)))code)(function);
}

int main(void) {
    early();
    nativehook_mark("warm");
    from_script(between);
    nativehook_mark("done");
    late();
}
