// Writing to the ring. Threads reserve with one compare-and-swap on the head, which
// gives all their events one order, and commit by storing a record's first word.
#include <linux/futex.h>

#include "client.h"

#define WAIT_ROUND_MS 30
// The daemon wakes waiting writers in turn. One that came back sooner by itself would cut
// another's turn short, and each turn begins with a cold cache.
#define WAIT_FOR_TURN_MS 200

INLINE bool has_option(uint32_t option) { return session.settings.options & option; }

INLINE bool is_before(uint32_t a, uint32_t b) { return (int32_t)(a - b) < 0; }

static void futex_wait(uint32_t *word, uint32_t seen, long ms) {
    long timeout[2] = {0, ms * 1000000};
    SYSCALL(SYS_futex, word, FUTEX_WAIT, seen, timeout);
}

static void wake_daemon(void) {
    uint32_t *asleep = &session.header->asleep;
    __atomic_thread_fence(__ATOMIC_SEQ_CST); // the daemon sets asleep, then looks at the head
    if (PEEK(*asleep) && __atomic_exchange_n(asleep, 0, __ATOMIC_SEQ_CST)) SYSCALL(SYS_futex, asleep, FUTEX_WAKE, 1);
}

static int (*vdso_clock)(int, void *);

INLINE uint64_t clock_ns(int clock) {
    struct { int64_t seconds, nanoseconds; } now = {0, 0};
    if (LIKELY(vdso_clock)) vdso_clock(clock, &now);
    else SYSCALL(NR_CLOCK, clock, &now);
    return (uint64_t)now.seconds * 1000000000 + (uint64_t)now.nanoseconds;
}

static void recording_stop(void) {
    static uint32_t stops;
    if (LOAD(process.state) != RECORDING) return;
    STORE(process.state, STOPPED);
    STORE(process.filter, NULL);
    STORE(process.stamp, UINT32_MAX - ADD(stops, 1));
}

static bool daemon_is_there(void) {
    // A daemon in another pid namespace is known only by its progress.
    bool running = LOAD(session.header->running);
    bool vanished = session.daemon_pid ? SYSCALL(SYS_kill, session.daemon_pid, 0) == -ESRCH
                                       : session.injected && PEEK(session.stalled_at) == (LOAD(session.header->tail) | 1);
    if (running && !vanished) return true;
    if (running && LOAD(process.state) == RECORDING) STORE(session.orphaned, true);
    recording_stop();
    detach_if_orphaned();
    return false;
}

// Waits until the daemon has read up to a position. Once it has stood still for too
// long, nobody waits again until it moves.
static bool wait_for_tail(uint32_t position, enum waiter waiter) {
    struct header *header = session.header;
    uint32_t seen = LOAD(header->tail);
    uint64_t idle_ns = 0;
    while (is_before(seen, position)) {
        if (self.writing || PEEK(session.stalled_at) == (seen | 1) || !daemon_is_there()) return false;
        bool queues = __atomic_fetch_or(&header->waiting, waiter, __ATOMIC_SEQ_CST) && waiter == FOR_ROOM && !idle_ns;
        ADD(header->wait_rounds, 1);
        wake_daemon();
        uint64_t began = clock_ns(1 /* monotonic */);
        futex_wait(&header->tail, seen, queues ? WAIT_FOR_TURN_MS : WAIT_ROUND_MS);
        // Time in which this process itself was stopped does not count.
        uint64_t waited = clock_ns(1) - began, most = 2 * WAIT_ROUND_MS * 1000000;
        uint32_t tail = LOAD(header->tail);
        idle_ns = tail == seen ? idle_ns + (waited < most ? waited : most) : 0;
        if (idle_ns > (uint64_t)session.settings.patience_ms * 1000000) POKE(session.stalled_at, tail | 1);
        seen = tail;
    }
    return true;
}

// Moves the limit past `end`, waking the daemon when enough has piled up to be worth
// a system call. Fails, counting the loss, when the ring is full and stays so.
RARE bool ring_make_room(uint32_t end, bool must_wait) {
    uint32_t size = session.settings.ring_words, tail = LOAD(session.header->tail);
    if (!LOAD(session.header->running)) {
        recording_stop();
        return false;
    }
    if (is_before(tail + size, end)) {
        // Waiting for a quarter of the ring saves waking for every record.
        if (!((must_wait || has_option(OPTION_BLOCKED)) && wait_for_tail(end - size + size / 4, FOR_ROOM))) {
            if (!LOAD(session.header->running)) recording_stop(); // the event is past the end, not lost
            else if (ADD(session.header->lost, 1) % 4096 == 1 && daemon_is_there()) wake_daemon();
            return false;
        }
        tail = LOAD(session.header->tail);
    } else if (!is_before(end, tail + size / 4)) {
        wake_daemon();
    }
    STORE(session.limit, is_before(end + size / 16, tail + size) ? end + size / 16 : tail + size);
    return true;
}

struct reservation {
    uint64_t *words; // null: the event was dropped
    uint32_t position;
    bool was_writing;
};

INLINE struct reservation ring_reserve(uint32_t words, bool must_wait) {
    uint32_t *head = &session.header->head;
    __builtin_prefetch(head, 1); // or another thread's line would be fetched once to read and again to write
    struct reservation r = {NULL, PEEK(*head), self.writing};
    for (;;) {
        if (UNLIKELY(is_before(LOAD(session.limit), r.position + words))) {
            self.writing = r.was_writing;
            if (!ring_make_room(r.position + words, must_wait)) return r;
            r.position = PEEK(*head);
            continue;
        }
        self.writing = true;
        BEFORE_SIGNALS();
        if (LIKELY(SWAP_IF(*head, &r.position, r.position + words))) break;
    }
    r.words = session.ring + (r.position & (session.settings.ring_words - 1));
    // These lines were last read by the daemon, and a locked instruction waits for every store.
    __builtin_prefetch(r.words + 48, 1);
    return r;
}

INLINE void ring_commit(struct reservation r, uint32_t tid, uint32_t kind) {
    STORE(r.words[0], FIRST_WORD(r.position, tid, kind)); // pairs with the daemon's load of it
    BEFORE_SIGNALS();
    self.writing = r.was_writing;
}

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

// Reserves a record of the long form and fills in its fixed part. `body` is set to
// where the frames go; text, then `extra_words`, follow them.
INLINE struct reservation record_begin(const struct entry *entry, uint32_t kept, uint32_t frames, uint32_t text_bytes,
                                       uint32_t extra_words, uint64_t **body) {
    uint64_t time = event_time();
    uint32_t fixed = has_option(OPTION_TIMES) ? 5 : 4, frame_words = kept == KEPT_KNOWN ? 0 : (frames + 1) / 2;
    uint32_t words = fixed + frame_words + (text_bytes + 7) / 8 + extra_words, kind = entry->kind;
    struct reservation r = ring_reserve(words, kind == RECORD_MAPS_PART || kind == RECORD_MAPS_END);
    if (UNLIKELY(!r.words)) return r;
    r.words[1] = words | text_bytes << 16 | (uint64_t)(kept | frames << 16) << 32;
    r.words[fixed - 1] = time;
    r.words[2] = entry->addr;
    r.words[3] = entry->size;
    *body = r.words + fixed;
    for (uint32_t i = 0; i < text_bytes; i++) ((char *)(*body + frame_words))[i] = entry->text[i];
    return r;
}

#define LONGEST_TEXT 255

// Logs an entry that has no stack. Returns false if it was dropped; else, if asked,
// the position that the tail passes when the daemon has read it.
static bool record_plain(const struct entry *entry, uint32_t tid, uint32_t text_bytes, uint32_t *passed) {
    uint64_t *body;
    struct reservation r = record_begin(entry, 0, 0, text_bytes, 0, &body);
    if (!r.words) return false;
    ring_commit(r, tid, entry->kind);
    if (passed) *passed = r.position + 1;
    return true;
}

static bool record_and_wait(const struct entry *entry) {
    uint32_t passed;
    return record_plain(entry, self.tid, 0, &passed) && wait_for_tail(passed, FOR_ANSWER);
}

INLINE void record_free(void *block) {
    uint64_t time = event_time();
    uint32_t words = has_option(OPTION_TIMES) ? 3 : 2;
    struct reservation r = ring_reserve(words, false);
    if (UNLIKELY(!r.words)) return;
    r.words[words - 1] = time;
    r.words[1] = (uintptr_t)block;
    ring_commit(r, self.tid, RECORD_FREE);
}
