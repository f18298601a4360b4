// Where the tally keeps each live block: in a word that its address alone decides. The allocator
// gives an address to one thread at a time, so threads need no order among themselves here.
#include "client.h"

#define LEAF_TRIES 24

// Neighbouring spans get neighbouring leaves. Heaps that begin at round addresses are kept apart.
INLINE uint32_t first_leaf(uint64_t span) { return ((uint32_t)span + (uint32_t)(span / TALLY_LEAVES) * 0x9e3779b1u) % TALLY_LEAVES; }

// Returns the leaf of a span, or TALLY_LEAVES if it has none and gets none.
NOINLINE uint32_t search_leaves(struct tally *tally, uint64_t span, bool adds) {
    uint32_t leaf = first_leaf(span);
    for (int tries = 0; tries < LEAF_TRIES; tries++) {
        uint64_t found = LOAD(tally->spans[leaf]);
        if (!found && !adds) break;
        if (!found && SWAP_IF(tally->spans[leaf], &found, span)) return leaf;
        if (found == span) return leaf;
        leaf = (leaf + 0x9e3779b1u) % TALLY_LEAVES;
    }
    return TALLY_LEAVES;
}

// Returns the place for a block's word, or null.
INLINE uint64_t *place_of(struct tally *tally, uintptr_t block, bool adds) {
    uint64_t granule = block >> session.grain;
    uint64_t span = (granule >> LEAF_BITS) + 1;
    uint32_t leaf = first_leaf(span);
    if (UNLIKELY(PEEK(tally->spans[leaf]) != span)) leaf = search_leaves(tally, span, adds);
    return LIKELY(leaf < TALLY_LEAVES) ? &tally->leaves[leaf][granule % (1 << LEAF_BITS)] : NULL;
}

// Returns the word of a live block, or 0.
INLINE uint64_t word_at(const uint64_t *place, uintptr_t block) {
    uint64_t word = LIKELY(place) ? PEEK(*place) : 0;
    return BLOCK_LOW_ADDRESS(word) == (uint8_t)block ? word : 0;
}
