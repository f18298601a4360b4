// The blocks of a program's own pools. Pools can nest, so one address may hold a block of each.
#include "client.h"

INLINE bool logs_pools(void) { return thread_ready() && !has_option(OPTION_NO_POOLS); }

static void log_pool_free(const void *block, const char *tag, uint32_t flags) {
    if (!block || !thread_ready_to_release() || has_option(OPTION_NO_POOLS)) return;
    log_plain_for(self.tid, &(struct entry){RECORD_POOL_FREE | flags, (uintptr_t)block, 0, tag}, LONGEST_TEXT);
}

// For a pool function that may call another with the same block.
static void pool_before_release(void *block, const char *tag) {
    log_pool_free(block, tag, block == self.inner_pool_free ? FLAG_COMPLETES : 0);
    self.inner_pool_free = block;
}

// Returns whether another pool function, which this one called, has logged the same block. A far larger one is the page that holds it.
static bool pool_has_logged(void *block, size_t size) {
    bool is_logged = block == self.last_pool_block && self.last_pool_size < size + LARGEST_HEADER;
    self.last_pool_block = block;
    self.last_pool_size = size;
    return is_logged;
}

// Returns whether a block can have this size. Few pages are probed, since a wrong size is wrong by gigabytes.
static bool can_have_size(uintptr_t block, size_t size) {
    if (block + size < block) return false;
    for (size_t part = 1; part <= 16; part++)
        if (!is_readable(page_start(block + size / 16 * part - 1))) return false;
    return true;
}

// See nativehook.h.
EXPORT void nativehook_pool_alloc_v1(const char *tag, const void *block, size_t size) {
    if (block && logs_pools()) log_with_stack(RECORD_POOL_ALLOC, block, size, tag);
}

EXPORT void nativehook_pool_free_v1(const void *block) { log_pool_free(block, NULL, 0); }
