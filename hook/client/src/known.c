// Stacks that a thread has sent before. Most programs allocate from a few stacks over and
// over; for those there is nothing to walk or to send but a number.
//
// A walk is decided by where it starts and by the words that it reads. So a stack is the
// remembered one exactly when it starts alike and all those words are unchanged.
#include "client.h"

INLINE uint32_t known_set(const struct start *start) {
    return (uint32_t)(start->sp ^ start->pc << 7) * 0x9e3779b1u / (UINT32_MAX / (KNOWN_STACKS / KNOWN_WAYS) + 1) * KNOWN_WAYS;
}

INLINE bool words_unchanged(const struct word_check *check) {
    for (;; check += 4)
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            if (*check[i].slot != check[i].value) return check[i].slot == &zero;
}

// Returns the number of the stack that starts here, or -1.
INLINE int known_find(struct walk_memory *memory, const struct start *start) {
    // Where stacks do not repeat, looking costs a fifth of a walk. So it is then done only now and then.
    if (UNLIKELY(PEEK(session.header->rules) != memory->rules || (++memory->misses > 12 && memory->lottery >> 29))) return -1;
    for (uint32_t number = known_set(start), end = number + KNOWN_WAYS; number < end; number++) {
        if (memory->known_sp[number] != start->sp) continue;
        const struct known_stack *known = &memory->known[number];
        bool same = known->start.pc == start->pc;
        for (int i = 0; i < FRAME_POINTERS; i++) same &= !known->uses_start_fp[i] || known->start.fp[i] == start->fp[i];
        if (same && words_unchanged(known->checks)) return memory->misses = 0, number;
    }
    return -1;
}

// Lists the words that the thread's previous stack was walked through, innermost first,
// since that is where stacks differ. Fails if they are too many.
static bool known_describe(const struct walk_memory *memory, uint32_t depth, const struct start *start, struct known_stack *known) {
    struct word_check *check = known->checks, *last = check + COUNT(known->checks) - 1;
    struct frame_pointers fp;
    for (int i = 0; i < FRAME_POINTERS; i++) fp.slot[i] = &start->fp[i], known->uses_start_fp[i] = false;
    for (const struct frame *frame = memory->frames + depth; frame-- > memory->frames && frame->ra_slot != &zero;) {
        if (last - check < 2) return false;
        uint32_t base = frame->rule->base;
        if (base == BASE_FP || base == BASE_SECOND_FP) {
            int which = FRAME_POINTERS > 1 && base == BASE_SECOND_FP;
            if (fp.slot[which] == &start->fp[which]) known->uses_start_fp[which] = true;
            else if (is_stack_word(fp.slot[which], start->sp, self.stack_top)) *check++ = (struct word_check){fp.slot[which], *fp.slot[which]};
            else return false;
        }
        *check++ = (struct word_check){frame->ra_slot, frame->ra};
        follow_frame_pointers(&fp, frame->rule, (uintptr_t)frame->ra_slot - frame->rule->ra_offset + frame->rule->cfa_offset);
    }
    *check = (struct word_check){&zero, 1};
    known->start = *start;
    return true;
}

// Remembers the stack that was just sent, in place of another chosen at random.
RARE void known_add(struct walk_memory *memory, uint32_t depth, const struct start *start) {
    uint32_t number = known_set(start), way = 0;
    while (way < KNOWN_WAYS && memory->known_sp[number + way]) way++;
    number += way < KNOWN_WAYS ? way : (memory->lottery >> 16) % KNOWN_WAYS;
    memory->known_sp[number] = 0;
    if (known_describe(memory, depth, start, &memory->known[number]) && LOAD(session.header->rules) == memory->rules &&
        record_plain(&(struct entry){RECORD_REMEMBER, number, 0, NULL}, self.tid, 0, NULL))
        memory->known_sp[number] = start->sp;
}

// One walk in 32 is remembered, and far fewer while that has not helped: a stack in steady
// use soon is, and the rest cost little.
// A walk that starts in the hook has dropped its first word, and cannot be.
INLINE void known_consider(struct walk_memory *memory, const struct walk *walk, const struct start *start) {
    memory->lottery = memory->lottery * 1664525 + 1013904223;
    if (UNLIKELY(memory->lottery >> (memory->misses < 64 ? 27 : 22) == 0) && !walk->cut && !STARTS_IN_HOOK) known_add(memory, walk->kept + walk->fresh, start);
}
