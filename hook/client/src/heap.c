// The C allocation functions. A block is logged after it is allocated and before it is
// freed, so an address is always freed in the log before it is reused.
#include "client.h"

INLINE void notice_loader(uintptr_t caller) {
    if (UNLIKELY(is_loader(caller))) maps_refresh();
}

// Logs a new block, if it is chosen. Returns whether it was.
INLINE bool log_block(void *block, size_t size, uint32_t flags) {
    if (!block || !thread_ready() || !is_chosen(size)) return false;
    filter_add(block);
    log_with_stack(RECORD_MALLOC | flags, block, size, NULL);
    return true;
}

// One allocation function may call another, and only the outer call counts. A plain
// flag would hide the calls of a signal handler, and stay set after an exception. So
// the outer call announces its size, and only a call for about that size is inner.
INLINE void outer_call_begin(size_t size, size_t alignment) {
    self.inner_size = size;
    self.inner_slack = alignment + 2;
    self.last_block = NULL;
    BEFORE_SIGNALS();
}

INLINE bool is_inner_call(size_t size) { return size - self.inner_size < self.inner_slack; }

// After a failure the outer function may throw, or run a handler and try again.
INLINE void *inner_call_end(void *block) {
    if (!block) self.inner_slack = 0;
    return block;
}

// Returns whether the block is still to be logged: a retry has logged it already.
INLINE bool outer_call_end(void *block) {
    BEFORE_SIGNALS();
    bool logged = self.last_block == block;
    self.inner_slack = 0;
    self.last_block = block;
    return !logged;
}

// The body of a hook that allocates `size` bytes by evaluating `call`.
#define ALLOCATE(size, alignment, call) \
    if (UNLIKELY(is_inner_call(size))) return inner_call_end(call); \
    outer_call_begin(size, alignment); \
    rule_prefetch(CALLER); \
    void *block = call; \
    if (outer_call_end(block) && !countdown_passes(size)) log_block(block, size, 0); \
    return block

EXPORT void *malloc(size_t size);

NOINLINE void *logged_malloc(size_t size, uintptr_t caller) {
    notice_loader(caller);
    rule_prefetch(caller);
    void *block = NEXT(malloc)(size);
    if (UNLIKELY(is_inner_call(size))) {
        // Leave no mark on the countdown: it has no memory, so a new gap is as good as the old.
        if (self.countdown && size < session.settings.sample_interval) sample_takes(size);
        return inner_call_end(block);
    }
    self.inner_slack = 0;
    log_block(block, size, 0);
    return self.last_block = block;
}

void *malloc(size_t size) {
    if (LIKELY(!is_loader(CALLER)) && LIKELY(countdown_passes(size))) return ((__typeof__(&malloc))next.malloc)(size);
    return logged_malloc(size, CALLER);
}

INLINE size_t product(size_t count, size_t size) {
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

EXPORT void *calloc(size_t count, size_t each) {
    size_t size = product(count, each);
    notice_loader(CALLER);
    ALLOCATE(size, 0, NEXT(calloc)(count, each));
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) { ALLOCATE(size, alignment, NEXT(aligned_alloc)(alignment, size)); }

EXPORT void *memalign(size_t alignment, size_t size) { ALLOCATE(size, alignment, NEXT(memalign)(alignment, size)); }

EXPORT void *valloc(size_t size) { ALLOCATE(size, 0, NEXT(valloc)(size)); }

EXPORT void *pvalloc(size_t size) {
    if (!NEXT(pvalloc)) return NULL; // musl has none
    ALLOCATE(size, 0x10000, NEXT(pvalloc)(size));
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size);

INLINE void *aligned_block(void **result, size_t alignment, size_t size, int *error) {
    ALLOCATE(size, alignment, (*error = NEXT(posix_memalign)(result, alignment, size)) ? NULL : *result);
}

int posix_memalign(void **result, size_t alignment, size_t size) {
    int error;
    aligned_block(result, alignment, size, &error);
    return error;
}

// If so, the block no longer counts as sampled.
INLINE bool is_release_logged(void *block) {
    return block && block != self.inner_free && thread_ready_to_release() && !has_option(OPTION_NO_HEAP) && filter_remove(block);
}

NOINLINE void log_free_with_stack(void *block) { log_with_stack(RECORD_FREE_WITH_STACK, block, 0, NULL); }

INLINE void log_free(void *block) {
    if (!is_release_logged(block)) return;
    if (block == self.last_block) self.last_block = NULL;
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
    if (!surely_unsampled(block)) log_free(block); \
    void *outer = self.inner_free; \
    self.inner_free = block; \
    call; \
    self.inner_free = outer

EXPORT void free(void *block);

NOINLINE void logged_free(void *block, uintptr_t caller) {
    notice_loader(caller);
    log_free(block);
    NEXT(free)(block);
}

void free(void *block) {
    if (LIKELY(!is_loader(CALLER)) && LIKELY(surely_unsampled(block))) ((__typeof__(&free))next.free)(block);
    else logged_free(block, CALLER);
}

// Where libc lacks these two, a program reaches them only by asking whether they exist.
EXPORT void free_sized(void *block, size_t size) {
    RELEASE(block, next.free_sized ? NEXT(free_sized)(block, size) : NEXT(free)(block));
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size) {
    RELEASE(block, next.free_aligned_sized ? NEXT(free_aligned_sized)(block, alignment, size) : NEXT(free)(block));
}

EXPORT void *realloc(void *old, size_t size);
EXPORT void *reallocarray(void *old, size_t count, size_t each);

INLINE void *next_realloc(void *old, size_t count, size_t each, bool array) {
    return array && NEXT(reallocarray) ? NEXT(reallocarray)(old, count, each) : NEXT(realloc)(old, product(count, each));
}

// Threads that resize all the time would else never all be found outside a realloc at once.
RARE void wait_if_held(void) {
    uint32_t *holding = &session.header->holding;
    if (PEEK(*holding) && PEEK(session.held_ms) < session.settings.patience_ms && daemon_is_there()) {
        ADD(session.held_ms, WAIT_ROUND_MS);
        futex_wait(holding, 1, WAIT_ROUND_MS);
    }
}

// The old block is given up inside the call, and another thread can get its address
// before we return. So the call is announced first, and its outcome logged after.
INLINE void *resize(void *old, size_t count, size_t each, bool array) {
    size_t size = product(count, each);
    if (UNLIKELY(is_inner_call(size))) return next_realloc(old, count, each, array);
    bool announced = !surely_unsampled(old) && is_release_logged(old);
    if (announced) {
        if (UNLIKELY(has_option(OPTION_WAIT_AT_EXIT))) wait_if_held();
        log_plain(&(struct entry){RECORD_RELEASE_BEGIN, (uintptr_t)old, 0, NULL});
    }
    void *outer = self.inner_free;
    self.inner_free = old;
    outer_call_begin(size, 0);
    void *block = next_realloc(old, count, each, array);
    self.inner_free = outer;
    bool logged = outer_call_end(block) && !countdown_passes(size) && log_block(block, size, announced ? FLAG_COMPLETES : 0);
    if (announced && !logged && thread_ready_to_release()) {
        bool failed = !block && size;
        if (failed) filter_add(old);
        log_plain(&(struct entry){failed ? RECORD_RELEASE_FAILED : RECORD_RELEASE_DONE, 0, 0, NULL});
    }
    return block;
}

void *realloc(void *old, size_t size) { return resize(old, 1, size, false); }

void *reallocarray(void *old, size_t count, size_t each) { return resize(old, count, each, true); }

// See nativehook.h.
EXPORT void nativehook_pool_alloc_v1(const char *tag, const void *block, size_t size) {
    if (block && thread_ready() && !has_option(OPTION_NO_POOLS)) log_with_stack(RECORD_POOL_ALLOC, block, size, tag);
}

EXPORT void nativehook_pool_free_v1(const void *block) {
    if (block && thread_ready_to_release() && !has_option(OPTION_NO_POOLS))
        log_plain(&(struct entry){RECORD_POOL_FREE, (uintptr_t)block, 0, NULL});
}
