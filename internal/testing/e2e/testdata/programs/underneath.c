// Another preloaded library, which builds calloc and realloc on whatever malloc and
// free the program sees, and reports how often it was reached.
#include <malloc.h>
#include <stdio.h>
#include <string.h>

void *__libc_malloc(size_t size);

static int calls;

void *malloc(size_t size) { return calls++, __libc_malloc(size); }

void *calloc(size_t count, size_t each) {
    size_t size;
    void *block = malloc(__builtin_mul_overflow(count, each, &size) ? (size = -1) : size);
    return block ? memset(block, 0, size) : NULL;
}

void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    if (block && old) memcpy(block, old, malloc_usable_size(old) < size ? malloc_usable_size(old) : size), free(old);
    return block;
}

__attribute__((destructor)) static void report(void) { printf("reached %d times\n", calls); }
