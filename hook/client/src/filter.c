// Which live blocks were sampled, so that the frees of all the others need not be logged.
//
// Nearly every free is cleared by one byte: the count of sampled blocks in its span of
// addresses. Neighbouring spans share cache lines, as they would not with a hash. The
// rest look for their address among the few that are listed for the span.
#include "client.h"

#define SPAN_BITS 9
#define SPANS 0x10000
#define SPANS_PER_LIST 4
#define UNLISTED UINT8_MAX // a count for good, once a block has found its list full

struct filter {
    uint8_t counts[SPANS];
    uintptr_t lists[SPANS / SPANS_PER_LIST][8];
};
_Static_assert(sizeof(struct filter) <= FILTER_BYTES, "wire layout");

INLINE uint32_t span_of(const void *block) { return ((uintptr_t)block >> SPAN_BITS) % SPANS; }

INLINE bool surely_unsampled(const void *block) {
    struct filter *filter = PEEK(process.filter);
    return LIKELY(filter) && !PEEK(filter->counts[span_of(block)]);
}

// Returns a place in the block's list that holds a value.
static uintptr_t *list_find(struct filter *filter, const void *block, uintptr_t value) {
    uintptr_t *list = filter->lists[span_of(block) / SPANS_PER_LIST];
    for (size_t i = 0; i < COUNT(filter->lists[0]); i++)
        if (PEEK(list[i]) == value) return &list[i];
    return NULL;
}

static bool list_replace(struct filter *filter, const void *block, uintptr_t old, uintptr_t value) {
    for (;;) {
        uintptr_t *place = list_find(filter, block, old);
        if (!place) return false;
        uintptr_t expected = old;
        if (SWAP_IF(*place, &expected, value)) return true;
    }
}

static void count_change(struct filter *filter, const void *block, int change) {
    uint8_t *place = &filter->counts[span_of(block)];
    uint8_t count = PEEK(*place);
    while (count != UNLISTED && !SWAP_IF(*place, &count, count + change)) {}
}

RARE void filter_list(struct filter *filter, const void *block) {
    bool listed = list_replace(filter, block, 0, (uintptr_t)block);
    if (listed) count_change(filter, block, 1);
    else STORE(filter->counts[span_of(block)], UNLISTED);
}

RARE bool filter_unlist(struct filter *filter, const void *block) {
    bool was_listed = list_replace(filter, block, (uintptr_t)block, 0);
    if (!was_listed) return PEEK(filter->counts[span_of(block)]) == UNLISTED;
    count_change(filter, block, -1);
    return true;
}

INLINE void filter_add(const void *block) {
    struct filter *filter = PEEK(process.filter);
    if (UNLIKELY(filter)) filter_list(filter, block);
}

// Returns whether the block may have been logged.
INLINE bool filter_remove(const void *block) {
    struct filter *filter = PEEK(process.filter);
    return LIKELY(!filter) || filter_unlist(filter, block);
}
