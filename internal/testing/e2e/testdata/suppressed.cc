// Loses a block in each of several ways. Each size is a bit of its own.
#include <cstdlib>
#include <cstring>

#define APART __attribute__((noinline))

#ifdef CODEC
APART void *open_codec() { return memset(malloc(1 << 10), 1, 1); }
#else
void *open_codec();

static void *volatile last;

APART static void make_aligned() {
    void *block;
    last = posix_memalign(&block, 64, 1 << 11) ? nullptr : block;
}
APART static void make_cleared() { last = calloc(1, 1 << 12); }
APART static void make_array() { last = new char[1 << 13]; }

APART static void scrub() {
    char stack[16384];
    explicit_bzero(stack, sizeof stack);
}

int main() {
    last = open_codec();
    make_aligned();
    make_cleared();
    make_array();
    last = nullptr;
    scrub();
}
#endif
