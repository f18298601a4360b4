// The C allocation functions. A block is logged after it is allocated and before it is
// freed, so an address is always freed in the log before it is reused.
#include "client.h"

// Returns whether a new block is to be logged. If so, it counts as sampled.
INLINE bool claim_block(void *block, size_t size) {
    if (!block || !thread_ready() || !is_chosen(size)) return false;
    filter_add(block);
    if (!self.book) count_bytes(size); // the tally knows which bytes are growth
    return true;
}

// Logs a new block, if it is chosen. Returns whether it was.
INLINE bool log_block(void *block, size_t size, uint32_t flags) {
    if (!claim_block(block, size)) return false;
    log_with_stack(RECORD_MALLOC | flags, block, size, NULL);
    return true;
}

// One allocation function may call another, and only the outer call counts. A plain
// flag would hide the calls of a signal handler, and stay set after an exception. So
// the outer call announces its size, and only a call for about that size is inner.
// `slack` is what it may add for alignment and a header.
INLINE void outer_call_begin(size_t size, size_t slack) {
    self.inner_size = size;
    self.inner_slack = slack + setup.malloc_header + 2;
    self.last_block = NULL;
    BEFORE_SIGNALS();
}

INLINE bool is_inner_call(size_t size) { return size - self.inner_size < self.inner_slack; }

// After a failure the outer function may throw, or run a handler and try again.
INLINE void *inner_call_end(void *block) {
    if (!block) self.inner_slack = 0;
    return block;
}

// Returns whether the block may have to be logged. If the outer function tried again, it has been already.
INLINE bool outer_call_end(void *block, size_t size) {
    BEFORE_SIGNALS();
    bool is_logged = self.last_block == block;
    self.inner_slack = 0;
    self.last_block = block;
    return !is_logged && !countdown_passes(size);
}

// The body of a hook that allocates `size` bytes by evaluating `call`.
#define ALLOCATE(size, alignment, call) \
    if (is_stopped()) return call; \
    if (UNLIKELY(is_inner_call(size))) return inner_call_end(call); \
    outer_call_begin(size, alignment); \
    rule_prefetch(CALLER); \
    void *block = call; \
    if (outer_call_end(block, size)) log_block(block, size, 0); \
    return block

// malloc and free are each in two parts, so that a call which is not sampled needs no frame.
LOGGING_PART void *logged_malloc(size_t size, uintptr_t caller);
LOGGING_PART void logged_free(void *block, uintptr_t caller);

// The first call of either is never passed on at once, so `next` is filled in by then.
#define FOUND(name) ((__typeof__(&hooked_##name))next.name)

HOOK(void *, malloc, size_t size) {
    if (LIKELY(!is_loader(CALLER)) && LIKELY(countdown_passes(size))) return FOUND(malloc)(size);
    if (is_stopped() && !is_loader(CALLER)) return FOUND(malloc)(size);
    return logged_malloc(size, CALLER);
}

LOGGING_PART void *logged_malloc(size_t size, uintptr_t caller) {
    notice_loader(caller);
    rule_prefetch(caller);
    void *block = NEXT(malloc)(size);
    if (UNLIKELY(is_inner_call(size))) {
        // This call has reached a sample, which is dropped. The gaps have no memory, so a new one is as good.
        if (self.countdown && size < session.settings.sample_interval) sample_takes(size);
        return inner_call_end(block);
    }
    self.inner_slack = 0;
    log_block(block, size, 0);
    self.last_block = block;
    return block;
}

HOOK(void *, calloc, size_t count, size_t each) {
    size_t size = product(count, each);
    notice_loader(CALLER);
    ALLOCATE(size, 0, NEXT(calloc)(count, each));
}

HOOK(void *, aligned_alloc, size_t alignment, size_t size) { ALLOCATE(size, alignment, NEXT(aligned_alloc)(alignment, size)); }

HOOK(void *, memalign, size_t alignment, size_t size) { ALLOCATE(size, alignment, NEXT(memalign)(alignment, size)); }

HOOK(void *, valloc, size_t size) { ALLOCATE(size, 0, NEXT(valloc)(size)); }

HOOK(void *, pvalloc, size_t size) {
    if (!NEXT(pvalloc)) return NULL; // musl has none
    ALLOCATE(size, LARGEST_PAGE, NEXT(pvalloc)(size));
}

HOOK(int, posix_memalign, void **result, size_t alignment, size_t size) {
    if (is_stopped()) return NEXT(posix_memalign)(result, alignment, size);
    bool is_inner = is_inner_call(size);
    if (!is_inner) outer_call_begin(size, alignment);
    int error = NEXT(posix_memalign)(result, alignment, size);
    void *block = error ? NULL : *result;
    if (is_inner) inner_call_end(block);
    else if (outer_call_end(block, size)) log_block(block, size, 0);
    return error;
}

// Returns whether a block's release is to be logged. If so, it no longer counts as sampled.
INLINE bool claim_release(void *block) {
    if (!block || block == self.inner_free) return false;
    if (!thread_ready_to_release() || has_option(OPTION_NO_HEAP)) return false;
    return filter_remove(block);
}

NOINLINE void log_free_with_stack(void *block) { log_with_stack(RECORD_FREE_WITH_STACK, block, 0, NULL); }

// For a block that may never have been logged.
NOINLINE void log_inner_free(void *block) {
    if (!TALLIES(count_free(tally, (uintptr_t)block, true))) log_plain(RECORD_INNER_FREE, block, 0);
}

INLINE void log_free(void *block) {
    if (!claim_release(block)) return;
    if (block == self.last_block) self.last_block = NULL;
    if (UNLIKELY(self.inner_free)) { // perhaps the same block, with its header
        log_inner_free(block);
        return;
    }
    if (TALLIES(count_free(tally, (uintptr_t)block, false))) return;
    if (UNLIKELY(has_option(OPTION_FREE_STACKS))) {
        log_free_with_stack(block);
        return;
    }
    bool outermost = logging_begin();
    record_free(block);
    if (outermost) logging_end();
}

// The body of a hook that frees by evaluating `call`, which may itself call free.
#define RELEASE(block, call) \
    if (is_stopped()) { \
        call; \
        return; \
    } \
    if (!surely_unsampled(block)) log_free(block); \
    void *outer = self.inner_free; \
    self.inner_free = block; \
    call; \
    self.inner_free = outer

HOOK(void, free, void *block) {
    if (LIKELY(!is_loader(CALLER)) && LIKELY(surely_unsampled(block))) FOUND(free)(block);
    else logged_free(block, CALLER);
}

LOGGING_PART void logged_free(void *block, uintptr_t caller) {
    notice_loader(caller);
    log_free(block);
    NEXT(free)(block);
}

// Where libc lacks these two, a program reaches them only by asking whether they exist.
HOOK(void, free_sized, void *block, size_t size) {
    RELEASE(block, next.free_sized ? NEXT(free_sized)(block, size) : NEXT(free)(block));
}

HOOK(void, free_aligned_sized, void *block, size_t alignment, size_t size) {
    RELEASE(block, next.free_aligned_sized ? NEXT(free_aligned_sized)(block, alignment, size) : NEXT(free)(block));
}

// Threads that resize all the time would else never all be found outside a realloc at once.
RARE void wait_if_held(void) {
    uint32_t *holding = &session.header->holding;
    if (!PEEK(*holding) || PEEK(session.held_ms) >= session.settings.patience_ms || !daemon_is_there()) return;
    ADD(session.held_ms, WAIT_ROUND_MS);
    futex_wait(holding, 1, WAIT_ROUND_MS * MILLISECOND);
}

// The old block is given up inside a realloc, and another thread can get its address before
// we return. So the call is announced first, and its outcome logged after.
INLINE bool announce_resize(void *old) {
    if (surely_unsampled(old) || !claim_release(old)) return false;
    if (UNLIKELY(has_option(OPTION_WAIT_AT_EXIT))) wait_if_held();
    if (!TALLIES(count_resize_begin(tally, (uintptr_t)old))) log_plain(RECORD_RELEASE_BEGIN, old, 0);
    return true;
}

// Logs the outcome of an announced realloc that has logged no new block.
static void complete_resize(void *old, bool failed) {
    if (!thread_ready_to_release()) return;
    if (failed) filter_add(old);
    if (!TALLIES(count_resize_end(tally, failed))) log_plain(failed ? RECORD_RELEASE_FAILED : RECORD_RELEASE_DONE, (void *)1, 0);
}

// The body of a hook that resizes `old` to `size` bytes by evaluating `call`.
#define RESIZE(old, size, call) \
    if (is_stopped() || UNLIKELY(is_inner_call(size))) return call; \
    bool announced = announce_resize(old); \
    void *outer = self.inner_free; \
    self.inner_free = old; \
    outer_call_begin(size, 0); \
    void *block = call; \
    self.inner_free = outer; \
    bool logged = outer_call_end(block, size) && log_block(block, size, announced ? FLAG_COMPLETES : 0); \
    if (announced && !logged) complete_resize(old, !block && size); \
    return block

HOOK(void *, realloc, void *old, size_t size) { RESIZE(old, size, NEXT(realloc)(old, size)); }

HOOK(void *, reallocarray, void *old, size_t count, size_t each) {
    size_t size = product(count, each);
    RESIZE(old, size, NEXT(reallocarray) ? NEXT(reallocarray)(old, count, each) : NEXT(realloc)(old, size));
}
