// Generates code, and names it in a perf map as a runtime does.
#include "scenario.h"

#include <sys/mman.h>

typedef void function(void);
typedef void generated(function *callee, void *value);

#ifdef __x86_64__
// push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret
static const unsigned char with_frame[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
// The same, with the second argument for its frame pointer.
static const unsigned char with_bad_frame[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3};
// As CPython 3.12's: sub $8,%rsp; call *%rdi; add $8,%rsp; ret
static const unsigned char trampoline[] = {0x48, 0x83, 0xec, 0x08, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x08, 0xc3};
#define later_trampoline with_frame
#else
// stp x29,x30,[sp,#-32]!; mov x29,sp or x1; blr x0; ldp x29,x30,[sp],#32; ret
static const uint32_t with_frame[] = {0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0};
static const uint32_t with_bad_frame[] = {0xa9be7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c27bfd, 0xd65f03c0};
// As CPython's, whose frame has 16 bytes.
static const uint32_t trampoline[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#define later_trampoline trampoline
#endif

static char *code;
static char map_path[40];

static generated *generate(size_t offset, const void *bytes, size_t size, const char *name) {
    memcpy(code + offset, bytes, size);
    __builtin___clear_cache(code + offset, code + offset + size);
    FILE *map = fopen(map_path, "a");
    fprintf(map, "%lx %zx %s\n", (unsigned long)(code + offset), size, name);
    fclose(map);
    return (generated *)(code + offset);
}

FRAME static void in_first(void) { keep(malloc(11)); }

FRAME static void in_second(void) { keep(malloc(22)); }

FRAME static void in_python(void) { keep(malloc(33)); }

FRAME static void in_later_python(void) { keep(malloc(55)); }

FRAME static void below_bad_frame(void) { keep(malloc(44)); }

FRAME static void spins(void) {
    for (volatile int i = 0; i < 300000; i++) {}
}

FRAME static void run(generated *entry, function *callee, void *value) {
    for (int i = 0; i < 100; i++) entry(callee, value);
}

// Runs code that it names only after a line of input, as Java does at its exit.
static int name_late(void) {
    memcpy(code, with_frame, sizeof with_frame);
    __builtin___clear_cache(code, code + sizeof with_frame);
    run((generated *)code, in_first, NULL);
    CHECK(write(1, "ready\n", 6) == 6);
    while (getchar() != '\n') {}
    generate(0, with_frame, sizeof with_frame, "named_late");
    CHECK(write(1, "ok\n", 3) == 3);
    return getchar() != EOF;
}

// It prints the path of its map, for the test to remove. With "spin" it also spends time below generated code.
int main(int argc, char **argv) {
    _Alignas(4096) char guard[4096];
    snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc > 1 && strcmp(argv[1], "late") == 0) return name_late();
    run(generate(0, with_frame, sizeof with_frame, "JS:*first /app/a b.js:3:9"), in_first, NULL);
    run(generate(0, with_frame, sizeof with_frame, "second <b>"), in_second, NULL); // in the place of the first
    run(generate(64, trampoline, sizeof trampoline, "py::Cart.add:/app/shop.py"), in_python, NULL);
    run(generate(96, later_trampoline, sizeof later_trampoline, "py::Cart.pay:/app/shop.py"), in_later_python, NULL);
    if (argc > 1) {
        run((generated *)code, spins, NULL);
        run((generated *)(code + 64), spins, NULL);
    }

    generated *bad = generate(128, with_bad_frame, sizeof with_bad_frame, "bad");
    uintptr_t no_record[] = {0x1234, 0x5678};
    CHECK(mprotect(guard, sizeof guard, PROT_NONE) == 0);
    void *frame_pointers[] = {NULL, (void *)-16, guard, guard + 3, no_record, code};
    for (size_t i = 0; i < sizeof frame_pointers / sizeof *frame_pointers; i++) run(bad, below_bad_frame, frame_pointers[i]);
    CHECK(mprotect(guard, sizeof guard, PROT_READ | PROT_WRITE) == 0);
    printf("%s", map_path);
}
