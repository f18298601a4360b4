// The native client: a preloaded library that logs a program's allocations.
//
// It links to no C library and allocates nothing, so one build serves glibc and
// musl, and no hook can call back into itself or need a lock that its caller holds.
// It has no thread, no signal handler and no open descriptor. The files are
// compiled as one unit, client.c, so everything here is static.
#ifndef NATIVEHOOK_CLIENT_H
#define NATIVEHOOK_CLIENT_H

#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "arch.h"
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
#define BEFORE_SIGNALS() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define COUNT(array) (sizeof(array) / sizeof(array)[0])

#define PAGE ((uintptr_t)4096) // the smallest there is

enum state { UNCONNECTED, RECORDING, STOPPED };

// What a child must not inherit. The kernel clears it on every kind of fork; it is
// as large as the largest page.
static union {
    struct {
        uint32_t stamp; // changes whenever threads have to call thread_refresh
        uint32_t state;
        uint32_t lock; // see process_lock
        struct filter *filter; // only when sampling
    };
    char pages[0x10000];
} process __attribute__((aligned(0x10000)));

// The connection. After a fork it is stale until the child connects.
static struct {
    struct settings settings;
    struct header *header;
    uint64_t *ring;
    size_t mapped_bytes;
    int pid, daemon_pid;
    uint32_t generation; // counts connections
    uint32_t epoch; // counts changes to the maps
    bool maps_unsent;
    bool injected; // see attach.c
    bool orphaned; // the daemon has vanished without stopping us
    _Alignas(64) uint32_t limit; // writers may go this far without looking at the tail
    uint32_t learned; // how many frames have been numbered; see learn.c
    uint32_t held_ms; // see wait_if_held
    uint32_t stalled_at; // the tail when a writer gave up, with its low bit set
} session;

struct walk_memory;

static void detach_if_orphaned(void);

static __thread __attribute__((tls_model("initial-exec"))) struct thread {
    struct mark mark;
    size_t countdown; // bytes that can be allocated with no more thought
    size_t inner_size, inner_slack; // see outer_call_begin
    void *inner_free, *last_block;
    uint32_t stamp, generation;
    uint32_t tid;
    bool writing; // it holds a reserved record
    uintptr_t busy; // an address in the frame that is logging
    uintptr_t stack_floor, stack_low, stack_top; // see stack.c
    struct walk_memory *memory;
    uintptr_t rule_table, rule_mask; // at the previous walk; see rule_prefetch
    uint64_t random, countdown_reserve;
    uint64_t clock_cycles, clock_ns; // see event_time
} self = {.stamp = UINT32_MAX};

// One thing to log.
struct entry {
    uint32_t kind;
    uintptr_t addr;
    size_t size;
    const char *text;
};

void capture_registers(struct registers *) __attribute__((visibility("hidden")));

#endif
