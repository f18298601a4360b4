// Walking the stack with the daemon's rules, and logging an event with the result.
// The walk only reads, and only between sp and a checked end of the stack.
#include "client.h"

// Above this, copying the stack costs more than waiting for the missing rule.
#define COPY_RATHER_THAN_WAIT 0x10000

enum walk_outcome { WALKED, RULE_MISSING, NEEDS_UNWINDER };

struct walk {
    uint32_t kept, fresh; // frames shared with the previous stack, and new ones
    bool cut, own_stack;
    uintptr_t missing;
};

INLINE const struct rule *find_rule(const struct rule *table, uint32_t shift, uintptr_t pc) {
    uint32_t slot = (uint32_t)pc * 0x9e3779b1u >> shift;
    // The daemon keeps the table half empty.
    for (uint64_t key; UNLIKELY((key = LOAD(table[slot].pc)) != pc); slot = (slot + 1) & UINT32_MAX >> shift)
        if (!key) return NULL;
    return &table[slot];
}

// Returns how many outer frames of the previous stack still have their callers.
INLINE uint32_t intact_frames(const struct walk_memory *memory) {
    const struct link *link = memory->links, *end = link + memory->depth;
    while (link < end && *link->slot == link->value) link++;
    return link - memory->links;
}

// Return addresses are not all that a walk depends on: a frame of variable size is
// found through a frame pointer. Checks the outer `count` frames, given the pointers at
// the innermost, and returns how many lie outside the first that has moved.
static uint32_t unmoved_frames(const struct frame *frames, uint32_t count, const uintptr_t innermost[FRAME_POINTERS]) {
    uintptr_t fp[FRAME_POINTERS];
    for (int i = 0; i < FRAME_POINTERS; i++) fp[i] = innermost[i];
    for (uint32_t left = count; left && frames[left - 1].outer_bases; left--) {
        const struct frame *frame = &frames[left - 1];
        if (frame->base && fp[frame->base - 1] != frame->base_value) return left - 1;
        for (int i = 0; i < FRAME_POINTERS; i++)
            if (frame->fp_slot[i]) fp[i] = *frame->fp_slot[i];
    }
    return count;
}

// Returns how far a stack that is not the thread's own can be read, up to a frame's end.
COLD uintptr_t foreign_stack_end(uintptr_t end, uintptr_t cfa) { return cfa - end > LONGEST_STRIDE ? end : readable_end(end, cfa); }

INLINE enum walk_outcome walk_stack(struct walk_memory *memory, const struct registers *start, struct walk *walk) {
    static const uintptr_t never_changes = 0;
    const struct header *header = session.header;
    uint64_t rules = LOAD(header->rules);
    if (UNLIKELY(rules != memory->rules)) {
        memory->depth = 0;
        if (RULES_EPOCH(rules) != PEEK(session.epoch)) return NEEDS_UNWINDER;
        memory->rules = rules;
    }
    const struct rule *table = (const struct rule *)((const char *)header + RULES_OFFSET) + RULES_HALF(rules) * MAX_RULE_SLOTS;
    const uintptr_t code_mask = PEEK(header->code_mask);
    uintptr_t pc = start->pc & code_mask, sp = start->sp, fp[FRAME_POINTERS];
    for (int i = 0; i < FRAME_POINTERS; i++) fp[i] = start->fp[i];
    uintptr_t end = walk->own_stack ? self.stack_top : page_end(sp);
    uint32_t kept = walk->own_stack ? intact_frames(memory) : 0, fresh = 0, max_depth = session.settings.max_depth;
    const struct frame *previous = memory->frames;
    struct frame *frame = memory->frames + memory->capacity;
    struct link *link = memory->links + memory->capacity;
    uintptr_t rejoin_sp = kept ? previous[kept - 1].sp : UINTPTR_MAX;

    for (;;) {
        if (sp >= rejoin_sp) {
            while (kept && previous[kept - 1].sp < sp) kept--;
            if (kept && previous[kept - 1].sp == sp && previous[kept - 1].pc == pc && kept + fresh <= max_depth) {
                uint32_t unmoved = previous[kept - 1].outer_bases ? unmoved_frames(previous, kept, fp) : kept;
                if (unmoved == kept) break;
                kept = unmoved;
            }
            rejoin_sp = kept ? previous[kept - 1].sp : UINTPTR_MAX;
        }
        if (UNLIKELY(fresh == max_depth)) {
            walk->cut = true;
            kept = 0;
            break;
        }
        const struct rule *rule = find_rule(table, RULES_SHIFT(rules), pc);
        if (UNLIKELY(!rule)) {
            walk->missing = pc;
            return RULE_MISSING;
        }
        uint8_t base = rule->base;
        uintptr_t base_value = base == 0 ? sp : base == 1 ? fp[0] : fp[FRAME_POINTERS - 1];
        uintptr_t cfa = base_value + rule->cfa_offset, ra_slot = cfa + rule->ra_offset;
        frame--, link--, fresh++;
        *frame = (struct frame){.sp = sp, .pc = pc, .base_value = base_value, .id = rule->frame, .base = base};
        if (UNLIKELY(rule->kind != RULE_STEP)) {
            if (rule->kind == RULE_SLOW) return NEEDS_UNWINDER;
            *link = (struct link){&never_changes, 0};
            kept = 0;
            break;
        }
        if (UNLIKELY(cfa > end) && (walk->own_stack || cfa > (end = foreign_stack_end(end, cfa)))) return NEEDS_UNWINDER;
        // Saved values lie inside the frame: the daemon publishes only aligned, negative offsets.
        if (UNLIKELY(ra_slot < sp || ra_slot >= cfa || cfa % sizeof cfa)) return NEEDS_UNWINDER;
        for (int i = 0; i < FRAME_POINTERS; i++) {
            if (!rule->fp_offset[i]) continue;
            uintptr_t slot = cfa + rule->fp_offset[i];
            if (UNLIKELY(slot < sp || slot >= cfa)) return NEEDS_UNWINDER;
            frame->fp_slot[i] = (const uintptr_t *)slot;
            fp[i] = *frame->fp_slot[i];
        }
        *link = (struct link){(const uintptr_t *)ra_slot, *(const uintptr_t *)ra_slot};
        sp = cfa;
        pc = link->value & code_mask;
        if (fresh == 1 && !frame->id) frame++, link++, fresh--; // the hook itself
        if (UNLIKELY(!pc)) {
            kept = 0;
            break;
        }
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (UNLIKELY(PEEK(header->rules) != rules)) return NEEDS_UNWINDER; // the table may have been reused under us
    walk->kept = kept;
    walk->fresh = fresh;
    return WALKED;
}

// Makes the walk the thread's previous stack, and writes the ids of its new frames.
INLINE void walk_adopt(struct walk_memory *memory, const struct walk *walk, uint32_t *ids) {
    struct frame *frames = memory->frames + walk->kept;
    struct link *links = memory->links + walk->kept;
    const struct frame *fresh_frames = memory->frames + memory->capacity - walk->fresh;
    const struct link *fresh_links = memory->links + memory->capacity - walk->fresh;
    bool outer_bases = walk->kept && frames[-1].outer_bases;
    for (uint32_t i = 0, count = walk->fresh; i < count; i++) {
        outer_bases |= fresh_frames[i].base != 0;
        ids[i] = fresh_frames[i].id;
        links[i] = fresh_links[i];
        frames[i] = fresh_frames[i];
        frames[i].outer_bases = outer_bases;
    }
    memory->depth = walk->cut || !walk->own_stack ? 0 : walk->kept + walk->fresh;
}

// Not memcpy, which the program may have replaced with one that checks or logs.
static void copy_stack(uint64_t *to, uintptr_t from, uint32_t words) {
    typedef uint64_t pair __attribute__((vector_size(16), aligned(4), may_alias));
    typedef uint64_t single __attribute__((aligned(4), may_alias));
    for (uint32_t i = 0; i < words / 2; i++) ((pair *)to)[i] = ((const pair *)from)[i];
    if (words % 2) to[words - 1] = ((const single *)from)[words - 1];
}

#define REGISTER_COUNT (sizeof(struct registers) / sizeof(uintptr_t))

// Logs an event with the registers and a copy of the stack, and a walk if it is to be checked.
COLD void record_snapshot(const struct entry *entry, const struct registers *registers, const struct walk *walk) {
    uint32_t text_bytes = text_length(entry->text, LONGEST_TEXT), kept = walk ? walk->kept : 0, fresh = walk ? walk->fresh : 0;
    uint32_t before = (fresh + 1) / 2 + (text_bytes + 7) / 8;
    uintptr_t sp = registers->sp, most = (session.settings.longest_record - 5 - before - REGISTER_COUNT) * 8;
    uintptr_t end = on_own_stack(sp) ? self.stack_top : readable_end(page_end(sp), sp + (most < 0x10000 ? most : 0x10000));
    uint32_t stack_words = (end - sp < most ? end - sp : most) / 8;
    uint64_t *body;
    struct reservation r = record_begin(entry, kept, fresh, text_bytes, REGISTER_COUNT + stack_words, &body);
    if (!r.words) return;
    if (walk) walk_adopt(self.memory, walk, (uint32_t *)body);
    body += before;
    for (size_t i = 0; i < REGISTER_COUNT; i++) *body++ = ((const uintptr_t *)registers)[i];
    copy_stack(body, sp, stack_words);
    ring_commit(r, self.tid, entry->kind | FLAG_SNAPSHOT | (walk && walk->cut ? FLAG_CUT : 0));
}

COLD bool rules_may_be_newer(const struct walk_memory *memory) {
    uint64_t rules = LOAD(session.header->rules);
    return (rules != memory->rules && RULES_EPOCH(rules) == PEEK(session.epoch)) || (maps_may_be_stale() && maps_refresh());
}

// Tries to get a rule published, and returns whether to walk again.
COLD bool obtain_rule(uintptr_t pc, uintptr_t sp, bool own_stack) {
    if (maps_may_be_stale() && maps_refresh()) return true;
    if (own_stack && self.stack_top - sp <= COPY_RATHER_THAN_WAIT && self.stack_top - sp < session.settings.longest_record * 7)
        return false;
    return record_and_wait(&(struct entry){RECORD_WANT_RULE, pc, 0, NULL});
}

NOINLINE void log_from(const struct entry *entry, const struct registers *registers) {
    if (UNLIKELY(!logging_begin())) {
        record_snapshot(entry, registers, NULL);
        return;
    }
    struct walk_memory *memory = self.memory;
    struct walk walk = {.own_stack = on_own_stack(registers->sp)};
    enum walk_outcome outcome = NEEDS_UNWINDER;
    for (uint32_t tries = session.settings.max_depth + 8; LIKELY(memory && memory->owner == &self) && tries; tries--) {
        walk.cut = false;
        outcome = walk_stack(memory, registers, &walk);
        if (LIKELY(outcome == WALKED)) break;
        // New rules can come in a new table, which spoils the walk that they interrupt.
        if (outcome == NEEDS_UNWINDER ? !rules_may_be_newer(memory) : !obtain_rule(walk.missing, registers->sp, walk.own_stack)) break;
    }
    if (LIKELY(outcome == WALKED && !has_option(OPTION_CHECK_WALKS))) {
        uint64_t *body;
        struct reservation r = record_begin(entry, walk.kept, walk.fresh, entry->text ? text_length(entry->text, LONGEST_TEXT) : 0, 0, &body);
        if (LIKELY(r.words)) {
            walk_adopt(memory, &walk, (uint32_t *)body);
            ring_commit(r, self.tid, entry->kind | (walk.cut ? FLAG_CUT : 0));
        }
    } else {
        struct walk copy = walk; // so that the fast path's stays in registers
        record_snapshot(entry, registers, outcome == WALKED ? &copy : NULL);
        if (outcome == RULE_MISSING) wake_daemon();
    }
    logging_end();
}

// Logs an entry with the stack of the hook that this is inlined into.
INLINE void log_with_stack(uint32_t kind, const void *addr, size_t size, const char *text) {
    struct registers registers;
    capture_registers(&registers);
    log_from(&(struct entry){kind, (uintptr_t)addr, size, text}, &registers);
}
