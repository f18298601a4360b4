// Logging an event with its stack: as a walk if the rules allow, and otherwise as a
// copy that the daemon unwinds, learning the missing rules as it does.
#include "client.h"

// Above this, copying the stack costs more than waiting for the missing rule.
#define COPY_RATHER_THAN_WAIT 0x10000
// How much of a stack that is not the thread's own is copied.
#define FOREIGN_COPY 0x10000
#define REGISTER_COUNT (sizeof(struct registers) / sizeof(uintptr_t))

// Not memcpy, which the program may have replaced with one that checks or logs.
static void copy_stack(uint64_t *to, uintptr_t from, uint32_t words) {
    typedef uint64_t pair __attribute__((vector_size(16), aligned(4), may_alias));
    typedef uint64_t single __attribute__((aligned(4), may_alias));
    for (uint32_t i = 0; i < words / 2; i++) ((pair *)to)[i] = ((const pair *)from)[i];
    if (words % 2) to[words - 1] = ((const single *)from)[words - 1];
}

// Logs the registers and a copy of the stack, after a walk if that is to be checked.
RARE bool record_snapshot(const struct entry *entry, const struct walk *walk) {
    struct registers registers;
    capture_registers(&registers);
    uint32_t text_bytes = text_length(entry->text, LONGEST_TEXT), kept = walk ? walk->kept : 0, fresh = walk ? walk->fresh : 0;
    uint32_t before = (kept == KEPT_KNOWN ? 0 : (fresh + 1) / 2) + (text_bytes + 7) / 8;
    uintptr_t sp = registers.sp, most = (session.settings.longest_record - 5 - before - REGISTER_COUNT) * 8;
    bool own_stack = on_own_stack(sp);
    uintptr_t end = own_stack ? self.stack_top : readable_end(page_end(sp), sp + FOREIGN_COPY);
    uint32_t stack_words = (end - sp < most ? end - sp : most) / 8;
    uint64_t *body;
    struct reservation r = record_begin(entry, kept, fresh, text_bytes, REGISTER_COUNT + stack_words, &body);
    if (!r.words) return false;
    if (walk && kept != KEPT_KNOWN) walk_adopt(self.memory, walk, own_stack, (uint32_t *)body);
    body += before;
    for (size_t i = 0; i < REGISTER_COUNT; i++) *body++ = ((const uintptr_t *)&registers)[i];
    copy_stack(body, sp, stack_words);
    ring_commit(r, self.tid, entry->kind | FLAG_SNAPSHOT | (walk && walk->cut ? FLAG_CUT : 0));
    return true;
}

// Returns whether the record was written. In checking mode it has a snapshot too.
INLINE bool record_walk(const struct entry *entry, uint32_t text_bytes, const struct walk *walk, bool own_stack) {
    if (UNLIKELY(has_option(OPTION_CHECK_WALKS))) {
        struct walk copy = *walk; // so that the original can stay in registers
        return record_snapshot(entry, &copy);
    }
    uint64_t *body;
    struct reservation r = record_begin(entry, walk->kept, walk->fresh, text_bytes, 0, &body);
    if (UNLIKELY(!r.words)) return false;
    if (walk->kept != KEPT_KNOWN) walk_adopt(self.memory, walk, own_stack, (uint32_t *)body);
    ring_commit(r, self.tid, entry->kind | (walk->cut ? FLAG_CUT : 0));
    return true;
}

// The daemon learns a rule from the first copy that needs it. Waking it costs as much as
// several copies, and most new frames are not seen again before it wakes anyway. If copies
// still follow, it is behind, and they only put it further behind.
#define MISSES_TO_WAKE 3
#define MISSES_TO_WAIT 8

// Returns how often the thread has lately lacked this rule.
static uint32_t count_miss(uintptr_t missing) {
    struct missed_rule *missed = &self.memory->missed[missing % COUNT(self.memory->missed)];
    if (missed->pc != (uint32_t)missing) missed->pc = missing, missed->count = 0;
    return ++missed->count;
}

// Returns whether a walk that failed is worth another try.
static bool obtain_rules(enum walk_outcome outcome, const struct walk *walk, const struct start *start, bool own_stack) {
    if (maps_may_be_stale() && maps_refresh()) return true;
    if (outcome == NEEDS_UNWINDER) { // perhaps only because the table changed meanwhile
        uint64_t rules = LOAD(session.header->rules);
        return rules != self.memory->rules && RULES_EPOCH(rules) == PEEK(session.epoch);
    }
    uint32_t misses = count_miss(walk->missing);
    if (misses % MISSES_TO_WAIT == 0 && has_option(OPTION_BLOCKED)) return wait_for_tail(LOAD(session.header->head), FOR_ANSWER);
    if (misses >= MISSES_TO_WAKE) wake_daemon();
    uintptr_t bytes = self.stack_top - start->sp;
    bool in_a_copy = !STARTS_IN_HOOK || walk->missing != code_address(start->pc); // the hook has moved on by then
    if (in_a_copy && own_stack && bytes <= COPY_RATHER_THAN_WAIT && bytes < session.settings.longest_record * 6) return false;
    return record_and_wait(&(struct entry){RECORD_WANT_RULE, walk->missing, 0, NULL});
}

// All that the usual path of log_from leaves out.
RARE void record_with_care(const struct entry *entry, const struct start *start) {
    struct walk_memory *memory = self.memory;
    struct walk walk = {0};
    bool own_stack = on_own_stack(start->sp);
    enum walk_outcome outcome = NEEDS_UNWINDER;
    for (uint32_t tries = session.settings.max_depth + 8; memory && memory->owner == &self && tries; tries--) {
        if ((outcome = walk_stack(memory, start, own_stack, &walk)) == WALKED) break;
        enum lesson lesson = outcome == RULE_MISSING ? learn_rule(memory, walk.missing) : LEFT_TO_DAEMON;
        if (lesson == DROPPED) return; // which has been counted as this event's loss
        if (lesson == LEFT_TO_DAEMON && !obtain_rules(outcome, &walk, start, own_stack)) break;
    }
    if (outcome == WALKED) record_walk(entry, text_length(entry->text, LONGEST_TEXT), &walk, own_stack);
    else record_snapshot(entry, NULL);
}

NOINLINE void record_unknown_stack(struct walk_memory *memory, const struct entry *entry, const struct start *start) {
    struct walk walk;
    if (UNLIKELY(start->sp - self.stack_low >= self.stack_top - self.stack_low || walk_stack(memory, start, true, &walk) != WALKED))
        record_with_care(entry, start);
    else if (LIKELY(record_walk(entry, 0, &walk, true)))
        known_consider(memory, &walk, start);
}

INLINE void log_from(const struct entry *entry, const struct start *start) {
    if (UNLIKELY(!logging_begin())) {
        record_snapshot(entry, NULL);
        return;
    }
    struct walk_memory *memory = self.memory;
    int known;
    if (UNLIKELY(!memory || memory->owner != &self || entry->text)) record_with_care(entry, start);
    else if ((known = known_find(memory, start)) < 0) record_unknown_stack(memory, entry, start);
    else record_walk(entry, 0, &(struct walk){.kept = KEPT_KNOWN, .fresh = known}, true);
    logging_end();
}

NOINLINE void log_from_anywhere(const struct entry *entry, const struct start *start) { log_from(entry, start); }

// Logs an entry with the stack of whoever called the function that this is inlined into.
INLINE void log_with_stack(uint32_t kind, const void *addr, size_t size, const char *text) {
#if STARTS_IN_HOOK
    struct registers registers;
    capture_registers(&registers);
    struct start start = {registers.pc, registers.sp, {registers.fp[0], registers.fp[1]}};
#else
    struct start start = {CALLER, (uintptr_t)__builtin_dwarf_cfa(), {*(uintptr_t *)__builtin_frame_address(0)}};
#endif
    struct entry entry = {kind, (uintptr_t)addr, size, text};
    if (__builtin_constant_p(kind) && kind == RECORD_MALLOC) log_from(&entry, &start);
    else log_from_anywhere(&entry, &start);
}
