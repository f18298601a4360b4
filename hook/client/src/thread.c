// A thread's state. Nothing runs when a thread ends: a later one takes over the
// memory of any that the kernel no longer knows, so even the last destructor is logged.
#include <sys/prctl.h>

#include "client.h"

// One frame of a walk. It has the same caller for as long as its slot holds the same return address.
struct frame {
    const uintptr_t *ra_slot;
    uintptr_t ra, sp;
    const struct rule *rule;
};

#define NO_BASE 0x10000
#define NO_RULES UINT64_MAX // not 0, which is what an abandoned session reads
#define KNOWN_WAYS 4
#define LEARNED_SLOTS 1024
#define LONGEST_THREAD_NAME 15

// See known.c.
struct known_stack {
    struct start start;
    bool uses_start_fp[FRAME_POINTERS];
    uint32_t account; // for a thread that has a book
    struct word_check {
        const uintptr_t *slot;
        uintptr_t value;
    } checks[66]; // ended by one that fails
};

// What a thread keeps between walks. It begins a mapping, whose rest holds its arrays.
struct walk_memory {
    struct signpost signpost;
    struct walk_memory *next;
    uint32_t tid, max_depth;
    struct thread *owner;
    void *pthread;

    // See walk.c.
    uint64_t rules;      // header.rules at the previous walk
    uint32_t depth;      // how many frames of the previous stack can be reused
    uint32_t first_base; // the outermost of them that is found through a frame pointer, or NO_BASE
    // A walk puts its new frames and their ids before these, so that they end up outermost first.
    struct frame *back;
    uint32_t *ids_end;

    // See count.c. These describe the previous stack, outermost first.
    uint32_t *ids;
    uint64_t *keys;
    uint32_t frames_sent, account;

    // See known.c.
    struct known_stack *known;
    uint32_t lottery, misses;
    uintptr_t known_sp[KNOWN_STACKS]; // 0 where there is none

    // See learn.c and count_miss.
    struct rule *learned;
    uint32_t learned_count;
    struct missed_rule {
        uint32_t pc, count;
    } missed[61];

    struct frame outside;  // ends any search: it has the highest sp, and is never unchanged
    struct frame frames[]; // the previous stack, outermost first
};

static struct walk_memory *all_memories;
static bool has_unlisted_thread; // one that got no memory

static bool is_deep_enough(const struct walk_memory *memory) { return memory->max_depth >= session.settings.max_depth; }

// Looks at a few memories, in turn, and takes over the first whose thread has ended.
static struct walk_memory *memory_of_dead_thread(void) {
    static struct walk_memory *next_to_check;
    for (int tries = 0; tries < 4; tries++) {
        struct walk_memory *memory = LOAD(next_to_check);
        if (!memory) memory = LOAD(all_memories);
        if (!memory) return NULL;
        STORE(next_to_check, memory->next);

        uint32_t tid = LOAD(memory->tid);
        bool is_free = tid == self.tid || thread_is_gone(session.settings.pid, tid);
        if (is_free && is_deep_enough(memory) && SWAP_IF(memory->tid, &tid, self.tid)) return memory;
    }
    return NULL;
}

static struct walk_memory *memory_new(void) {
    uint32_t depth = session.settings.max_depth;
    size_t bytes = sizeof(struct walk_memory);
    bytes += 2 * depth * sizeof(struct frame) + 2 * depth * sizeof(uint32_t) + depth * sizeof(uint64_t);
    bytes += KNOWN_STACKS * sizeof(struct known_stack) + LEARNED_SLOTS * sizeof(struct rule);
    bytes = page_end(bytes); // which aligns what is at the end
    struct walk_memory *memory = (void *)SYSCALL(NR_MMAP, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (FAILED(memory)) return NULL;

    memory->signpost = (struct signpost){(uintptr_t)memory ^ SIGNPOST_MAGIC, bytes, NULL, NULL};
    memory->tid = self.tid;
    memory->max_depth = depth;
    memory->back = memory->frames + 2 * depth;
    memory->ids_end = (uint32_t *)memory->back + depth;
    memory->ids = memory->ids_end;
    memory->keys = (uint64_t *)(memory->ids + depth);
    memory->learned = (struct rule *)((char *)memory + bytes) - LEARNED_SLOTS;
    memory->known = (struct known_stack *)memory->learned - KNOWN_STACKS;
    memory->outside = (struct frame){.ra_slot = &zero, .ra = 1, .sp = UINTPTR_MAX};
    memory->next = LOAD(all_memories);
    while (!SWAP_IF(all_memories, &memory->next, memory)) {}
    return memory;
}

static void memory_acquire(void *pthread) {
    bool is_usable = self.memory && self.memory->tid == self.tid && is_deep_enough(self.memory);
    if (!is_usable) self.memory = memory_of_dead_thread();
    if (!self.memory) self.memory = memory_new();
    if (self.memory) {
        self.memory->owner = &self;
        self.memory->pthread = pthread;
    } else if (!give_way()) {
        STORE(has_unlisted_thread, true); // it sends copies of its stack
    }
}

// Makes the thread's next walk start afresh.
static void thread_forget_stacks(void) {
    if (self.memory) self.memory->rules = NO_RULES;
}

static bool word_equals(const void *word, uint32_t value) {
    long no_time[2] = {0, 0};
    return SYSCALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, no_time) == -ETIMEDOUT;
}

// Another thread may end at any moment, so only the kernel reads its thread-locals.
static bool owner_lives(const struct walk_memory *memory) {
    if (thread_is_gone(session.settings.pid, memory->tid)) return false;
    return word_equals(&memory->owner->signpost, (uintptr_t)memory->owner ^ SIGNPOST_MAGIC);
}

static bool any_thread_is_logging(void) {
    for (const struct walk_memory *memory = LOAD(all_memories); memory; memory = memory->next)
        if (owner_lives(memory) && !word_equals(&memory->owner->busy, 0)) return true;
    return false;
}

// Returns the id that libc has noted for this thread, which takes no system call.
static uint32_t libc_thread_id(void) {
    if (!setup.pthread_getcpuclockid) return SYSCALL(SYS_gettid);
    int clock = 0;
    int error = setup.pthread_getcpuclockid(setup.pthread_self(), &clock);
    if (error) return SYSCALL(SYS_gettid);
    return ~(clock >> 3); // the kernel's numbering of threads' clocks
}

static uint32_t thread_id(void) {
    uint32_t tid = libc_thread_id();
    // A child that was cloned behind libc's back still has its parent's id noted.
    return thread_is_gone(session.settings.pid, tid) ? (uint32_t)session.settings.pid : tid;
}

static void thread_name_send(uint32_t tid, const char *name) {
    log_plain_for(tid, &(struct entry){RECORD_THREAD_NAME, 0, 0, name}, LONGEST_THREAD_NAME);
}

// Readies the thread for its first event in a session.
static void thread_begin(void) {
    self.generation = LOAD(session.generation);
    self.tid = thread_id();
    bool is_main = setup.injected ? (int)self.tid == session.settings.pid : &self == setup.first_thread;
    if (!self.stack_top) stack_setup(is_main);
    self.random = (clock_ns(MONOTONIC) ^ (uint64_t)self.tid << 40) * 0x9e3779b97f4a7c15 | 1;
    self.first_key = self.random;
    self.countdown = 0;
    self.countdown_reserve = 0;
    void *pthread = setup.pthread_self ? setup.pthread_self() : NULL;
    self.signpost = (struct signpost){(uintptr_t)&self ^ SIGNPOST_MAGIC, sizeof self, is_main ? NULL : pthread, thread_pointer()};
    memory_acquire(pthread);
    tally_join();

    char name[LONGEST_THREAD_NAME + 1] = "";
    SYSCALL(SYS_prctl, PR_GET_NAME, name);
    log_plain(RECORD_THREAD_START, self.memory, self.memory ? self.memory->signpost.bytes : 0);
    thread_name_send(self.tid, name);
}

// Catches up with a new connection or new maps. Returns whether there is a recording.
RARE bool thread_refresh(void) {
    if (!process_connect()) return false;
    uint32_t stamp = LOAD(process.stamp);
    if (self.generation != session.generation) {
        uint64_t blocked = signals_block();
        thread_begin();
        signals_restore(blocked);
    }
    thread_forget_stacks();
    bool is_recording = LOAD(process.state) == RECORDING;
    self.stamp = is_recording ? stamp : NO_STAMP;
    return is_recording;
}

INLINE bool thread_ready(void) {
    if (LIKELY(self.stamp == PEEK(process.stamp))) return true;
    return PEEK(process.state) != STOPPED && thread_refresh();
}

// For a release. A child that has not allocated yet has nothing of its own to release.
INLINE bool thread_ready_to_release(void) {
    if (LIKELY(self.stamp == PEEK(process.stamp))) return true;
    return PEEK(process.state) == RECORDING && thread_refresh();
}
