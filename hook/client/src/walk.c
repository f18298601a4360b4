// Walking the thread's own stack with the published rules.
//
// Most of a stack is what it was at the thread's previous event, so a walk ends where it rejoins
// that stack. Equal sp and pc do not prove equal callers, so every reused frame's return address
// is read again; but those reads, unlike a walk's, do not wait for one another.
//
// A frame of the previous stack may have returned since, and its page may now be a guard. So an old
// slot is read only if it shares a page with a live one, or once the frames inside it are found unchanged.
#include "client.h"

enum walk_outcome { WALKED, RULE_MISSING, NEEDS_PROBING, NEEDS_UNWINDER };

struct walk {
    uint32_t kept, fresh; // frames shared with the previous stack, and new ones
    uint32_t last_base;   // counting new frames from 1: the outermost that is found through a frame pointer
    bool cut;             // at the greatest depth
    uintptr_t missing;    // the return address that has no rule
    uintptr_t live_end;   // after walk_probing, how far live frames are known to reach
};

// A frame that has no compact rule is mostly a signal's, whose saved registers take no more than this.
#define SLOW_FRAME_BYTES 1024

// Clears a return address's signature or Thumb bit.
INLINE uintptr_t code_address(uintptr_t ra) { return MACHINE == EM_X86_64 ? ra : ra & PEEK(session.header->code_mask); }

// Each step of a walk waits for the one before, so the first place to look is one that takes
// no time to work out. Code that is laid out too evenly for that goes by a true hash.
// `mask` is four times the last slot's number. The daemon keeps the table half empty.
INLINE const struct rule *find_rule(const struct rule *table, uintptr_t mask, uintptr_t pc) {
    const struct rule *rule = (const struct rule *)((const uint64_t *)table + (pc & mask));
    if (LIKELY(LOAD(rule->pc) == pc)) return rule;
    rule = (const struct rule *)((uintptr_t)rule ^ sizeof *rule); // the other in its cache line
    if (LOAD(rule->pc) == pc) return rule;

    uint32_t last_slot = mask / 4;
    uint32_t shift = __builtin_clz(last_slot);
    uint32_t step = 0x9e3779b1u >> shift | 1; // dense code fills long runs of slots
    for (uint32_t slot = (uint32_t)pc * 0x9e3779b1u >> shift;; slot = (slot + step) & last_slot) {
        uint64_t key = LOAD(table[slot].pc);
        if (key == pc) return &table[slot];
        if (!key) return NULL;
    }
}

// In a large program, half of a walk is waiting for rules. The first can arrive during the real allocation.
INLINE void rule_prefetch(uintptr_t pc) { __builtin_prefetch((const void *)(self.rule_table + (pc & self.rule_mask) * 8)); }

// Drops all that the thread has worked out from older rules. Returns whether the new ones fit the maps.
RARE bool adopt_rules(struct walk_memory *memory, uint64_t rules) {
    memory->depth = 0;
    for (int i = 0; i < KNOWN_STACKS; i++) POKE(memory->known_sp[i], 0);
    forget_learned(memory);
    bool fit = rules && RULES_EPOCH(rules) == PEEK(session.epoch);
    memory->rules = fit ? rules : NO_RULES;
    return fit;
}

INLINE bool is_stack_word(const void *slot, uintptr_t low, uintptr_t end) {
    return (uintptr_t)slot - low < end - low && (uintptr_t)slot % sizeof low == 0;
}

// A walk follows only where each frame pointer was last saved, and reads it when a rule needs it.
struct frame_pointers {
    const uintptr_t *slot[FRAME_POINTERS];
};

INLINE struct frame_pointers frame_pointers_at(const struct start *start) {
    struct frame_pointers fp;
    for (int i = 0; i < FRAME_POINTERS; i++) fp.slot[i] = &start->fp[i];
    return fp;
}

INLINE void follow_frame_pointers(struct frame_pointers *fp, const struct rule *rule, uintptr_t cfa) {
    for (int i = 0; i < FRAME_POINTERS; i++) {
        const uintptr_t *saved = (const uintptr_t *)(cfa + rule->fp_offset[i]);
        fp->slot[i] = rule->fp_offset[i] ? saved : fp->slot[i];
    }
}

// Returns which frame pointer a rule is based on.
INLINE int base_pointer(const struct rule *rule) { return FRAME_POINTERS > 1 && rule->base == BASE_SECOND_FP; }

// Returns the CFA by a rule that is based on a frame pointer, or 0.
INLINE uintptr_t cfa_from_frame_pointer(struct frame_pointers fp, const struct rule *rule, const struct start *start, uintptr_t end) {
    int which = base_pointer(rule);
    const uintptr_t *slot = which ? fp.slot[FRAME_POINTERS - 1] : fp.slot[0]; // constant indexes keep fp in registers
    bool can_be_read = slot == &start->fp[which] || is_stack_word(slot, start->sp, end);
    return can_be_read ? *slot + rule->cfa_offset : 0;
}

INLINE bool has_changed(const struct frame *frame) { return *frame->ra_slot != frame->ra; }

// What a walk has found out about the previous stack. Each frame pointer is the end of a range
// that begins with the outermost frame.
struct previous {
    const struct frame *kept;   // the frames that may still be reused
    const struct frame *unread; // those whose slots have not been read
    uintptr_t page;             // the last whose slots were, or ALL_PAGES
};

#define ALL_PAGES UINTPTR_MAX

// Reads the slots that lie in a live page, and gives up each changed frame with all those inside it.
INLINE void check_page(struct previous *previous, uintptr_t page) {
    const struct frame *kept = previous->kept;
    const struct frame *frame = kept - 1;
    for (; (uintptr_t)frame->ra_slot - page < PAGE; frame--) kept = has_changed(frame) ? frame : kept;
    *previous = (struct previous){kept, frame + 1, page};
}

// A shallow stack lies in pages that are known to be live: the one that we run on, and the last.
// Its slots can be read outermost first, which ends soonest.
INLINE void check_if_shallow(const struct walk_memory *memory, struct previous *previous, uintptr_t sp) {
    const struct frame *frame = memory->frames;
    const struct frame *end = previous->kept;
    if (end < frame + 2 || frame->ra_slot != &zero) return;
    uintptr_t live_end = page_end(sp - 1);
    if (live_end == page_start(self.stack_top - 1)) live_end += PAGE;
    frame++;
    if ((uintptr_t)frame->ra_slot >= live_end) return;
    while (frame < end && (uintptr_t)frame->ra_slot >= sp && !has_changed(frame)) frame++;
    *previous = (struct previous){frame, memory->frames, ALL_PAGES};
}

// Returns the innermost frame before `end` that has changed, or else the one outside the stack.
INLINE const struct frame *first_changed(const struct frame *end) {
    for (;; end -= 4)
#pragma GCC unroll 4
        for (int i = 1; i <= 4; i++)
            if (has_changed(end - i)) return end - i;
}

// The same, where return addresses are not all that a walk depends on: a frame of variable
// size is found through a frame pointer. `fp` has the pointers at the innermost frame.
NOINLINE const struct frame *first_changed_or_moved(const struct walk_memory *memory, const struct frame *end, struct frame_pointers fp,
                                                    const struct start *start) {
    for (; end > memory->frames + memory->first_base; end--) {
        const struct frame *frame = end - 1;
        if (frame == memory->frames) return frame; // nothing outside it tells its CFA
        uintptr_t cfa = frame[-1].sp;
        bool has_moved = frame->rule->base && cfa_from_frame_pointer(fp, frame->rule, start, self.stack_top) != cfa;
        if (has_moved || has_changed(frame)) return frame;
        follow_frame_pointers(&fp, frame->rule, cfa);
    }
    return first_changed(end);
}

// Where a walk has got to.
struct step {
    uintptr_t pc, sp;
    struct frame_pointers fp;
    const void *live; // the last word of the stack that was read
};

// Returns whether the rest of the stack is previous->kept, if that has no more than `room` frames.
INLINE bool rejoins(const struct walk_memory *memory, struct previous *previous, const struct step *at, const struct start *start,
                    ptrdiff_t room) {
    while (previous->kept[-1].sp < at->sp) previous->kept--;
    uintptr_t page = page_start((uintptr_t)at->live);
    if (previous->page != ALL_PAGES && page != previous->page) check_page(previous, page);

    const struct frame *kept = previous->kept;
    bool is_same_call = kept[-1].sp == at->sp && kept[-1].rule->pc == at->pc;
    if (!is_same_call || kept - memory->frames > room) return false;
    bool has_fixed_sizes = (size_t)(kept - memory->frames) <= memory->first_base;
    const struct frame *changed = LIKELY(has_fixed_sizes) ? first_changed(MIN(kept, previous->unread))
                                                          : first_changed_or_moved(memory, kept, at->fp, start);
    if (changed < memory->frames) return true;
    previous->kept = changed;
    return false;
}

INLINE enum walk_outcome walk_stack(struct walk_memory *memory, const struct start *start, struct walk *walk) {
    const struct header *header = session.header;
    uint64_t rules = LOAD(header->rules);
    if (UNLIKELY(rules != memory->rules) && !adopt_rules(memory, rules)) return NEEDS_UNWINDER;
    const struct rule *table = session.rule_tables[RULES_HALF(rules)];
    const uintptr_t mask = (UINT32_MAX >> RULES_SHIFT(rules)) * 4;
    self.rule_table = (uintptr_t)table;
    self.rule_mask = mask;

    struct step at = {code_address(start->pc), start->sp, frame_pointers_at(start), (const char *)start->sp - 1};
    const uintptr_t end = self.stack_top;
    const struct frame *reusable = memory->frames + memory->depth;
    struct previous previous = {reusable, reusable, 0};
    check_if_shallow(memory, &previous, at.sp);
    struct frame *const back = memory->back;
    struct frame *const deepest = back - session.settings.max_depth;
    struct frame *frame = back;
    uint32_t *id = memory->ids_end;
    walk->last_base = 0;
    walk->cut = false;
    walk->kept = 0;

    for (;;) {
        if (at.sp >= previous.kept[-1].sp && rejoins(memory, &previous, &at, start, frame - deepest)) {
            walk->kept = previous.kept - memory->frames;
            break;
        }
        if (UNLIKELY(frame == deepest)) {
            walk->cut = true;
            break;
        }
        const struct rule *rule = find_rule(table, mask, at.pc);
        if (UNLIKELY(!rule)) rule = learned_rule(memory, at.pc);
        if (UNLIKELY(!rule)) {
            walk->missing = at.pc;
            return RULE_MISSING;
        }
        frame--;
        frame->sp = at.sp;
        frame->rule = rule;
        id--;
        *id = rule->frame;

        uintptr_t cfa = at.sp + rule->cfa_offset;
        const uintptr_t *ra_slot = (const uintptr_t *)(at.sp + rule->ra_offset);
        if (UNLIKELY(rule->base != BASE_SP)) {
            if (rule->base == BASE_STOP) {
                frame->ra_slot = &zero;
                frame->ra = 0;
                break;
            }
            if (rule->base >= BASE_SLOW) return rule->base == BASE_SLOW ? NEEDS_UNWINDER : NEEDS_PROBING;
            cfa = cfa_from_frame_pointer(at.fp, rule, start, end);
            if (cfa <= at.sp) return NEEDS_UNWINDER;
            walk->last_base = back - frame;
            ra_slot = (const uintptr_t *)(cfa - rule->cfa_offset + rule->ra_offset);
        }
        if (UNLIKELY(!is_stack_word(ra_slot, at.sp, end) || cfa > end)) return NEEDS_UNWINDER;

        frame->ra_slot = ra_slot;
        frame->ra = *ra_slot;
        follow_frame_pointers(&at.fp, rule, cfa);
        at.pc = code_address(frame->ra);
        at.sp = cfa;
        at.live = ra_slot;
        bool is_hook = STARTS_IN_HOOK && frame + 1 == back && !*id;
        if (is_hook) { // it is no part of the stack
            frame++;
            id++;
            walk->last_base = 0;
        }
        if (UNLIKELY(!at.pc)) break;
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (UNLIKELY(PEEK(header->rules) != rules)) return NEEDS_UNWINDER; // the table may have been reused under us
    walk->fresh = back - frame;
    return WALKED;
}

// Makes the walk the thread's previous stack, and writes the ids of its new frames. One that was probed is not reusable.
INLINE void walk_adopt(struct walk_memory *memory, const struct walk *walk, bool is_reusable, uint32_t *ids) {
    struct frame *to = memory->frames + walk->kept;
    const struct frame *from = memory->back - walk->fresh;
    const uint32_t *new_ids = memory->ids_end - walk->fresh;
    for (size_t i = 0; i < walk->fresh; i++) {
        to[i] = from[i];
        ids[i] = new_ids[i];
    }
    uint32_t depth = walk->kept + walk->fresh;
    memory->depth = is_reusable && !walk->cut ? depth : 0;
    if (memory->first_base >= walk->kept) memory->first_base = walk->last_base ? depth - walk->last_base : NO_BASE;
}
