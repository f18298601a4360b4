// Each function's name begins with the role that it has.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))

void *volatile kept;
volatile size_t total;

APART static void *wrapper_checked(size_t size) {
    void *block = malloc(size);
    if (!block) abort();
    return block;
}

APART void *wrapper_of_a_wrapper(int flags, size_t count) {
    void *block = wrapper_checked(count * 24);
    if (flags) memset(block, 0, count * 24);
    return block;
}

APART void *wrapper_with_a_header(size_t size) {
    size_t *block = malloc(size + sizeof(size_t));
    if (!block) return NULL;
    *block = size;
    total += size;
    return block + 1;
}

APART void *wrapper_that_grows(void *old, size_t size) {
    void *block = realloc(old, size ? size : 1);
    if (!block) abort();
    return block;
}

APART void *fixed_node(size_t value) {
    size_t *node = malloc(16);
    *node = value;
    return node;
}

APART void *fixed_through_a_wrapper(void) {
    void *block = wrapper_checked(64);
    total++;
    return block;
}

APART void other_keeps_it(size_t size) { kept = malloc(size); }

APART void *other_reads_into_it(int fd, size_t size) {
    void *block = malloc(size);
    total = read(fd, block, size);
    return block;
}

APART void *other_sizes_it_from_memory(const size_t *sizes) {
    void *block = malloc(sizes[2]);
    total++;
    return block;
}

APART void other_aligns(void) {
    void *block;
    total = posix_memalign(&block, 64, 5000);
    kept = block;
}

int main(int argc, char **argv) {
    (void)argv;
    kept = wrapper_checked(argc);
}
