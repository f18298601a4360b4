// Logging an event with its stack: as a walk if the rules allow, and otherwise as a
// copy that the daemon unwinds, learning the missing rules as it does.
#include "client.h"

// Above this, copying the stack costs more than waiting for the missing rule.
#define COPY_RATHER_THAN_WAIT 0x10000
// How much of a stack that is not the thread's own is copied, where no other thread can unmap it.
#define FOREIGN_COPY 0x10000
#define REGISTER_COUNT (sizeof(struct registers) / sizeof(uintptr_t))

extern char __libc_single_threaded __attribute__((weak)); // from glibc 2.32

// Not memcpy, which the program may have replaced with one that checks or logs.
static void copy_stack(uint64_t *to, uintptr_t from, uint32_t words) {
    typedef uint64_t pair __attribute__((vector_size(16), aligned(4), may_alias));
    typedef uint64_t single __attribute__((aligned(4), may_alias));
    for (uint32_t i = 0; i < words / 2; i++) ((pair *)to)[i] = ((const pair *)from)[i];
    if (words % 2) to[words - 1] = ((const single *)from)[words - 1];
}

// Returns how many bytes from sp can be copied. The end of a stack that is not the thread's own
// is unknown, and another thread may unmap what lies past it at any moment. So in a
// process with threads, only the pages of frames that are known to be live are taken.
static uintptr_t copyable_bytes(uintptr_t sp, uintptr_t live_end, uintptr_t most) {
    bool is_alone = &__libc_single_threaded && __libc_single_threaded;
    uintptr_t end;
    if (on_own_stack(sp)) end = self.stack_top;
    else if (is_alone && live_end < sp + FOREIGN_COPY) end = sp + FOREIGN_COPY;
    else end = page_end(live_end - 1);
    uintptr_t wanted = MIN(end - sp, most);
    uintptr_t readable = readable_end(page_end(sp), sp + wanted) - sp;
    return MIN(wanted, readable);
}

// Logs the registers and a copy of the stack, after a walk if that is to be checked.
RARE bool record_snapshot(const struct entry *entry, const struct walk *checked, bool is_reusable, uintptr_t live_end) {
    struct registers registers;
    capture_registers(&registers);
    uint32_t text_bytes = text_length(entry->text, LONGEST_TEXT);
    uint32_t kept = checked ? checked->kept : 0;
    uint32_t fresh = checked ? checked->fresh : 0;
    uint32_t words_before = words_for_frames(kept, fresh) + words_for_text(text_bytes);
    uintptr_t most_words = session.settings.longest_record - 5 - words_before - REGISTER_COUNT;
    uint32_t stack_words = copyable_bytes(registers.sp, live_end, most_words * 8) / 8;

    uint64_t *body;
    struct reservation record = record_begin(entry, kept, fresh, text_bytes, REGISTER_COUNT + stack_words, &body);
    if (!record.words) return false;
    if (checked && kept != KEPT_KNOWN) walk_adopt(self.memory, checked, is_reusable, (uint32_t *)body);
    uint64_t *saved = body + words_before;
    for (size_t i = 0; i < REGISTER_COUNT; i++) saved[i] = ((const uintptr_t *)&registers)[i];
    copy_stack(saved + REGISTER_COUNT, registers.sp, stack_words);
    ring_commit(record, self.tid, entry->kind | FLAG_SNAPSHOT | (checked && checked->cut ? FLAG_CUT : 0));
    return true;
}

// Only the daemon can tell such a stack from others, so each block gets an account of its own.
RARE bool count_snapshot(struct tally *tally, const struct entry *entry, uintptr_t live_end) {
    uint32_t account = self.writing ? 0 : account_number(tally);
    if (!account || !record_snapshot(&(struct entry){RECORD_ACCOUNT, account, 0, NULL}, NULL, false, live_end)) return false;
    return count_allocation(tally, entry, account);
}

INLINE void log_snapshot(const struct entry *entry, uintptr_t live_end, bool outermost) {
    if (self.book && is_allocation(entry)) {
        struct tally *tally = current_tally();
        if (tally && count_snapshot(tally, entry, live_end)) return;
        tally_leave(outermost);
    }
    record_snapshot(entry, NULL, false, live_end);
}

// Returns whether the event was counted or logged. In checking mode it has a snapshot too.
INLINE bool record_walk(const struct entry *entry, uint32_t text_bytes, const struct walk *walk, bool is_reusable) {
    if (self.book) return count_walk(entry, text_bytes, walk, is_reusable);
    if (UNLIKELY(has_option(OPTION_CHECK_WALKS))) {
        struct walk copy = {.kept = walk->kept, .fresh = walk->fresh, .last_base = walk->last_base, .cut = walk->cut}; // so that the original can stay in registers
        return record_snapshot(entry, &copy, is_reusable, is_reusable ? self.stack_top : walk->live_end);
    }
    uint64_t *body;
    struct reservation record = record_begin(entry, walk->kept, walk->fresh, text_bytes, 0, &body);
    if (UNLIKELY(!record.words)) return false;
    if (walk->kept != KEPT_KNOWN) walk_adopt(self.memory, walk, is_reusable, (uint32_t *)body);
    ring_commit(record, self.tid, entry->kind | (walk->cut ? FLAG_CUT : 0));
    return true;
}

// The daemon learns a rule from the first copy that needs it. Waking it costs as much as
// several copies, and most new frames are not seen again before it wakes anyway. If copies
// still follow, it is behind, and they only put it further behind.
#define MISSES_TO_WAKE 3
#define MISSES_TO_WAIT 8

// Returns how often the thread has lately lacked this rule.
static uint32_t count_miss(uintptr_t pc) {
    struct missed_rule *missed = &self.memory->missed[pc % COUNT(self.memory->missed)];
    if (missed->pc != (uint32_t)pc) *missed = (struct missed_rule){pc, 0};
    missed->count++;
    return missed->count;
}

// Whether a copy of the stack is a cheap and sure way to give the daemon a missing rule's frame.
static bool copy_will_do(uintptr_t missing, const struct start *start, bool own_stack) {
    bool is_hook = STARTS_IN_HOOK && missing == code_address(start->pc); // it has moved on by the time of the copy
    uintptr_t bytes = self.stack_top - start->sp;
    bool fits = bytes <= COPY_RATHER_THAN_WAIT && bytes < session.settings.longest_record * 6;
    return own_stack && fits && !is_hook;
}

static bool ask_for_rule(uintptr_t pc) { return record_and_wait(&(struct entry){RECORD_WANT_RULE, pc, 0, NULL}); }

// Returns whether the daemon may have published a missing rule now.
static bool obtain_rule(uintptr_t missing, const struct start *start, bool own_stack) {
    uint32_t misses = count_miss(missing);
    if (misses % MISSES_TO_WAIT == 0 && has_option(OPTION_BLOCKED)) return wait_for_daemon();
    if (misses >= MISSES_TO_WAKE) wake_daemon();
    if (copy_will_do(missing, start, own_stack)) return false;
    return ask_for_rule(missing);
}

// Returns whether a walk that failed is worth another try.
static bool prepare_retry(enum walk_outcome outcome, const struct walk *walk, const struct start *start, bool own_stack) {
    if (maps_may_be_stale() && maps_refresh()) return true;
    if (outcome == RULE_MISSING) return obtain_rule(walk->missing, start, own_stack);
    // It may have failed only because the table changed meanwhile, or is about to.
    bool has_stale_rules = RULES_EPOCH(LOAD(session.header->rules)) != PEEK(session.epoch);
    if (has_stale_rules && !own_stack) wait_for_daemon(); // a copy would be cut short
    uint64_t rules = LOAD(session.header->rules);
    return rules != self.memory->rules && RULES_EPOCH(rules) == PEEK(session.epoch);
}

INLINE bool has_own_memory(void) { return self.memory && self.memory->owner == &self && !IS_LEFT_BEHIND(); }

// All that the usual path of log_from leaves out.
RARE void record_with_care(const struct entry *entry, const struct start *start) {
    struct walk walk = {.live_end = start->sp};
    bool own_stack = on_own_stack(start->sp);
    bool probes = !own_stack;
    for (uint32_t tries = session.settings.max_depth + 8; tries && has_own_memory(); tries--) {
        enum walk_outcome outcome = probes ? walk_probing(self.memory, start, &walk) : walk_stack(self.memory, start, &walk);
        if (outcome == WALKED) {
            record_walk(entry, text_length(entry->text, LONGEST_TEXT), &walk, !probes);
            return;
        }
        if (outcome == NEEDS_PROBING) {
            probes = true;
            if (perf_map_has_grown()) ask_for_rule(0);
            continue;
        }
        enum lesson lesson = outcome == RULE_MISSING ? learn_rule(self.memory, walk.missing) : LEFT_TO_DAEMON;
        if (lesson == DROPPED) return; // which has been counted as this event's loss
        // A copy would not do for code without tables: it may be gone or renamed by then, or be Go's.
        if (lesson == HAS_NO_TABLE && ask_for_rule(walk.missing)) continue;
        if (lesson != LEARNED && !prepare_retry(outcome, &walk, start, own_stack && !probes)) break;
    }
    if (!probes && perf_map_has_grown()) ask_for_rule(0); // the copy may reach generated code that the walk did not
    log_snapshot(entry, walk.live_end, true);
}

NOINLINE void record_unknown_stack(struct walk_memory *memory, const struct entry *entry, const struct start *start) {
    struct walk walk;
    bool walked = LIKELY(on_probed_stack(start->sp)) && walk_stack(memory, start, &walk) == WALKED;
    if (UNLIKELY(!walked)) {
        record_with_care(entry, start);
        return;
    }
    bool written = record_walk(entry, 0, &walk, true);
    if (LIKELY(written)) known_consider(memory, &walk, start);
}

// Returns false if the stack has to be walked.
INLINE bool log_known_stack(struct walk_memory *memory, const struct entry *entry, const struct start *start) {
    int known = known_find(memory, start);
    if (known == NOT_KNOWN) return false;
    if (self.book) {
        struct tally *tally = current_tally();
        return is_allocation(entry) && LIKELY(tally) && count_allocation(tally, entry, memory->known[known].account);
    }
    record_walk(entry, 0, &(struct walk){.kept = KEPT_KNOWN, .fresh = known}, true);
    return true;
}

INLINE void log_from(const struct entry *entry, const struct start *start) {
    bool outermost = logging_begin();
    if (UNLIKELY(!outermost)) {
        log_snapshot(entry, start->sp + SLOW_FRAME_BYTES, false); // a signal's frame lies above
        return;
    }
    if (UNLIKELY(!has_own_memory() || entry->text)) {
        record_with_care(entry, start);
    } else if (!log_known_stack(self.memory, entry, start)) {
        record_unknown_stack(self.memory, entry, start);
    }
    logging_end();
}

// One copy of log_from, for all the calls that are too rare to be worth their own.
NOINLINE void log_from_anywhere(const struct entry *entry, const struct start *start) { log_from(entry, start); }

// Logs an entry with the stack of whoever called the function that this is inlined into.
INLINE void log_with_stack(uint32_t kind, const void *addr, size_t size, const char *text) {
#if STARTS_IN_HOOK
    struct registers registers;
    capture_registers(&registers);
    struct start start = {registers.pc, registers.sp, {registers.fp[0], registers.fp[1]}};
#else
    uintptr_t callers_fp = *(uintptr_t *)__builtin_frame_address(0);
    struct start start = {CALLER, (uintptr_t)__builtin_dwarf_cfa(), {callers_fp}};
#endif
    struct entry entry = {kind, (uintptr_t)addr, size, text};
    if (__builtin_constant_p(kind) && kind == RECORD_MALLOC) log_from(&entry, &start);
    else log_from_anywhere(&entry, &start);
}
