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

// See known.c.
struct known_stack {
    struct start start;
    bool uses_start_fp[FRAME_POINTERS];
    struct word_check {
        const uintptr_t *slot;
        uintptr_t value;
    } checks[66]; // ended by one that fails
};

struct walk_memory {
    struct mark mark;
    struct walk_memory *next;
    uint32_t tid, max_depth;
    void *owner, *pthread;
    uint64_t rules; // header.rules at the previous walk
    uint32_t first_base; // the outermost frame that is found through a frame pointer, or NO_BASE
    // A walk puts its new frames and their ids before these, so that they end up outermost first.
    struct frame *back;
    uint32_t *ids_end;
    struct known_stack *known;
    uint32_t lottery, misses; // see known.c
    struct rule *learned; // see learn.c
    uint32_t learned_count;
    struct missed_rule { uint32_t pc, count; } missed[61]; // see count_miss
    uintptr_t known_sp[KNOWN_STACKS]; // 0 where there is none
    struct frame outside; // has the highest sp, which ends any search
    struct frame frames[]; // the previous stack, outermost first, and then one that is never intact
};

static struct walk_memory *all_memories, *next_to_check;

static struct walk_memory *memory_of_dead_thread(void) {
    struct walk_memory *memory = LOAD(next_to_check);
    for (int tries = 0; tries < 4 && (memory || (memory = LOAD(all_memories))); tries++, memory = memory->next) {
        uint32_t tid = LOAD(memory->tid);
        STORE(next_to_check, memory->next);
        bool dead = tid == self.tid || SYSCALL(SYS_tgkill, session.pid, tid, 0) == -ESRCH;
        if (dead && memory->max_depth >= session.settings.max_depth && SWAP_IF(memory->tid, &tid, self.tid)) return memory;
    }
    return NULL;
}

static struct walk_memory *memory_new(void) {
    uint32_t depth = session.settings.max_depth;
    size_t bytes = sizeof(struct walk_memory) + (2 * depth + 1) * sizeof(struct frame) + depth * sizeof(uint32_t) +
                   KNOWN_STACKS * sizeof(struct known_stack) + LEARNED_SLOTS * sizeof(struct rule);
    bytes = page_end(bytes); // which aligns what is at the end
    struct walk_memory *memory = (void *)SYSCALL(NR_MMAP, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (FAILED(memory)) return NULL; // the thread then sends copies of its stack
    memory->mark = (struct mark){(uintptr_t)memory ^ MARK_MAGIC, bytes, NULL};
    memory->tid = self.tid;
    memory->max_depth = depth;
    memory->back = memory->frames + 2 * depth + 1;
    memory->ids_end = (uint32_t *)memory->back + depth;
    memory->learned = (struct rule *)((char *)memory + bytes) - LEARNED_SLOTS;
    memory->known = (struct known_stack *)memory->learned - KNOWN_STACKS;
    memory->outside.sp = UINTPTR_MAX;
    memory->next = LOAD(all_memories);
    while (!SWAP_IF(all_memories, &memory->next, memory)) {}
    return memory;
}

static void thread_name_send(uint32_t tid, const char *name) {
    record_plain(&(struct entry){RECORD_THREAD_NAME, 0, 0, name}, tid, text_length(name, 15), NULL);
}

static void thread_begin(void) {
    self.tid = SYSCALL(SYS_gettid);
    if (!self.stack_top) stack_setup();
    self.random = (clock_ns(1) ^ (uint64_t)self.tid << 40) * 0x9e3779b97f4a7c15 | 1;
    self.countdown = self.countdown_reserve = 0;
    void *pthread = setup.pthread_self ? setup.pthread_self() : NULL;
    self.mark = (struct mark){(uintptr_t)&self ^ MARK_MAGIC, sizeof self, (int)self.tid == setup.pid ? NULL : pthread};
    bool has_memory = self.memory && self.memory->tid == self.tid && self.memory->max_depth >= session.settings.max_depth;
    if (has_memory || (self.memory = memory_of_dead_thread()) || (self.memory = memory_new())) {
        self.memory->owner = &self;
        self.memory->pthread = pthread;
    }
    char name[16] = "";
    SYSCALL(SYS_prctl, PR_GET_NAME, name);
    record_plain(&(struct entry){RECORD_THREAD_START, 0, 0, NULL}, self.tid, 0, NULL);
    thread_name_send(self.tid, name);
    self.generation = session.generation;
}

// Catches up with a new connection or new maps. Returns whether there is a recording.
RARE bool thread_refresh(void) {
    if (!process_connect()) return false;
    self.stamp = LOAD(process.stamp);
    if (self.generation != session.generation) {
        uint64_t blocked = signals_block();
        thread_begin();
        signals_restore(blocked);
    }
    if (self.memory) self.memory->rules = NO_RULES;
    if (LOAD(process.state) == RECORDING) return true;
    self.stamp = UINT32_MAX;
    return false;
}

INLINE bool thread_ready(void) {
    return LIKELY(self.stamp == PEEK(process.stamp)) || (PEEK(process.state) != STOPPED && thread_refresh());
}

// For a release. A child that has not allocated yet has nothing of its own to release.
INLINE bool thread_ready_to_release(void) {
    return LIKELY(self.stamp == PEEK(process.stamp)) || (PEEK(process.state) == RECORDING && thread_refresh());
}

// A hook was entered while the thread was logging. Either a signal handler runs on
// top of that, or one jumped out of it and it will never finish.
RARE bool interrupted_hook_lives(uintptr_t here) {
    stack_t alternate = {.ss_flags = 0};
    SYSCALL(SYS_sigaltstack, 0, &alternate);
    if (here < self.busy || alternate.ss_flags & SS_ONSTACK) return true;
    ADD(session.header->lost, 1);
    STORE(session.header->abandoned_before, LOAD(session.header->head));
    self.writing = false;
    if (self.memory) self.memory->rules = NO_RULES;
    return false;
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

static void log_plain(const struct entry *entry) {
    bool outermost = logging_begin();
    record_plain(entry, self.tid, text_length(entry->text, LONGEST_TEXT), NULL);
    if (outermost) logging_end();
}

EXPORT int pthread_setname_np(void *thread, const char *name) {
    int error = NEXT(pthread_setname_np)(thread, name);
    if (error || !thread_ready()) return error;
    // A thread that has no memory yet will read its name at its first event.
    for (struct walk_memory *memory = LOAD(all_memories); memory; memory = memory->next)
        if (memory->pthread == thread && SYSCALL(SYS_tgkill, session.pid, memory->tid, 0) == 0) thread_name_send(memory->tid, name);
    return 0;
}

// Declared under another name, since libc's declaration is variadic.
EXPORT int hooked_prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) __asm__("prctl");
int hooked_prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
    const int set_vma = 0x53564d41;
    int result = NEXT(prctl)(option, a, b, c, d);
    if (result == 0 && option == PR_SET_NAME && thread_ready()) thread_name_send(self.tid, (const char *)a);
    if (result == 0 && option == set_vma && thread_ready() && !has_option(OPTION_NO_MAPPINGS))
        log_plain(&(struct entry){RECORD_NAME_MAPPING, b, c, (const char *)d});
    return result;
}
