// An app's traced memory, and from 6.1 its other resources. Each counts as a block of a pool.
#include "client.h"

#define DESCRIPTORS 0xffull
#define THREADS (3ull << 10)
#define DMA_BUFFERS (1ull << 22) // these are known by their descriptors

INLINE void trace_block(uintptr_t block, size_t size, const char *tag, bool is_taken) {
    if (!is_taken && is_recording()) log_pool_free((void *)block, tag, 0);
    if (is_taken && block && logs_allocation() && logs_pools()) log_with_stack(RECORD_POOL_ALLOC, (void *)block, size, tag);
}

ENTRY(void, memtrace, void *block, size_t size, const char *tag, bool is_taken) {
    if (!is_taken || size >= session.settings.min_size) trace_block((uintptr_t)block, size, tag, is_taken);
}

// Numbers of descriptors and of threads are told apart by bits that no address has.
static uintptr_t numbered_resource(uintptr_t kind, uintptr_t number) { return number && number < 1 << 24 ? UINTPTR_MAX << 26 | kind << 24 | number : 0; }

ENTRY(void, restrace, unsigned long long mask, void *resource, size_t size, const char *tag, bool is_taken) {
    uintptr_t number = (uintptr_t)resource;
    bool is_closed = mask & DESCRIPTORS && !is_taken;
    if (is_closed && app.resources & DMA_BUFFERS && is_recording())
        log_pool_free((void *)numbered_resource(2, number), "RES_DMABUF_MASK", FLAG_COMPLETES);
    if (!(mask & app.resources)) return;

    bool is_any_dup = mask & DMA_BUFFERS && is_taken && size <= 1; // the C library reports each as if it were such a buffer
    if (mask & DESCRIPTORS) trace_block(numbered_resource(0, number), 1, tag, is_taken);
    else if (mask & THREADS) trace_block(numbered_resource(1, number), 1, tag, is_taken);
    else if (is_any_dup || (is_taken && size < session.settings.min_size)) return;
    else trace_block(mask & DMA_BUFFERS ? numbered_resource(2, number) : number, size, tag, is_taken);
}

static bool traces(unsigned long long mask) { return mask & app.resources && is_recording() && !has_option(OPTION_NO_POOLS); }

// A garbage collector has moved an object.
ENTRY(void, resTraceMove, unsigned long long mask, void *old, void *block, size_t size) {
    if (!traces(mask)) return;
    uint64_t address = (uintptr_t)block;
    bool outermost = logging_begin();
    record_plain(&(struct entry){RECORD_POOL_MOVE, (uintptr_t)old, size, (const char *)&address}, self.tid, sizeof address, NULL);
    if (outermost) logging_end();
}

ENTRY(void, resTraceFreeRegion, unsigned long long mask, void *start, size_t length) {
    if (traces(mask)) log_plain(RECORD_POOL_FREE_RANGE, start, length);
}
