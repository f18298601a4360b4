// The native client: a library that logs a program's allocations.
//
// It links to no C library and allocates nothing, so one build serves glibc and
// musl, and no hook can call back into itself or need a lock that its caller holds.
// It has no thread, no signal handler and no open descriptor. The files are
// compiled as one unit, client.c or app.c, so everything here is static.
//
// It makes only the system calls that docs/limits.md lists, unless it knows that the
// program has no seccomp filter of its own: see setup.confined.
#ifndef NATIVEHOOK_CLIENT_H
#define NATIVEHOOK_CLIENT_H

#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/un.h>

#include "arch.h"
#include "tally.h"
#include "wire.h"

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define RARE NOINLINE // not "cold", which makes gcc build whole callers for size
#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define STORE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELEASE)
#define PEEK(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define POKE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define ADD(x, n) __atomic_add_fetch(&(x), n, __ATOMIC_SEQ_CST)
#define SWAP_IF(x, expected, value) __atomic_compare_exchange_n(&(x), expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
#define EXCHANGE(x, value) __atomic_exchange_n(&(x), value, __ATOMIC_SEQ_CST)
// Keeps the compiler from moving a store past this point, so that a signal handler sees them in order.
#define BEFORE_SIGNALS() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define COUNT(array) (sizeof(array) / sizeof(array)[0])

#define PAGE ((uintptr_t)4096) // the smallest there is
#define LARGEST_PAGE 0x10000
// How much one allocation function may add to a size that it passes on to another.
#define LARGEST_HEADER 256

INLINE uintptr_t page_start(uintptr_t address) { return address & ~(PAGE - 1); }

INLINE uintptr_t page_end(uintptr_t address) { return page_start(address) + PAGE; }

enum state { UNCONNECTED, RECORDING, STOPPED };

// What a child must not inherit. It has pages to itself, which the kernel clears on every kind of fork.
static union {
    struct {
        uint32_t stamp; // changes whenever threads have to call thread_refresh
        uint32_t state;
        uint32_t lock;         // see process_lock
        struct filter *filter; // only when sampling
        struct tally *tally;   // see tally.c

        // How many threads are at work that must not overlap with the other of its pair.
        _Alignas(64) uint32_t reading_tables, hiding_memory; // see learn.c
        uint32_t forking, patching;                          // see forks.c
        uint32_t switching;                                  // see app.c
    };
    char pages[LARGEST_PAGE];
} process __attribute__((aligned(LARGEST_PAGE)));

// What is known of the program. A forked child inherits it.
static struct {
    bool done;
    bool injected;       // we were loaded into a running process; see attach.c and app.c
    bool confined;       // the program may have a seccomp filter of its own
    bool wipes_on_fork;  // the kernel has agreed to clear `process` in children
    bool operators_stay; // the library that defines operator new cannot be unloaded
    bool has_exit_hook;
    bool has_made_thread;
    uint16_t malloc_header;      // LARGEST_HEADER, unless malloc is the C library's own
    uint16_t traits;             // see enum trait
    struct thread *first_thread; // unless injected, the one that has the main stack
    struct sockaddr_un daemon;
    uint32_t daemon_length;
    void *(*pthread_self)(void);
    int (*pthread_getcpuclockid)(void *thread, int *clock);
    int (*pthread_attr_getdetachstate)(const void *attributes, int *state);
    int (*find_object)(uintptr_t address, void *result); // from glibc 2.35; it takes no lock
} setup;

// The connection. After a fork it is stale until the child connects.
static struct {
    struct settings settings;
    struct header *header;
    uint64_t *ring;
    const struct rule *rule_tables[2];
    char *mapping; // of the shared file
    size_t mapped_bytes;
    int daemon_pid;      // 0 if it is in another pid namespace
    uint32_t generation; // counts connections
    uint32_t epoch;      // counts changes to the maps
    uint32_t grain;      // the tally's
    bool maps_unsent;
    bool kept_from_children; // the kernel leaves the mapping out of a fork
    bool orphaned;           // the daemon has vanished without stopping us
    bool gave_way;           // see room.c

    _Alignas(64) uint32_t limit; // writers may go this far without looking at the tail
    uint32_t learned;            // how many frames have been numbered; see learn.c
    uint32_t marks;              // how many it has waited at
    uint32_t held_ms;            // see wait_if_held
    uint32_t stalled_at;         // the tail when a writer gave up, with its low bit set
} session;

#define NO_STAMP UINT32_MAX // process.stamp never has this value

static __thread __attribute__((tls_model(TLS_MODEL))) struct thread {
    struct signpost signpost;
    size_t countdown;               // bytes that can be allocated before the next sample; see sample.c
    size_t inner_size, inner_slack; // see outer_call_begin
    void *inner_free;               // the block that an outer call is freeing
    void *last_block;               // the last one that a hook returned
    void *inner_pool_free;          // the same two for pools
    void *last_pool_block;
    size_t last_pool_size;
    size_t unreported_bytes;        // see count_bytes
    uint32_t stamp, generation;     // of the process and the session, at the last thread_refresh
    uint32_t tid;
    uint32_t book;                                 // in the tally; 0 if it logs its heap blocks in the ring
    uint64_t first_key;                            // see accounts.c
    bool writing;                                  // it holds a reserved record, or is updating the tally
    bool reading_tables;                           // see learn.c
    uintptr_t busy;                                // an address in the frame that is logging, or 0
    uintptr_t stack_floor, stack_low, stack_top;   // see stack.c
    struct walk_memory *memory;                    // see thread.c
    uintptr_t rule_table, rule_mask;               // at the previous walk; see rule_prefetch
    uint64_t random, countdown_reserve;            // see sample.c
    uint64_t clock_cycles, clock_ns;               // see event_time
    uint64_t spare_renewed_ns;                     // see takes_spare_room
    uint64_t woke_for_bytes_ns;
    int32_t spare_words;
    bool waits_for_turn;    // it has slept for room, and the daemon has not called it yet
    uintptr_t mapping_call; // see mapping_call_begin

    // Only in an app.
    bool is_paused;            // see set_hook_flag
    uint32_t chain_generation; // the connection that was told `chain`; see app_scripts.c
    uint64_t chain;
} thread_locals = {.stamp = NO_STAMP};

// One thing to log.
struct entry {
    uint32_t kind;
    uintptr_t addr;
    size_t size;
    const char *text;
};

INLINE bool is_allocation(const struct entry *entry) { return (entry->kind & ~FLAG_COMPLETES) == RECORD_MALLOC; }

// A word that can always be read, for the entry that ends a list of words to compare.
static const uintptr_t zero = 0;

void capture_registers(struct registers *) __attribute__((visibility("hidden")));

// The functions that are used before their file.
#ifndef WITHOUT_OTHER_FILES
static bool maps_send(void);
static void tally_start(void);
static void tally_join(void);
static void tally_close(void);
static uint32_t libc_thread_id(void);
static bool give_way(void);
static bool interrupted_hook_lives(uintptr_t here);
static void careful_calls_choose(void);
static void plan_follow(bool follows_sent_maps);
static void detours_bind(bool settled);
static void operators_forget(void);
static void process_setup(void);
static void detach_if_orphaned(void);
#endif

#endif
