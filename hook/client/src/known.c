// Stacks that a thread has sent before. Most programs allocate from a few stacks over and
// over; for those there is nothing to walk, and a number says which it is.
//
// A walk is decided by where it starts and by the words that it reads. So a stack is the
// remembered one exactly when it starts alike and all those words are unchanged. They are
// compared innermost first, so that each is known to be in a live frame before it is read.
#include "client.h"

#define NOT_KNOWN (-1)

// Returns the first of the KNOWN_WAYS numbers that a stack which starts here can have.
INLINE uint32_t known_set(const struct start *start) {
    const uint32_t sets = KNOWN_STACKS / KNOWN_WAYS;
    uint32_t hash = (uint32_t)(start->sp ^ start->pc << 7) * 0x9e3779b1u;
    return hash / (UINT32_MAX / sets + 1) * KNOWN_WAYS;
}

// Is true once in 2^bits, by the thread's current draw.
INLINE bool wins_lottery(const struct walk_memory *memory, int bits) { return memory->lottery >> (32 - bits) == 0; }

INLINE bool starts_alike(const struct known_stack *known, const struct start *start) {
    bool same = known->start.pc == start->pc;
    for (int i = 0; i < FRAME_POINTERS; i++) same &= !known->uses_start_fp[i] || known->start.fp[i] == start->fp[i];
    return same;
}

INLINE bool words_unchanged(const struct word_check *check) {
    for (;; check += 4)
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            if (*check[i].slot != check[i].value) return check[i].slot == &zero;
}

// Returns the number of the stack that starts here, or NOT_KNOWN.
INLINE int known_find(struct walk_memory *memory, const struct start *start) {
    if (UNLIKELY(PEEK(session.header->rules) != memory->rules)) return NOT_KNOWN;
    // Where stacks do not repeat, looking costs a fifth of a walk. So it is then done only now and then.
    memory->misses++;
    if (UNLIKELY(memory->misses > 12 && !wins_lottery(memory, 3))) return NOT_KNOWN;

    uint32_t first = known_set(start);
    for (uint32_t number = first; number < first + KNOWN_WAYS; number++) {
        if (memory->known_sp[number] != start->sp) continue;
        const struct known_stack *known = &memory->known[number];
        if (starts_alike(known, start) && words_unchanged(known->checks)) {
            memory->misses = 0;
            return number;
        }
    }
    return NOT_KNOWN;
}

// Lists the words that the thread's previous stack was walked through. Fails if they are too many.
static bool known_describe(const struct walk_memory *memory, const struct start *start, struct known_stack *known) {
    uint32_t count = 0;
    struct frame_pointers fp = frame_pointers_at(start);
    for (int i = 0; i < FRAME_POINTERS; i++) known->uses_start_fp[i] = false;
    for (const struct frame *frame = memory->frames + memory->depth - 1; frame->ra_slot != &zero; frame--) {
        if (count + 2 >= COUNT(known->checks)) return false;
        const struct rule *rule = frame->rule;
        if (rule->base == BASE_FP || rule->base == BASE_SECOND_FP) {
            int which = base_pointer(rule);
            const uintptr_t *slot = fp.slot[which];
            if (slot == &start->fp[which]) known->uses_start_fp[which] = true;
            else if (is_stack_word(slot, start->sp, self.stack_top)) known->checks[count++] = (struct word_check){slot, *slot};
            else return false;
        }
        known->checks[count++] = (struct word_check){frame->ra_slot, frame->ra};
        uintptr_t cfa = (uintptr_t)frame->ra_slot - rule->ra_offset + rule->cfa_offset;
        follow_frame_pointers(&fp, rule, cfa);
    }
    known->checks[count] = (struct word_check){&zero, 1};
    known->start = *start;
    return true;
}

// Returns a free number for a stack, or else one chosen at random.
static uint32_t known_place(const struct walk_memory *memory, const struct start *start) {
    uint32_t first = known_set(start);
    for (uint32_t number = first; number < first + KNOWN_WAYS; number++)
        if (!memory->known_sp[number]) return number;
    return first + (memory->lottery >> 16) % KNOWN_WAYS;
}

// Remembers the stack that was just sent or counted.
RARE void known_add(struct walk_memory *memory, const struct start *start) {
    uint32_t number = known_place(memory, start);
    memory->known_sp[number] = 0;
    if (!known_describe(memory, start, &memory->known[number])) return;
    if (LOAD(session.header->rules) != memory->rules) return;
    memory->known[number].account = memory->account;
    bool has_meaning = self.book ? memory->account : record_plain(&(struct entry){RECORD_REMEMBER, number, 0, NULL}, self.tid, 0, NULL);
    if (!has_meaning) return;
    memory->known_sp[number] = start->sp;
}

// One walk in 32 is remembered, and one in 1,024 while that has not helped: a stack in steady
// use soon is, and the rest cost little.
INLINE void known_consider(struct walk_memory *memory, const struct walk *walk, const struct start *start) {
    if (STARTS_IN_HOOK) return; // the walk has dropped its first word
    memory->lottery = memory->lottery * 1664525 + 1013904223;
    bool is_chosen = wins_lottery(memory, memory->misses < 64 ? 5 : 10);
    if (UNLIKELY(is_chosen) && !walk->cut) known_add(memory, start);
}
