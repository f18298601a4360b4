// scale COUNT LIVE STACK_BITS SIZES SMALLEST: COUNT allocations, of which the last LIVE stay, on
// 2^STACK_BITS call paths and with SIZES distinct sizes from SMALLEST up.
#include <stdio.h>
#include <stdlib.h>

typedef void *step(unsigned long path, int bits, size_t size);
static step left, right;

#define STEP(name) \
    __attribute__((noipa)) static void *name(unsigned long path, int bits, size_t size) { \
        void *volatile block = bits ? (path & 1 ? left : right)(path >> 1, bits - 1, size) : malloc(size); \
        return block; \
    }
STEP(left)
STEP(right)

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    unsigned long count = atol(argv[1]), live = atol(argv[2]), sizes = atol(argv[4]), smallest = atol(argv[5]), bytes = 0;
    int bits = atoi(argv[3]);
    void **blocks = calloc(live, sizeof *blocks);
    for (unsigned long i = 0; i < count; i++) {
        size_t size = smallest + i * 7919 % sizes;
        free(blocks[i % live]);
        blocks[i % live] = left(i, bits, size);
        bytes += size;
    }
    printf("allocations %lu bytes %lu\n", count, bytes);
    return 0;
}
