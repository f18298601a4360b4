// Walking the stack with the published rules. The walk only reads, and only between sp
// and a checked end of the stack.
//
// Most of a stack is what it was at the thread's previous event. Equal sp and pc do not
// prove equal callers, so every reused frame's return address is read again; but those
// reads, unlike a walk's, do not wait for one another.
#include "client.h"

enum walk_outcome { WALKED, RULE_MISSING, NEEDS_UNWINDER };

struct walk {
    uint32_t kept, fresh; // frames shared with the previous stack, and new ones
    uint32_t last_base; // counting new frames from 1: the outermost that is found through a frame pointer
    bool cut;
    uintptr_t missing; // the return address that has no rule
};

static const uintptr_t zero = 0;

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
    uint32_t shift = __builtin_clz(mask / 4), step = 0x9e3779b1u >> shift | 1; // dense code fills long runs of slots
    for (uint32_t slot = (uint32_t)pc * 0x9e3779b1u >> shift;; slot = (slot + step) & mask / 4) {
        uint64_t key = LOAD(table[slot].pc);
        if (key == pc) return &table[slot];
        if (!key) return NULL;
    }
}

// In a large program, half of a walk is waiting for rules. The first can arrive during the real allocation.
INLINE void rule_prefetch(uintptr_t pc) { __builtin_prefetch((const void *)(self.rule_table + (pc & self.rule_mask) * 8)); }

INLINE void forget_from(struct frame *frame) { frame->ra_slot = &zero, frame->ra = 1; }

RARE void forget_stacks(struct walk_memory *memory) {
    forget_from(memory->frames);
    for (int i = 0; i < KNOWN_STACKS; i++) POKE(memory->known_sp[i], 0);
    forget_learned(memory);
}

// Returns the end of the outer frames of the previous stack that still have their callers.
INLINE const struct frame *intact_frames(const struct frame *frame) {
    for (;; frame += 4)
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            if (*frame[i].ra_slot != frame[i].ra) return frame + i;
}

INLINE bool is_stack_word(const void *slot, uintptr_t low, uintptr_t end) {
    return (uintptr_t)slot - low < end - low && (uintptr_t)slot % sizeof low == 0;
}

// A walk follows only where each frame pointer was last saved, and reads it when a rule needs it.
struct frame_pointers {
    const uintptr_t *slot[FRAME_POINTERS];
};

INLINE void follow_frame_pointers(struct frame_pointers *fp, const struct rule *rule, uintptr_t cfa) {
    for (int i = 0; i < FRAME_POINTERS; i++) fp->slot[i] = rule->fp_offset[i] ? (const uintptr_t *)(cfa + rule->fp_offset[i]) : fp->slot[i];
}

// Returns the CFA by a rule that is based on a frame pointer, or 0.
INLINE uintptr_t cfa_from_frame_pointer(struct frame_pointers fp, const struct rule *rule, const struct start *start, uintptr_t end) {
    int which = FRAME_POINTERS > 1 && rule->base == 2;
    const uintptr_t *slot = which ? fp.slot[FRAME_POINTERS - 1] : fp.slot[0];
    return slot == &start->fp[which] || is_stack_word(slot, start->sp, end) ? *slot + rule->cfa_offset : 0;
}

// Return addresses are not all that a walk depends on: a frame of variable size is found
// through a frame pointer. Checks the frames below `end`, given the pointers at the
// innermost, and returns the end of those outside the first that has moved.
NOINLINE const struct frame *unmoved_frames(const struct walk_memory *memory, const struct frame *end, struct frame_pointers fp,
                                            const struct start *start) {
    for (const struct frame *frame = end; frame-- > memory->frames + memory->first_base;) {
        if (frame == memory->frames) return frame; // nothing outside it tells its CFA
        uintptr_t cfa = frame[-1].sp;
        if (frame->rule->base && cfa_from_frame_pointer(fp, frame->rule, start, self.stack_top) != cfa) return frame;
        follow_frame_pointers(&fp, frame->rule, cfa);
    }
    return end;
}

// Returns how far a stack that is not the thread's own can be read, if possible past a slot.
RARE uintptr_t foreign_stack_end(uintptr_t end, uintptr_t slot) { return slot - end > LONGEST_STRIDE ? end : readable_end(end, slot + 1); }

INLINE enum walk_outcome walk_stack(struct walk_memory *memory, const struct start *start, bool own_stack, struct walk *walk) {
    const struct header *header = session.header;
    uint64_t rules = LOAD(header->rules);
    if (UNLIKELY(rules != memory->rules)) {
        forget_stacks(memory);
        if (RULES_EPOCH(rules) != PEEK(session.epoch)) return NEEDS_UNWINDER;
        memory->rules = rules;
    }
    const struct rule *table = (const struct rule *)((const char *)header + RULES_OFFSET) + RULES_HALF(rules) * MAX_RULE_SLOTS;
    const uintptr_t mask = (UINT32_MAX >> RULES_SHIFT(rules)) * 4;
    __asm__("" : "+r"(table)); // or its parts are added up again at every step
    uintptr_t pc = code_address(start->pc), sp = start->sp, end = own_stack ? self.stack_top : page_end(sp);
    self.rule_table = (uintptr_t)table, self.rule_mask = mask;
    struct frame_pointers fp;
    for (int i = 0; i < FRAME_POINTERS; i++) fp.slot[i] = &start->fp[i];
    // kept[-1] is the innermost frame that the walk may rejoin; before the first is one with the highest sp.
    const struct frame *kept = own_stack ? intact_frames(memory->frames) : memory->frames;
    struct frame *const back = memory->back, *const deepest = back - session.settings.max_depth, *frame = back;
    uint32_t *id = memory->ids_end;
    walk->last_base = 0;
    walk->cut = false;

    for (;;) {
        if (sp >= kept[-1].sp) {
            while (kept[-1].sp < sp) kept--;
            if (LIKELY(kept[-1].sp == sp && kept[-1].rule->pc == pc && kept - memory->frames <= frame - deepest)) {
                if (LIKELY(kept <= memory->frames + memory->first_base)) break;
                const struct frame *unmoved = unmoved_frames(memory, kept, fp, start);
                if (unmoved == kept) break;
                kept = unmoved;
            }
        }
        if (UNLIKELY(frame == deepest)) {
            walk->cut = true;
            kept = memory->frames;
            break;
        }
        const struct rule *rule = find_rule(table, mask, pc);
        if (UNLIKELY(!rule) && !(rule = learned_rule(memory, pc))) {
            walk->missing = pc;
            return RULE_MISSING;
        }
        (--frame)->sp = sp;
        frame->rule = rule;
        *--id = rule->frame;
        uintptr_t cfa = sp + rule->cfa_offset;
        const uintptr_t *ra_slot = (const uintptr_t *)(sp + rule->ra_offset);
        if (UNLIKELY(rule->base)) {
            if (rule->base == BASE_STOP) {
                frame->ra_slot = &zero, frame->ra = 0;
                kept = memory->frames;
                break;
            }
            if (rule->base == BASE_SLOW || (cfa = cfa_from_frame_pointer(fp, rule, start, end)) <= sp) return NEEDS_UNWINDER;
            walk->last_base = back - frame;
            ra_slot = (const uintptr_t *)(cfa - rule->cfa_offset + rule->ra_offset);
        }
        if (!own_stack && cfa > end) end = foreign_stack_end(end, cfa - 1);
        if (UNLIKELY(!is_stack_word(ra_slot, sp, end) || cfa > end)) return NEEDS_UNWINDER;
        follow_frame_pointers(&fp, rule, cfa);
        frame->ra_slot = ra_slot;
        pc = code_address(frame->ra = *ra_slot);
        sp = cfa;
        if (STARTS_IN_HOOK && frame + 1 == back && !*id) frame++, id++, walk->last_base = 0;
        if (UNLIKELY(!pc)) {
            kept = memory->frames;
            break;
        }
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (UNLIKELY(PEEK(header->rules) != rules)) return NEEDS_UNWINDER; // the table may have been reused under us
    walk->kept = kept - memory->frames;
    walk->fresh = back - frame;
    return WALKED;
}

// Makes the walk the thread's previous stack, and writes the ids of its new frames.
INLINE void walk_adopt(struct walk_memory *memory, const struct walk *walk, bool own_stack, uint32_t *ids) {
    struct frame *to = memory->frames + walk->kept;
    const struct frame *from = memory->back - walk->fresh;
    const uint32_t *id = memory->ids_end - walk->fresh;
    for (uint32_t left = walk->fresh; left; left--) *to++ = *from++, *ids++ = *id++;
    forget_from(walk->cut || !own_stack ? memory->frames : to);
    if (memory->first_base >= walk->kept) memory->first_base = walk->last_base ? walk->kept + walk->fresh - walk->last_base : NO_BASE;
}
