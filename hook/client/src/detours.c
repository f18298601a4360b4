// One hook for every entry point that the preload does not reach: an allocator's own functions,
// one that is linked in, and the program's pools. A struct shape says what the function does.
// plan.c sends calls here, and heap.c explains how a block counts once when calls nest.
#include "client.h"
#include "stubs.h"

static struct detour {
    void *real;         // runs the function, past any patch
    uintptr_t function; // its address
    struct shape shape;
    char name[NAME_BYTES];
} detours[DETOURS];

// Set once a function is detoured whose callers may keep values in vector registers.
static bool keeps_vectors __attribute__((used));

// A call in progress. stubs.h knows the offsets up to `real`, and that of `vectors`.
struct call {
    uintptr_t stack_arguments[STACK_ARGUMENTS];
    uintptr_t registers[SAVED_REGISTERS];
    void *real;
    const struct detour *detour;
    void *block; // the one that was passed, or where the new one is to be stored
    void *outer_free;
    size_t size, extra;
    uint8_t role; // the shape's, or one of the two below
    bool announced;
    _Alignas(2 * sizeof(void *)) char vectors[VECTOR_BYTES];
};
_Static_assert(sizeof(struct call) == CALL_BYTES, "stubs.h");

enum { ROLE_NONE = 0, ROLE_INNER = ROLES };

extern char detour_stubs[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n.p2align 4\n.type detour_stubs, %function\ndetour_stubs:\n" STUBS_CODE
        ".size detour_stubs, . - detour_stubs\n.popsection\n");

static void *stub_of(const struct detour *detour) { return detour_stubs + (detour - detours) * STUB_BYTES; }

// Returns an argument by its position, counting from 1, or 0 for position 0.
INLINE uintptr_t argument(const struct call *call, uint8_t position) {
    if (!position) return 0;
    if (position <= REGISTER_ARGUMENTS) return call->registers[position - 1];
    return call->stack_arguments[position - 1 - REGISTER_ARGUMENTS];
}

// We do not know how many a program's function takes, and a coroutine's stack may end just above them.
NOINLINE void copy_stack_arguments(struct call *call, const struct frame_record *frame) {
    const uintptr_t *from = (const uintptr_t *)(frame + 1);
    uintptr_t end = (uintptr_t)(from + STACK_ARGUMENTS);
    uintptr_t live_end = page_end((uintptr_t)&frame->return_address);
    if (end > live_end && !is_readable(live_end)) end = live_end;
    for (size_t i = 0; (uintptr_t)(from + i) < end; i++) POKE(call->stack_arguments[i], from[i]);
}

INLINE struct start start_at(const struct frame_record *frame) {
    struct start start = {.pc = frame->return_address, .sp = (uintptr_t)(frame + 1)};
    for (int i = 0; i < FRAME_POINTERS; i++) start.fp[i] = frame->fp[i];
    return start;
}

INLINE bool resizes(uint8_t role) { return role >= ROLE_RESIZE && role <= ROLE_RESIZE_IN_PLACE; }

INLINE void before_release(struct call *call) {
    if (!surely_unsampled(call->block)) log_free(call->block);
    self.inner_free = call->block;
}

INLINE void before_allocation(struct call *call, const struct shape *shape, uintptr_t caller) {
    if (is_inner_call(call->size)) {
        call->role = ROLE_INNER;
        return;
    }
    size_t slack = argument(call, shape->alignment) + LARGEST_HEADER;
    if (resizes(call->role)) {
        bool is_indirect = call->role == ROLE_RESIZE_THROUGH && call->block;
        void *old = is_indirect ? *(void **)call->block : call->block;
        call->announced = announce_resize(old);
        self.inner_free = old;
        call->extra = argument(call, shape->extra);
    } else if (call->role == ROLE_DUPLICATE) { // its size is not known yet, so every call that it makes is inner
        slack = SIZE_MAX / 2;
        self.inner_free = call;
    }
    outer_call_begin(call->size, slack);
    rule_prefetch(caller);
}

INLINE void before_pool_allocation(struct call *call, const struct shape *shape) {
    self.last_pool_block = NULL;
    call->extra = (uint32_t)argument(call, shape->size); // see pool_block_size
    if (shape->count) call->extra = product((uint32_t)argument(call, shape->count), call->extra);
}

// mimalloc's mi_heap_visit_blocks, or null.
static bool (*visit_heap)(void *heap, bool visits_blocks, void *visitor, void *argument);

// The block is null for the area that holds those which follow.
static bool log_visited_block(__attribute__((unused)) void *heap, __attribute__((unused)) void *area, void *block) {
    if (claim_release(block)) log_inner_free(block); // the heap may have blocks of its own
    return true;
}

static void before_destroying_heap(void *heap) {
    if (heap && visit_heap) visit_heap(heap, true, log_visited_block, NULL);
}

static __attribute__((used)) void detour_before(struct call *call, const struct frame_record *frame, uintptr_t number) {
    const struct detour *detour = &detours[number];
    const struct shape *shape = &detour->shape;
    call->detour = detour;
    call->real = detour->real;
    if (REGISTER_ARGUMENTS < 6 || shape->role >= ROLE_POOL_ALLOCATE) copy_stack_arguments(call, frame);
    notice_loader(frame->return_address);

    call->role = is_stopped() ? ROLE_NONE : shape->role;
    call->block = (void *)argument(call, shape->block);
    call->outer_free = self.inner_free;
    if (call->role == ROLE_RELEASE) {
        before_release(call);
        return;
    }
    call->size = argument(call, shape->size);
    if (shape->counts_words) call->size = product(sizeof(void *), call->size);
    if (shape->count) call->size = product(argument(call, shape->count), call->size);
    call->announced = false;
    if (call->role == ROLE_POOL_RELEASE) pool_before_release(call->block, detour->name);
    else if (call->role == ROLE_DESTROY_HEAP) before_destroying_heap(call->block);
    else if (call->role == ROLE_POOL_ALLOCATE) before_pool_allocation(call, shape);
    else if (call->role == ROLE_DUPLICATE && call->block) call->role = ROLE_NONE; // it fills the caller's buffer
    else if (call->role != ROLE_NONE) before_allocation(call, shape, frame->return_address);
}

// Returns the block that a call has made, or null, and corrects its size.
INLINE void *new_block(struct call *call, uint8_t role) {
    uintptr_t result = call->registers[RESULT_REGISTER];
    switch (role) {
    case ROLE_ALLOCATE_THROUGH:
    case ROLE_RESIZE_THROUGH:
        return (int)result == 0 ? *(void **)call->block : NULL;
    case ROLE_DUPLICATE:
        call->size = text_length((const char *)result, SIZE_MAX) + 1;
        return (void *)result;
    case ROLE_RESIZE_IN_PLACE: // the result is the size that the block now has
        if (result < call->size) return NULL;
        call->size += MIN(result - call->size, call->extra);
        return call->block;
    default:
        return (void *)result;
    }
}

INLINE void after_allocation(struct call *call, const struct frame_record *frame, void *old) {
    void *block = new_block(call, call->role);
    bool is_new = call->role == ROLE_ALLOCATE || call->role == ROLE_ALLOCATE_THROUGH;
    if (block && is_new && wants_clear_blocks()) clear_range((uintptr_t)block, (uintptr_t)block + call->size);

    bool logged = outer_call_end(block, call->size) && claim_block(block, call->size);
    if (logged) {
        struct start start = start_at(frame);
        log_from(&(struct entry){RECORD_MALLOC | (call->announced ? FLAG_COMPLETES : 0), (uintptr_t)block, call->size, NULL}, &start);
    } else if (call->announced) {
        complete_resize(old, !block && call->size && call->role != ROLE_RESIZE_OR_RELEASE);
    }
}

// We do not know the types of a program's arguments, and the upper half of an int's register holds anything.
static size_t pool_block_size(const struct call *call, void *block) {
    if (call->size == (uint32_t)call->size || can_have_size((uintptr_t)block, call->size)) return call->size;
    return call->extra;
}

NOINLINE void after_pool_allocation(const struct call *call, const struct frame_record *frame) {
    void *block = (void *)call->registers[RESULT_REGISTER];
    if (!block) return;
    size_t size = pool_block_size(call, block);
    if (pool_has_logged(block, size) || !logs_pools()) return;
    struct start start = start_at(frame);
    log_from_anywhere(&(struct entry){RECORD_POOL_ALLOC, (uintptr_t)block, size, call->detour->name}, &start);
}

static __attribute__((used)) void detour_after(struct call *call, const struct frame_record *frame) {
    void *released = self.inner_free;
    self.inner_free = call->outer_free;
    switch (call->role) {
    case ROLE_NONE:
    case ROLE_RELEASE:
    case ROLE_DESTROY_HEAP:
        break;
    case ROLE_POOL_RELEASE:
        self.inner_pool_free = NULL;
        break;
    case ROLE_POOL_ALLOCATE:
        after_pool_allocation(call, frame);
        break;
    case ROLE_INNER:
        call->extra = 0;
        inner_call_end(new_block(call, call->detour->shape.role));
        break;
    default:
        after_allocation(call, frame, released);
    }
}
