// A program with allocators of its own. It prints a sum that any changed register would change.
#include <cstdio>
#include <stdexcept>

#define FRAME __attribute__((noinline, noclone))

struct arena {
    char *next;
    long dropped;
};

static char memory[1 << 20];
arena the_arena = {memory, 0};

// The compiler sees which registers these two change, and keeps its callers' values in the others.
extern "C" FRAME void *arena_take(arena *from, size_t size) {
    char *block = from->next;
    from->next += size;
    return block;
}

extern "C" FRAME void arena_drop(arena *to, void *block) { to->dropped += static_cast<char *>(block) - memory; }

namespace shop {
struct Shelf {
    // Its size comes on the stack, after a floating-point argument.
    FRAME void *take(double scale, long a, long b, long c, long d, long e, long f, long g, size_t size, long last);
    FRAME void give(void *block);
    double total;
};

void *Shelf::take(double scale, long a, long b, long c, long d, long e, long f, long g, size_t size, long last) {
    if (!size) throw std::length_error("empty");
    total += scale * double(a + b + c + d + e + f + g + last);
    return arena_take(&the_arena, size);
}

void Shelf::give(void *block) { arena_drop(&the_arena, block); }
}

extern "C" FRAME double from_arena(long rounds) {
    double sum = 0.5, product = 1.25;
    long mixed = 3;
    for (long i = 0; i < rounds; i++) {
        void *block = arena_take(&the_arena, 40);
        sum += product * double(i);
        product *= 1.001;
        mixed = mixed * 31 + i;
        if (i % 10) arena_drop(&the_arena, block);
    }
    return sum + double(mixed % 1000);
}

extern "C" FRAME double from_shelf() {
    shop::Shelf shelf{};
    shelf.give(shelf.take(1.5, 1, 2, 3, 4, 5, 6, 7, 700, 8));
    shelf.take(2.5, 1, 2, 3, 4, 5, 6, 7, 900, 9);
    try {
        shelf.take(1, 1, 2, 3, 4, 5, 6, 7, 0, 9);
    } catch (const std::length_error &) {
        shelf.total += 1000;
    }
    return shelf.total;
}

#ifdef __x86_64__ // its second instruction is the target of a jump
__asm__(".text; .type spins, @function; spins: xor %eax, %eax; 1: inc %eax; cmp $3, %eax; jne 1b; ret; .size spins, . - spins");
#endif

int main(int argc, char **) { printf("%f %f %ld\n", from_arena(99 + argc), from_shelf(), the_arena.dropped > 0 ? 1L : 0L); }
