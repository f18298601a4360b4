// A plugin with an allocator that it does not export, and a program with mimalloc's heaps.
#include <stdlib.h>

void *volatile plugin_sink;

__attribute__((noinline, visibility("default"))) void plugin_leaks(void) {
    for (int i = 0; i < 100; i++) plugin_sink = malloc(5000);
}

#ifdef HEAPS
#include <mimalloc.h>

__attribute__((noinline)) void fill(mi_heap_t *heap) {
    for (int i = 0; i < 100; i++) plugin_sink = mi_heap_malloc(heap, 300);
}

int main(void) {
    mi_heap_t *destroyed = mi_heap_new(), *deleted = mi_heap_new();
    fill(destroyed);
    fill(deleted);
    mi_heap_destroy(destroyed);
    mi_heap_delete(deleted); // its blocks live on
}
#endif

#ifdef FUTURE // a later mimalloc, as a library
void *mi_malloc(size_t size) { return malloc(size); }
void mi_free(void *block) { free(block); }
void *mi_malloc_of_the_future(size_t size) { return malloc(size); }
#endif
