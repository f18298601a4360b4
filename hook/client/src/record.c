// Writing records, in the forms that wire.h describes.
#include "client.h"

#define LONGEST_TEXT 255

// Reading the clock can cost more than the rest of an event. The cycle counter is cheaper,
// and tells whether the thread's last reading is still good to about a microsecond.
INLINE uint64_t event_time(void) {
    if (!has_option(OPTION_TIMES)) return 0;
#ifdef CYCLES
    uint64_t cycles = CYCLES();
    if (cycles - self.clock_cycles < 2048) return self.clock_ns;
    self.clock_ns = clock_ns(session.settings.clock);
    BEFORE_SIGNALS();
    self.clock_cycles = cycles;
    return self.clock_ns;
#else
    return clock_ns(session.settings.clock);
#endif
}

INLINE uint32_t words_for_frames(uint32_t kept, uint32_t fresh) { return kept == KEPT_KNOWN ? 0 : (fresh + 1) / 2; }

INLINE uint32_t words_for_text(uint32_t bytes) { return (bytes + 7) / 8; }

// Reserves a record of the long form, and fills in its fixed part and its text. `body` is
// set to where the frames go; the text, and then `extra_words`, follow them.
INLINE struct reservation record_begin(const struct entry *entry, uint32_t kept, uint32_t fresh, uint32_t text_bytes,
                                       uint32_t extra_words, uint64_t **body) {
    uint64_t time = event_time();
    uint32_t fixed_words = has_option(OPTION_TIMES) ? 5 : 4;
    uint32_t frame_words = words_for_frames(kept, fresh);
    uint32_t words = fixed_words + frame_words + words_for_text(text_bytes) + extra_words;
    bool must_wait = entry->kind == RECORD_MAPS_PART || (entry->kind & ~FLAG_CUT) == RECORD_MAPS_END;
    struct reservation record = ring_reserve(words, must_wait);
    if (UNLIKELY(!record.words)) return record;

    record.words[1] = words | text_bytes << 16 | (uint64_t)(kept | fresh << 16) << 32;
    record.words[fixed_words - 1] = time; // without times, the size replaces it
    record.words[2] = entry->addr;
    record.words[3] = entry->size;
    *body = record.words + fixed_words;
    char *text = (char *)(*body + frame_words);
    for (uint32_t i = 0; i < text_bytes; i++) text[i] = entry->text[i];
    return record;
}

// Logs an entry that has no stack. Returns false if it was dropped. Otherwise `passed`, if
// given, is set to the position that the tail reaches once the daemon has read it.
static bool record_plain(const struct entry *entry, uint32_t tid, uint32_t text_bytes, uint32_t *passed) {
    uint64_t *body;
    struct reservation record = record_begin(entry, 0, 0, text_bytes, 0, &body);
    if (!record.words) return false;
    ring_commit(record, tid, entry->kind);
    if (passed) *passed = record.position + 1;
    return true;
}

// Returns whether the daemon has read the entry.
static bool record_and_wait(const struct entry *entry) {
    uint32_t passed;
    if (!record_plain(entry, self.tid, 0, &passed)) return false;
    return wait_for_tail(passed, FOR_ANSWER);
}

// Returns whether the daemon has read all that was logged so far.
static bool wait_for_daemon(void) { return wait_for_tail(LOAD(session.header->head), FOR_ANSWER); }

INLINE void record_free(void *block) {
    uint64_t time = event_time();
    uint32_t words = has_option(OPTION_TIMES) ? 3 : 2;
    struct reservation record = ring_reserve(words, false);
    if (UNLIKELY(!record.words)) return;
    record.words[words - 1] = time; // without times, the address replaces it
    record.words[1] = (uintptr_t)block;
    ring_commit(record, self.tid, RECORD_FREE);
}

// Marks the thread as logging. Returns false inside a signal handler that interrupted
// its logging; the previous stack is then in use, and logging_end is not to be called.
INLINE bool logging_begin(void) {
    uintptr_t here = (uintptr_t)__builtin_dwarf_cfa();
    if (UNLIKELY(self.busy) && interrupted_hook_lives(here)) return false;
    self.busy = here;
    BEFORE_SIGNALS();
    return true;
}

INLINE void logging_end(void) {
    BEFORE_SIGNALS();
    self.busy = 0;
}

// Logs an entry that has no stack, in the name of any thread.
static void log_plain_for(uint32_t tid, const struct entry *entry, size_t longest_text) {
    bool outermost = logging_begin();
    record_plain(entry, tid, text_length(entry->text, longest_text), NULL);
    if (outermost) logging_end();
}

INLINE void log_plain(uint32_t kind, const void *addr, size_t size) {
    log_plain_for(self.tid, &(struct entry){kind, (uintptr_t)addr, size, NULL}, 0);
}
