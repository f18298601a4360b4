// The tally: the part of the shared file in which a process counts its own heap blocks.
// hook/tally_wire.go is the other half, and docs/architecture.md explains the whole.
#ifndef NATIVEHOOK_TALLY_H
#define NATIVEHOOK_TALLY_H

#include <stddef.h>
#include <stdint.h>

// Every update changes the gate with one compare-and-swap, which gives all threads' updates one order.
// The daemon begins each round on the other side, with no high and no depth.
#define GATE_OPEN ((uint64_t)1 << 63) // once it is closed, it stays so
#define GATE_SIDE_SHIFT 62
#define GATE_ONE_HIGH ((uint64_t)1 << 38) // counts the times that the heap has passed its highest in this round
#define GATE_DEPTH (GATE_ONE_HIGH - 1)    // how many bytes it is below that now
#define GATE_OVERFLOWS ((uint64_t)1 << 61 | (uint64_t)1 << 37)

// Number 0 is no book, and no account.
#define TALLY_BOOKS 256
#define TALLY_ACCOUNTS 0x10000
#define TALLY_INDEX_BITS 17
#define TALLY_LEAVES 4096
#define LEAF_BITS 9

// A live block is one word. Its place in a leaf gives the rest of its address.
#define BLOCK_WORD(address, size, book, account) ((uint64_t)(size) << 32 | (uint32_t)(address) % 256 << 24 | (book) << 16 | (account))
#define BLOCK_SIZE(word) ((word) >> 32)
#define BLOCK_LOW_ADDRESS(word) ((uint8_t)((word) >> 24))
#define BLOCK_BOOK(word) ((uint8_t)((word) >> 16))
#define BLOCK_ACCOUNT(word) ((uint16_t)(word))

// Blocks and their bytes. They change in one instruction, so a thread that dies cannot part them.
typedef int64_t amount __attribute__((vector_size(16)));

// What one thread has done in one round to the blocks of one stack. The daemon clears it.
struct account {
    amount allocated, live;
    amount live_at_high; // as of `moment`; if the round has had a high since, `live` is right for that
    uint64_t moment;     // the gate at its latest change, without the depth
    uint64_t temporaries;
};

// What else is kept for a thread.
struct book {
    _Alignas(128) uint64_t updates; // is odd during one
    uint64_t tid;
    uint64_t last_block;
    uint64_t resized_block, resized_word; // the block that a realloc has now; the word is 0 if that is unknown
    struct {
        uint64_t sizes[33]; // allocations, by the bit length of their size
        uint64_t unknown_frees;
    } sides[2];
};

struct tally {
    uint64_t gate;
    _Alignas(128) uint32_t grain; // a leaf has one word for 2^grain bytes
    uint32_t last_book, last_account;
    char rest_of_largest_page[0x10000 - 140]; // all that follows can be given back

    uint64_t spans[TALLY_LEAVES]; // for each leaf, 1 + the address bits above it
    uint64_t changed[2][TALLY_ACCOUNTS / 64];
    struct book books[TALLY_BOOKS];
    char padding[0xc000];

    uint64_t index[1 << TALLY_INDEX_BITS]; // the client's own; see accounts.c
    struct account accounts[2][TALLY_ACCOUNTS];
    uint64_t leaves[TALLY_LEAVES][1 << LEAF_BITS];
};

_Static_assert(sizeof(struct book) == 640, "wire layout");
_Static_assert(sizeof(struct tally) == 0x1950000, "wire layout");

#endif
