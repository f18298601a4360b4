// The native wire: one shared file for each address space, made by the daemon.
// hook/native_wire.go is the other half. Layouts are the same for every word size.
#ifndef NATIVEHOOK_WIRE_H
#define NATIVEHOOK_WIRE_H

#include <stddef.h>
#include <stdint.h>

#define WIRE_VERSION 6

// The shared file holds, in this order:
//
//   the header, and at PLAN_OFFSET the plan
//   the ring, followed by room for the longest record, so that none has to wrap
//   the rules
//   when sampling, the client's own filter, which is thus new with each connection
//   or in its place the tally: see tally.h
//
// Each part begins on a page of its own. The settings say where the last two do.
#define RING_OFFSET 0x10000
#define FILTER_BYTES 0x110000

enum option {
    OPTION_BLOCKED = 1 << 0,
    OPTION_TIMES = 1 << 1,
    OPTION_NO_HEAP = 1 << 2,
    OPTION_NO_MAPPINGS = 1 << 3,
    OPTION_NO_POOLS = 1 << 4,
    OPTION_FREE_STACKS = 1 << 5,
    OPTION_MUNMAP_STACKS = 1 << 6,
    OPTION_CHECK_WALKS = 1 << 7,
    OPTION_WAIT_AT_EXIT = 1 << 8,
    OPTION_CONFINED = 1 << 9, // the process has a seccomp filter that the daemon has not
    OPTION_LIMITED = 1 << 10, // its address space is limited
    OPTION_CENSUS = 1 << 11,  // it waits at its end until the daemon has read that
    OPTION_TALLY = 1 << 12,
};

struct settings {
    uint32_t options;
    uint32_t ring_words; // a power of two
    uint32_t longest_record; // in words
    uint32_t max_depth;
    uint32_t sample_interval;
    int32_t clock;
    uint32_t patience_ms; // how long to wait for a daemon that makes no progress
    int32_t pid;          // as the process itself knows it
    uint64_t min_size;
    uint32_t rules_offset, rules_bytes, filter_offset;
    uint32_t board_offset; // 0 except in an attach, which has no socket to pass the board through
};

// What only an app's client is told. See app.c.
struct app_settings {
    uint64_t resources; // the mask of those to trace
    // As the ArkTS runtime reads it.
    struct script_settings {
        int32_t mode;
        uint8_t depth, sends_text;
        char left_out[64]; // no stack is sent for a native function with this in its name
    } script;
    char report_options[8]; // for malloc_stats_print; empty if no report is wanted
};

// Why a client has stopped by itself: the program needed its address space, or its C library took the hooks out.
enum ending { GAVE_WAY = 1, UNHOOKED };

enum waiter { FOR_ROOM = 1, FOR_ANSWER = 2 };

// Positions count words and wrap at 2^32. Each group has a cache line to itself.
struct header {
    struct settings settings;

    // Written by the client.
    _Alignas(128) uint32_t head;
    _Alignas(128) uint64_t lost;
    uint32_t wait_rounds; // rises while a writer waits, to show that the process runs
    uint32_t abandoned_before; // a thread jumped out of a record below this position
    uint32_t has_hidden_break; // the program has called sbrk, and mappings are not logged
    uint32_t abandoned_records; // how many times a thread jumped out of a record
    uint32_t ending; // see enum ending
    uint32_t is_taken; // an app has mapped this file

    // Written by the daemon. tail and asleep are futexes.
    _Alignas(128) uint32_t tail;
    uint32_t waiting; // a writer sets its enum waiter, to be woken when tail moves
    uint32_t asleep; // a writer clears it to wake the daemon
    uint32_t running;
    uint32_t holding; // a leak check wants a moment when no thread is inside a realloc
    uint32_t resumes; // rises when a thread that waits for a leak check is to go on

    // Any change to `rules` also makes each thread forget its previous stack.
    _Alignas(128) uint64_t rules;
    uint64_t code_mask;

    // How much of the process's perf map the daemon has read; 0 if there is none.
    uint64_t perf_map_bytes;
    char perf_map_path[40];

    struct app_settings app;
};

#define RULES_SHIFT(word) ((uint32_t)(word) & 31) // the table has 2^(32 - shift) slots
#define RULES_HALF(word) ((uint32_t)(word) >> 5 & 1) // tables take turns in two halves; the largest fills both
#define RULES_EPOCH(word) ((uint32_t)((word) >> 32)) // of the maps that they were made from

// What the CFA is computed from, or why it is not.
// The last two are for code without tables and for cgo: see probing.c.
enum base { BASE_SP, BASE_FP, BASE_SECOND_FP, BASE_STOP, BASE_SLOW, BASE_FRAME_RECORD, BASE_GOROUTINE };

// The way from a return address to its caller. pc is stored last; 0 is an empty slot.
struct rule {
    uint64_t pc;
    uint32_t frame; // its id; the daemon's is 0 for our own code
    uint32_t base;
    int32_t cfa_offset;
    int32_t ra_offset; // like cfa_offset from the base, so that reading it need not wait for the CFA
    int32_t fp_offset[2]; // from the CFA; 0 leaves the register as it is
};

// A client numbers the frames whose rules it has worked out itself from here, and at most so many.
#define FIRST_LEARNED 0x80000000u
#define MAX_LEARNED (1u << 20)

enum record_kind {
    RECORD_FREE = 1, // the short form
    RECORD_MALLOC,
    RECORD_FREE_WITH_STACK,
    RECORD_MMAP,
    RECORD_MMAP_FILE, // the text is the file's name, or a slash and a descriptor that the daemon is to look up
    RECORD_POOL_ALLOC,
    RECORD_POOL_FREE, // the text is its pool's tag, if known; with FLAG_COMPLETES another pool's release made the call
    RECORD_RELEASE_BEGIN,
    RECORD_RELEASE_DONE, // for this and the next, addr is 1 after a realloc
    RECORD_RELEASE_FAILED,
    RECORD_THREAD_START, // addr and size are the client's memory for the thread
    RECORD_THREAD_NAME,
    RECORD_NAME_MAPPING,
    RECORD_MAPS_PART, // addr is its offset in the text
    RECORD_MAPS_END, // addr is the epoch, size the length of the text; with FLAG_CUT that is only its start
    RECORD_WANT_RULE, // with addr 0, only the perf map is to be read
    RECORD_EXITING, // addr is its saved registers, if it waits for a leak check; size is 1 + its status, or 0
    RECORD_REMEMBER, // the thread's previous stack gets the number addr
    RECORD_RULE, // a struct rule follows
    RECORD_INNER_FREE, // made by a function that releases another address, so the block may never have been logged
    RECORD_MARK, // the text is its name
    RECORD_LEAVING, // it makes a call that ends it unless it fails; addr as above, and size is 1 for an exec
    RECORD_STAYING, // that call has failed
    RECORD_JOINABLE, // a thread that will have to be joined has been made; addr is its pthread_t, or with size 1 where that is
    RECORD_JOINED, // or detached
    RECORD_POOL_MOVE, // the text is the block's new address, as a u64
    RECORD_POOL_FREE_RANGE,
    RECORD_SCRIPT_STACK, // addr and size are the low and the high 32 bits of the chain id that the text stands for
    RECORD_CHAIN, // likewise the id that the thread's calls have from now on, or 0
    RECORD_REPORT_PART, // of the allocator's statistics; an empty text ends them
    RECORD_ACCOUNT, // the tally's account addr is for the stack, or for freeing the blocks of the account size

    FLAG_COMPLETES = 0x20,
    FLAG_CUT = 0x40,
    FLAG_SNAPSHOT = 0x80,
};

// A record is whole once its first word is stored:
//
//   bit 63 set, position (31 bits), tid (24), kind and flags (8)
//
// A reader tells a record from older bytes by that position, and so can find the
// next one after a hole. A RECORD_FREE goes on with the address and, with
// OPTION_TIMES, the time. Any other has:
//
//   length in words (16 bits), text bytes (16), frames kept (16), new frames (16)
//   address, size, and with OPTION_TIMES the time
//   the new frames, as u32, outermost first; the text; each padded to a word
//   with FLAG_SNAPSHOT, the saved registers as u64 and the stack from sp upwards
//
// If KEPT_KNOWN frames are kept, "new frames" is instead the number of a remembered
// stack, and the thread's previous stack stays as it is.
#define KEPT_KNOWN 0xffff
#define KNOWN_STACKS 128
// As a size: that of the mapping which begins at the address. No mapping has this length by chance.
#define WHOLE_MAPPING UINT32_MAX

#define FIRST_WORD(position, tid, kind) \
    ((uint64_t)((position) | 0x80000000u) << 32 | (uint32_t)(tid) << 8 | (uint32_t)(kind))

// Begins memory of the client's own, in which a leak check is not to look for pointers.
// It is in the process's word size, and internal/linux/reach finds it by its first word.
struct signpost {
    uintptr_t signature; // its own address ^ SIGNPOST_MAGIC
    uintptr_t bytes;
    void *pthread;        // for the thread-locals of any thread but the first, its pthread_self
    void *thread_pointer; // and its thread register
};
#define SIGNPOST_MAGIC ((uintptr_t)0x9d3c6b1fe4a7c285)

// What a detoured function does. "Through" says that the block is passed by reference, and 0 is returned.
enum role {
    ROLE_ALLOCATE = 1,
    ROLE_ALLOCATE_THROUGH,
    ROLE_DUPLICATE, // returns a new string
    ROLE_RESIZE,
    ROLE_RESIZE_THROUGH,
    ROLE_RESIZE_OR_RELEASE, // releases the block when it fails
    ROLE_RESIZE_IN_PLACE,   // returns the size that the block then has
    ROLE_RELEASE,
    ROLE_DESTROY_HEAP,      // releases every block of a mimalloc heap
    ROLE_VISIT_HEAP,        // lists them; it is only called
    ROLE_GO_EXIT,           // see goexit.c
    ROLE_POOL_ALLOCATE,
    ROLE_POOL_RELEASE,
    ROLES
};

// A function's role, and the positions of its arguments, counting from 1; 0 is none.
struct shape {
    uint8_t role, block, size, count, alignment;
    uint8_t extra; // how many bytes more than `size` are welcome
    uint8_t is_unknown_code, counts_words; // the latter: `size` is not in bytes
};

#define NAME_BYTES 64
#define JUMP_BYTES (MACHINE == EM_X86_64 ? 5 : 4)
// A module's trampolines lie in one aligned area. Each jumps to the address that the client stores
// at TRAMPOLINE_STUB, and has the function's first instructions at TRAMPOLINE_REAL.
#define TRAMPOLINE_AREA 0x10000
#define TRAMPOLINE_STUB 8
#define TRAMPOLINE_REAL 16

// Tells the client to detour one function.
struct order {
    uint64_t function, bias; // its address, and the load bias of its module
    struct shape shape;
    char name[NAME_BYTES];

    uint64_t trampoline; // 0 if only its symbol is to be changed; the rest is then unused
    uint64_t patch_at, replaced_bytes;
    uint8_t replaced[24], jump[8], code[48];
};

enum plan_failure { PLAN_DONE, PLAN_CONFINED, PLAN_TOO_LATE, PLAN_CODE_DIFFERS, PLAN_DENIED, PLAN_TOO_MANY };

#define PLAN_OFFSET 0x1000

// The daemon's answer to the maps of an epoch. The client clears `count` when it has followed it.
struct plan {
    uint32_t epoch, count;
    uint32_t failure, padding; // the client's latest
    struct order orders[];
};

// How the name begins that the daemon gives to dlopen. No program would use it for a library of its own.
#define INJECTED_PREFIX "/proc/thread-self/fd/./././"

// What the daemon has to know of a program before it makes the shared file.
enum trait {
    TRAIT_LOCKS_MEMORY = 1 << 0, // it may call mlockall, which counts our memory against its limit
    TRAIT_SANITIZED = 1 << 1,    // it is not to be recorded
    TRAIT_FORKED = 1 << 15,      // it has its parent's program, and the board if that had it
};

// What a client sends on connecting. The answer is the size of the shared file, as a u32, with that
// file and perhaps the board.
struct hello {
    uint32_t version;
    uint16_t machine; // as in an ELF header
    uint16_t traits;
    uint64_t own_code; // an address in the client, whose frames are to be hidden
};

_Static_assert(offsetof(struct header, head) == 128, "wire layout");
_Static_assert(offsetof(struct header, tail) == 384, "wire layout");
_Static_assert(offsetof(struct header, rules) == 512, "wire layout");
_Static_assert(offsetof(struct header, app.report_options) == 656, "wire layout");
_Static_assert(sizeof(struct order) == 192, "wire layout");
_Static_assert(sizeof(struct rule) == 32, "wire layout");
_Static_assert(sizeof(struct settings) == 56, "wire layout");

#endif
