// The allocator's functions, with what only some recordings need: a second try under a
// limit on memory (room.c), clearing for a leak check (clear.c), and a malloc and a free that
// may call other entry points. They take the place of the real ones in `next`, so the hooks
// pay nothing for them otherwise.
#include "client.h"

#define CAREFUL(X) X(malloc) X(free) X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign)

static struct {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t each);
    void *(*realloc)(void *old, size_t size);
    int (*posix_memalign)(void **result, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    size_t (*usable_size)(void *block); // null unless it belongs to the same allocator
} allocator;

static bool has_set_limit; // the program itself has limited its memory

INLINE size_t product(size_t count, size_t each) {
    size_t bytes;
    return __builtin_mul_overflow(count, each, &bytes) ? SIZE_MAX : bytes;
}

static size_t usable_size(void *block, size_t asked) { return allocator.usable_size ? allocator.usable_size(block) : asked; }

INLINE bool wants_clear_blocks(void) { return has_option(OPTION_WAIT_AT_EXIT) && PEEK(process.state) == RECORDING; }

// Clears a block from an offset to its very end, which a later realloc may bring into use.
static void *cleared(void *block, size_t offset, size_t size) {
    if (block && wants_clear_blocks()) clear_range((uintptr_t)block + offset, (uintptr_t)block + usable_size(block, size));
    return block;
}

// Makes the calls of a malloc that is not libc's inner ones: see outer_call_begin.
INLINE void *enclosed_malloc(size_t size) {
    if (!setup.malloc_header) return allocator.malloc(size);
    size_t outer_size = self.inner_size;
    size_t outer_slack = self.inner_slack;
    self.inner_size = size;
    self.inner_slack = LARGEST_HEADER;
    void *block = allocator.malloc(size);
    self.inner_size = outer_size;
    self.inner_slack = outer_slack;
    return block;
}

static void *careful_malloc(size_t size) {
    void *block = enclosed_malloc(size);
    if (!block && give_way_for(size)) block = enclosed_malloc(size);
    return cleared(block, 0, size);
}

static void careful_free(void *block) {
    void *outer = self.inner_free;
    if (setup.malloc_header) self.inner_free = block;
    allocator.free(block);
    self.inner_free = outer;
}

static void *careful_calloc(size_t count, size_t each) {
    void *block = allocator.calloc(count, each);
    if (!block && give_way_for(product(count, each))) block = allocator.calloc(count, each);
    return block;
}

static void *careful_realloc(void *old, size_t size) {
    size_t kept = old ? usable_size(old, size) : 0;
    void *block = allocator.realloc(old, size);
    bool failed = !block && size; // with size 0, the old block is gone
    if (failed && give_way_for(size - MIN(kept, size))) block = allocator.realloc(old, size);
    return cleared(block, kept, size);
}

static void *careful_aligned_alloc(size_t alignment, size_t size) {
    void *block = allocator.aligned_alloc(alignment, size);
    if (!block && give_way_for(size + alignment)) block = allocator.aligned_alloc(alignment, size);
    return cleared(block, 0, size);
}

static void *careful_memalign(size_t alignment, size_t size) {
    void *block = allocator.memalign(alignment, size);
    if (!block && give_way_for(size + alignment)) block = allocator.memalign(alignment, size);
    return cleared(block, 0, size);
}

static int careful_posix_memalign(void **result, size_t alignment, size_t size) {
    int error = allocator.posix_memalign(result, alignment, size);
    if (error == ENOMEM && give_way_for(size + alignment)) error = allocator.posix_memalign(result, alignment, size);
    if (!error) cleared(*result, 0, size);
    return error;
}

VISITOR(find_usable_size, module, unused) {
    if (module_symbol(module, "malloc") != (void *)allocator.malloc) return false;
    allocator.usable_size = module_symbol(module, "malloc_usable_size");
    if (!module_symbol(module, "__libc_start_main")) setup.malloc_header = LARGEST_HEADER;
    return true;
}

static void careful_calls_setup(void) {
#define KEEP_REAL(name) allocator.name = next.name;
    CAREFUL(KEEP_REAL)
    each_module(find_usable_size, NULL);
}

static void careful_calls_choose(void) {
    bool are_needed = has_option(OPTION_WAIT_AT_EXIT | OPTION_LIMITED) || PEEK(has_set_limit) || setup.malloc_header;
#define CHOOSE(name) \
    if (allocator.name) STORE(next.name, are_needed ? (void *)careful_##name : (void *)allocator.name);
    CAREFUL(CHOOSE)
}
