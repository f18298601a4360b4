// Room in the ring. Threads reserve with one compare-and-swap on the head, which gives
// all their events one order, and commit by storing a record's first word.
#include <linux/futex.h>

#include "client.h"

#define MILLISECOND 1000000 // in nanoseconds
#define MONOTONIC 1         // CLOCK_MONOTONIC

#define WAIT_ROUND_MS 30

// When the daemon cannot keep up, it wakes the writers that wait one at a time, because each turn
// begins with a cold cache. So that no thread has to sit out all the others' turns, the end of the ring
// is kept spare, and each thread may write a little there in every period.
#define SPARE_PART 8 // an eighth of the ring
#define SPARE_WORDS 512
#define SPARE_PERIOD_MS 8

INLINE bool has_option(uint32_t option) { return session.settings.options & option; }

// Compares two positions, which wrap.
INLINE bool is_before(uint32_t a, uint32_t b) { return (int32_t)(a - b) < 0; }

// Sleeps while a word has the value seen, for less than a second. This is our only way to
// sleep: nanosleep would make the kernel forget a sleep that an attach has interrupted.
// Returns whether it was woken.
static bool futex_wait(uint32_t *word, uint32_t seen, long nanoseconds) {
    long timeout[2] = {0, nanoseconds};
    return SYSCALL(SYS_futex, word, FUTEX_WAIT, seen, timeout) == 0;
}

static void nap(long nanoseconds) {
    uint32_t unchanging = 0;
    futex_wait(&unchanging, 0, nanoseconds);
}

// Waits for other threads to leave a short piece of work, but gives up after about a second.
static void wait_for_zero(uint32_t *count) {
    for (int round = 0; round < 5000 && __atomic_load_n(count, __ATOMIC_SEQ_CST); round++) nap(MILLISECOND / 8);
}

static void wake_daemon(void) {
    uint32_t *asleep = &session.header->asleep;
    __atomic_thread_fence(__ATOMIC_SEQ_CST); // the daemon sets asleep, then looks at the head
    if (!PEEK(*asleep)) return;
    bool was_asleep = EXCHANGE(*asleep, 0);
    if (was_asleep) SYSCALL(SYS_futex, asleep, FUTEX_WAKE, 1);
}

static int (*vdso_clock)(int, void *);

INLINE uint64_t clock_ns(int clock) {
    struct {
        int64_t seconds, nanoseconds;
    } now = {0, 0};
    if (LIKELY(vdso_clock)) vdso_clock(clock, &now);
    else SYSCALL(NR_CLOCK, clock, &now);
    return (uint64_t)now.seconds * 1000000000 + (uint64_t)now.nanoseconds;
}

// Makes every thread call thread_refresh before its next event.
static void restamp(void) {
    static uint32_t stamps;
    STORE(process.stamp, ADD(stamps, 1));
}

static void recording_start(void) {
    if (session.settings.sample_interval) STORE(process.filter, (void *)(session.mapping + session.settings.filter_offset));
    tally_start();
    STORE(process.state, RECORDING);
    restamp();
}

static void recording_stop(void) {
    if (LOAD(process.state) != RECORDING) return;
    STORE(process.state, STOPPED);
    STORE(process.filter, NULL);
    tally_close();
    STORE(process.tally, NULL);
    restamp();
}

static bool thread_is_gone(int pid, int tid) { return SYSCALL(SYS_tgkill, pid, tid, 0) == -ESRCH; }

// Whether a writer has given up waiting, and the daemon has read nothing since.
static bool is_stalled_at(uint32_t tail) { return PEEK(session.stalled_at) == (tail | 1); }

static bool daemon_has_vanished(void) {
    if (session.daemon_pid) return thread_is_gone(session.daemon_pid, session.daemon_pid);
    // A daemon in another pid namespace is known only by its progress.
    return setup.injected && is_stalled_at(LOAD(session.header->tail));
}

// Returns whether the daemon still wants events. If not, the recording stops.
static bool daemon_is_there(void) {
    bool running = LOAD(session.header->running);
    if (running && !daemon_has_vanished()) return true;
    if (running && LOAD(process.state) == RECORDING) STORE(session.orphaned, true);
    recording_stop();
    detach_if_orphaned();
    return false;
}

// Sleeps until the daemon wakes us, or at most so long. Fails if the daemon is not going to read on.
static bool wait_once(uint32_t seen_tail, enum waiter waiter, long nanoseconds) {
    struct header *header = session.header;
    // The daemon cannot read past a record that this very thread has yet to finish.
    if (self.writing || IS_LEFT_BEHIND() || is_stalled_at(seen_tail) || !daemon_is_there()) return false;
    __atomic_fetch_or(&header->waiting, waiter, __ATOMIC_SEQ_CST);
    ADD(header->wait_rounds, 1);
    wake_daemon();
    bool was_called = futex_wait(&header->tail, seen_tail, nanoseconds);
    self.waits_for_turn = waiter == FOR_ROOM && !was_called;
    return true;
}

// Waits until the daemon has read up to a position. Once it has stood still for too
// long, nobody waits again until it moves.
static bool wait_for_tail(uint32_t position, enum waiter waiter) {
    struct header *header = session.header;
    uint32_t seen = LOAD(header->tail);
    uint64_t idle_ns = 0;
    while (is_before(seen, position)) {
        uint64_t began = clock_ns(MONOTONIC);
        if (!wait_once(seen, waiter, (waiter == FOR_ROOM ? SPARE_PERIOD_MS : WAIT_ROUND_MS) * MILLISECOND)) return false;
        uint64_t waited = clock_ns(MONOTONIC) - began;

        uint32_t tail = LOAD(header->tail);
        if (tail != seen) idle_ns = 0;
        else idle_ns += MIN(waited, 2 * WAIT_ROUND_MS * MILLISECOND); // any more, and this process itself was stopped
        if (idle_ns > (uint64_t)session.settings.patience_ms * MILLISECOND) POKE(session.stalled_at, tail | 1);
        seen = tail;
    }
    return true;
}

static void count_dropped_event(void) {
    if (!LOAD(session.header->running)) {
        recording_stop(); // the event is past the end of the recording, and not lost
        return;
    }
    uint64_t lost = ADD(session.header->lost, 1);
    if (lost % 4096 == 1 && daemon_is_there()) wake_daemon();
}

// Returns whether the thread may write a record in the spare part of the ring. If not, it has waited for its turn.
static bool takes_spare_room(uint32_t words, uint32_t seen_tail) {
    if (self.spare_words > 0) {
        self.spare_words -= words;
        return true;
    }
    uint64_t now = clock_ns(MONOTONIC);
    if (now < self.spare_renewed_ns) return !wait_once(seen_tail, FOR_ROOM, self.spare_renewed_ns - now);
    self.spare_renewed_ns = now + SPARE_PERIOD_MS * MILLISECOND;
    self.spare_words = SPARE_WORDS - words;
    wake_daemon();
    return true;
}

// Finds how far the thread may write, which is before `end` if it has to ask again. Wakes the daemon
// when enough has piled up to be worth a system call. Fails, counting the loss, when the ring is full and stays so.
RARE bool ring_make_room(uint32_t words, uint32_t end, bool must_wait, uint32_t *limit) {
    uint32_t size = session.settings.ring_words;
    uint32_t tail = LOAD(session.header->tail);
    if (!LOAD(session.header->running)) {
        recording_stop();
        return false;
    }
    bool may_wait = must_wait || has_option(OPTION_BLOCKED);
    bool is_full = is_before(tail + size, end);
    if (is_full) {
        // Waiting for a quarter of the ring saves waking for every record.
        if (may_wait && wait_for_tail(end - size + size / 4, FOR_ROOM)) return true;
        count_dropped_event();
        return false;
    }
    uint32_t common_end = tail + size - (may_wait ? size / SPARE_PART : 0);
    if (!PEEK(session.header->waiting)) self.waits_for_turn = false;
    if (self.waits_for_turn || is_before(common_end, end)) {
        if (takes_spare_room(words, tail)) *limit = end;
        return true;
    }
    if (!is_before(end, tail + size / 4)) wake_daemon();
    uint32_t next_look = end + size / 16;
    *limit = is_before(next_look, common_end) ? next_look : common_end;
    STORE(session.limit, *limit);
    return true;
}

struct reservation {
    uint64_t *words; // null if the event was dropped
    uint32_t position;
    bool was_writing; // this is a signal handler's record, inside another
};

INLINE struct reservation ring_reserve(uint32_t words, bool must_wait) {
    if (UNLIKELY(IS_LEFT_BEHIND())) return (struct reservation){NULL, 0, false};
    uint32_t *head = &session.header->head;
    __builtin_prefetch(head, 1); // or another thread's line would be fetched once to read and again to write
    struct reservation record = {NULL, PEEK(*head), self.writing};
    uint32_t limit = LOAD(session.limit);
    if (UNLIKELY(self.waits_for_turn)) limit = record.position;
    for (;;) {
        uint32_t end = record.position + words;
        if (UNLIKELY(is_before(limit, end))) {
            self.writing = record.was_writing;
            uint32_t new_limit = end - 1;
            if (!ring_make_room(words, end, must_wait, &new_limit)) return record;
            limit = new_limit;
            record.position = PEEK(*head);
            continue;
        }
        self.writing = true;
        BEFORE_SIGNALS();
        if (LIKELY(SWAP_IF(*head, &record.position, end))) break;
    }
    record.words = session.ring + (record.position & (session.settings.ring_words - 1));
    // These lines were last read by the daemon, and a locked instruction waits for every store.
    __builtin_prefetch(record.words + 48, 1);
    return record;
}

INLINE void ring_commit(struct reservation record, uint32_t tid, uint32_t kind) {
    STORE(record.words[0], FIRST_WORD(record.position, tid, kind)); // pairs with the daemon's load of it
    BEFORE_SIGNALS();
    self.writing = record.was_writing;
}

// Blocks can fill memory long before records fill the ring. Should that get the daemon
// killed along with us, it has to have seen them. So it is also woken by the bytes.
#define BYTES_FOR_A_WAKE ((size_t)8 << 20)
#define SHORTEST_WAKE_PERIOD_MS 4

RARE void wake_for_bytes(void) {
    self.unreported_bytes = 0;
    uint64_t now = clock_ns(MONOTONIC);
    if (now - self.woke_for_bytes_ns < SHORTEST_WAKE_PERIOD_MS * MILLISECOND) return;
    self.woke_for_bytes_ns = now;
    wake_daemon();
}

INLINE void count_bytes(size_t size) {
    self.unreported_bytes += size;
    if (UNLIKELY(self.unreported_bytes >= BYTES_FOR_A_WAKE)) wake_for_bytes();
}
