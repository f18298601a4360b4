// The tally's accounts. Each has one writer: a thread has one for each of its stacks, and one for
// each account of another thread whose blocks it frees. A record in the ring says what it is for.
//
// The index finds an account by a 64-bit key, which begins as a random number for each thread. Its
// upper bits choose the slot, and the slot holds the others with the account's number.
#include "client.h"

INLINE uint64_t key_with(uint64_t key, uint32_t value) {
    key = (key ^ value) * 0x9e3779b97f4a7c15;
    return key ^ key >> 32;
}

INLINE uint32_t first_slot(uint64_t key) { return key >> (64 - TALLY_INDEX_BITS); }

INLINE uint32_t next_slot(uint32_t slot) { return (slot + 1) % (1 << TALLY_INDEX_BITS); }

// Returns the account that has a key, or 0. The index is never more than half full.
INLINE uint32_t account_find(struct tally *tally, uint64_t key) {
    for (uint32_t slot = first_slot(key);; slot = next_slot(slot)) {
        uint64_t entry = PEEK(tally->index[slot]);
        if (LIKELY((entry ^ key << 16) < TALLY_ACCOUNTS) || !entry) return entry % TALLY_ACCOUNTS;
    }
}

static void account_list(struct tally *tally, uint64_t key, uint32_t account) {
    for (uint32_t slot = first_slot(key);; slot = next_slot(slot)) {
        uint64_t empty = 0;
        if (SWAP_IF(tally->index[slot], &empty, key << 16 | account)) return;
    }
}

// Returns a number that no account has, or 0.
static uint32_t account_number(struct tally *tally) {
    if (!(LOAD(tally->gate) & GATE_OPEN)) return 0;
    uint32_t number = ADD(tally->last_account, 1);
    return number < TALLY_ACCOUNTS ? number : 0;
}

RARE uint32_t account_open_for_frees(struct tally *tally, uint64_t key, uint32_t owners) {
    uint32_t account = account_number(tally);
    if (!account || !record_plain(&(struct entry){RECORD_ACCOUNT, account, owners, NULL}, self.tid, 0, NULL)) return 0;
    account_list(tally, key, account);
    return account;
}

// Returns the account in which this thread counts the release of a block, or 0.
INLINE uint32_t account_for_free(struct tally *tally, uint64_t word) {
    if (LIKELY(BLOCK_BOOK(word) == self.book)) return BLOCK_ACCOUNT(word);
    uint64_t key = key_with(~self.first_key, BLOCK_ACCOUNT(word));
    uint32_t account = account_find(tally, key);
    return LIKELY(account) ? account : account_open_for_frees(tally, key, BLOCK_ACCOUNT(word));
}

// Returns an account, ready to be changed. It saves what it held at its first change after each high.
INLINE struct account *account_touch(const struct update *update, uint32_t number) {
    struct account *account = &update->tally->accounts[side_of(update)][number];
    uint64_t moment = update->gate & ~GATE_DEPTH;
    if (account->moment == moment) return account;
    if (UNLIKELY(!account->moment)) __atomic_fetch_or(&update->tally->changed[side_of(update)][number / 64], (uint64_t)1 << number % 64, __ATOMIC_RELAXED);
    account->live_at_high = account->live;
    BEFORE_SIGNALS();
    account->moment = moment;
    return account;
}

INLINE void amount_add(amount *sum, amount more) { *(volatile amount *)sum = *sum + more; }
