// Taking part in the tally, and leaving it. Whatever the tally cannot count closes it for good:
// the daemon then takes its blocks over, and every later call is logged in the ring.
#include "client.h"

// How many updates a thread makes between two looks whether the daemon still lives.
#define UPDATES_PER_LOOK 0x8000

// glibc's blocks are at least 32 bytes apart, and those of other allocators 8.
static void tally_start(void) {
    if (!has_option(OPTION_TALLY)) return;
    struct tally *tally = (struct tally *)(session.mapping + session.settings.filter_offset);
    session.grain = loader.size && !setup.malloc_header ? 5 : 3;
    tally->grain = session.grain;
    STORE(process.tally, tally);
}

// Returns the tally, or null. Only a thread that is logging may use more of it than the gate.
INLINE struct tally *current_tally(void) { return self.generation == PEEK(session.generation) ? PEEK(process.tally) : NULL; }

INLINE struct book *own_book(struct tally *tally) { return &tally->books[self.book]; }

static void tally_close(void) {
    struct tally *tally = LOAD(process.tally);
    if (tally && LOAD(tally->gate) & GATE_OPEN) __atomic_fetch_and(&tally->gate, ~GATE_OPEN, __ATOMIC_SEQ_CST);
}

// Readies the thread for the ring. A signal handler leaves that to the hook that it has interrupted.
RARE void tally_leave(bool outermost) {
    tally_close();
    if (!outermost) return;
    thread_forget_stacks(); // the daemon has not heard of them
    BEFORE_SIGNALS();
    self.book = 0;
}

// Gives a new thread its book.
static void tally_join(void) {
    self.book = 0; // one from an earlier connection is another thread's now
    bool outermost = logging_begin();
    struct tally *tally = current_tally();
    bool is_open = tally && self.memory && LOAD(tally->gate) & GATE_OPEN;
    uint32_t number = is_open ? ADD(tally->last_book, 1) : 0;
    self.book = number < TALLY_BOOKS ? number : 0;
    if (self.book) own_book(tally)->tid = self.tid;
    else tally_close();
    if (outermost) logging_end();
}

// One change of the tally. The daemon reads a round once all its updates have ended.
struct update {
    struct tally *tally;
    struct book *book;
    int64_t growth;
    uint64_t gate; // as it was before
};

INLINE void update_end(struct book *book) {
    uint64_t updates = book->updates + 1;
    STORE(book->updates, updates);
    BEFORE_SIGNALS();
    self.writing = false;
    if (UNLIKELY(updates % (2 * UPDATES_PER_LOOK) == 0)) daemon_is_there();
}

// Returns the gate once the heap has grown by so much.
INLINE uint64_t gate_after(uint64_t gate, int64_t growth) {
    bool is_new_high = growth > (int64_t)(gate & GATE_DEPTH);
    return is_new_high ? (gate & ~GATE_DEPTH) + GATE_ONE_HIGH : gate - growth;
}

// Fails if the tally is closed, or has to be.
INLINE bool update_begin(struct update *update, struct tally *tally, int64_t growth) {
    if (UNLIKELY(self.writing)) return false; // a signal has interrupted another
    self.writing = true;
    BEFORE_SIGNALS();
    struct book *book = own_book(tally);
    POKE(book->updates, book->updates + 1);
    uint64_t gate = PEEK(tally->gate);
    uint64_t next;
    do {
        next = gate_after(gate, growth);
        if (UNLIKELY((next & (GATE_OPEN | GATE_OVERFLOWS)) != GATE_OPEN)) {
            update_end(book);
            return false;
        }
    } while (UNLIKELY(!SWAP_IF(tally->gate, &gate, next)));
    *update = (struct update){tally, book, growth, gate};
    return true;
}

INLINE uint32_t side_of(const struct update *update) { return update->gate >> GATE_SIDE_SHIFT & 1; }

// By how many bytes an update has raised the round's high.
INLINE size_t rise_of(const struct update *update) {
    int64_t rise = update->growth - (int64_t)(update->gate & GATE_DEPTH);
    return rise > 0 ? rise : 0;
}

// For a thread that has jumped out of a hook.
static void tally_abandon(void) {
    tally_close();
    struct tally *tally = current_tally();
    if (tally && self.book && own_book(tally)->updates % 2) ADD(own_book(tally)->updates, 1);
}
