// Counting heap blocks in the tally. Each function fails if its call has to go through the ring.
//
// A thread may die or jump away at any point. So a block is counted before it is put in its
// leaf, and taken out before it is counted as freed: the leaves never hold more than the accounts.
#include "client.h"

// A block that is being released.
struct release {
    uint64_t block, word; // the word is 0 if the block is unknown
    uint32_t account;
};

INLINE bool release_prepare(struct release *release, struct tally *tally, uint64_t block, uint64_t word) {
    *release = (struct release){block, word, word ? account_for_free(tally, word) : 0};
    return LIKELY(release->account) || !word;
}

INLINE void release_count(const struct update *update, const struct release *release) {
    BEFORE_SIGNALS();
    if (UNLIKELY(!release->word)) {
        update->book->sides[side_of(update)].unknown_frees += release->block != 0;
        return;
    }
    struct account *account = account_touch(update, release->account);
    amount_add(&account->live, -(amount){1, BLOCK_SIZE(release->word)});
    account->temporaries += release->block == update->book->last_block && BLOCK_BOOK(release->word) == self.book;
}

// Takes the block of the thread's realloc out of its book.
INLINE void resize_forget(struct book *book) {
    POKE(book->resized_word, 0);
    POKE(book->resized_block, 0);
}

INLINE void allocation_count(const struct update *update, const struct entry *entry, uint32_t number, uint64_t *place) {
    struct account *account = account_touch(update, number);
    amount_add(&account->allocated, (amount){1, entry->size});
    amount_add(&account->live, (amount){1, entry->size});
    update->book->sides[side_of(update)].sizes[63 - __builtin_clzll(2 * (uint64_t)entry->size + 1)]++;
    update->book->last_block = entry->addr;
    // Two threads can meet here only if their allocator packs blocks closer than the grain.
    if (UNLIKELY(EXCHANGE(*place, BLOCK_WORD(entry->addr, entry->size, self.book, number)))) ADD(session.header->lost, 1);
}

// Counts a RECORD_MALLOC. With FLAG_COMPLETES, the old block goes in the same update.
INLINE bool count_allocation(struct tally *tally, const struct entry *entry, uint32_t account) {
    uint64_t *place = place_of(tally, entry->addr, true);
    if (UNLIKELY(!account || !place || PEEK(*place) || entry->size != (uint32_t)entry->size)) return false;
    struct book *book = own_book(tally);
    struct release old = {0, 0, 0};
    bool resizes = entry->kind & FLAG_COMPLETES;
    if (resizes && !release_prepare(&old, tally, book->resized_block, book->resized_word)) return false;

    struct update update;
    if (!update_begin(&update, tally, entry->size - BLOCK_SIZE(old.word))) return false;
    if (resizes) {
        resize_forget(book);
        release_count(&update, &old);
    }
    allocation_count(&update, entry, account, place);
    update_end(update.book);
    count_bytes(rise_of(&update));
    return true;
}

INLINE bool count_free(struct tally *tally, uintptr_t block, bool may_be_unknown) {
    uint64_t *place = place_of(tally, block, false);
    uint64_t word = word_at(place, block);
    struct release release;
    struct update update;
    if (!release_prepare(&release, tally, block, word) || !update_begin(&update, tally, -BLOCK_SIZE(word))) return false;
    if (LIKELY(word)) POKE(*place, 0);
    if (LIKELY(word) || !may_be_unknown) release_count(&update, &release);
    update_end(update.book);
    return true;
}

// Moves a block to the thread's book, since another thread may get its address before the realloc returns.
INLINE bool count_resize_begin(struct tally *tally, uintptr_t block) {
    struct book *book = own_book(tally);
    uint64_t *place = place_of(tally, block, false);
    uint64_t word = word_at(place, block);
    struct update update;
    if (book->resized_block || !update_begin(&update, tally, 0)) return false; // the book has room for one
    if (word) POKE(*place, 0);
    BEFORE_SIGNALS();
    book->resized_block = block;
    book->resized_word = word;
    update_end(update.book);
    return true;
}

// Counts the outcome of a realloc that has made no block to count.
static bool count_resize_end(struct tally *tally, bool failed) {
    struct book *book = own_book(tally);
    struct release old;
    struct update update;
    uint64_t *place = place_of(tally, book->resized_block, false);
    if (!release_prepare(&old, tally, book->resized_block, book->resized_word)) return false;
    if (!update_begin(&update, tally, failed ? 0 : -BLOCK_SIZE(old.word))) return false;
    resize_forget(book);
    if (!failed) release_count(&update, &old);
    else if (old.word && place) STORE(*place, old.word);
    update_end(update.book);
    return true;
}

// Makes one of the calls above, which is given `tally`, for an event without a stack. Is true if that has counted it.
#define TALLIES(call) \
    (self.book && ({ \
         bool outermost = logging_begin(); \
         struct tally *tally = current_tally(); \
         bool is_counted = LIKELY(tally) && call; \
         if (UNLIKELY(!is_counted)) tally_leave(outermost); \
         if (outermost) logging_end(); \
         is_counted; \
     }))

// Sends the thread's previous stack, as a change to the last one that the daemon has had from it.
NOINLINE bool record_previous_stack(const struct entry *entry, uint32_t text_bytes, uint32_t depth, bool cut) {
    struct walk_memory *memory = self.memory;
    uint32_t kept = memory->frames_sent;
    uint64_t *body;
    struct reservation record = record_begin(entry, kept, depth - kept, text_bytes, 0, &body);
    if (!record.words) return false;
    for (uint32_t i = kept; i < depth; i++) POKE(((uint32_t *)body)[i - kept], memory->ids[i]);
    memory->frames_sent = depth;
    ring_commit(record, self.tid, entry->kind | (cut ? FLAG_CUT : 0));
    return true;
}

RARE uint32_t account_open_for_stack(struct tally *tally, uint64_t key, uint32_t depth, bool cut) {
    uint32_t account = account_number(tally);
    if (!account || !record_previous_stack(&(struct entry){RECORD_ACCOUNT, account, 0, NULL}, 0, depth, cut)) return 0;
    account_list(tally, key, account);
    return account;
}

// Makes a walk the thread's previous stack without telling the daemon, and returns its key.
INLINE uint64_t walk_adopt_unsent(struct walk_memory *memory, const struct walk *walk, bool is_reusable) {
    walk_adopt(memory, walk, is_reusable, memory->ids + walk->kept);
    memory->frames_sent = MIN(memory->frames_sent, walk->kept);
    uint64_t key = walk->kept ? memory->keys[walk->kept - 1] : key_with(self.first_key, walk->cut);
    for (uint32_t i = walk->kept; i < walk->kept + walk->fresh; i++) {
        key = key_with(key, memory->ids[i]);
        memory->keys[i] = key;
    }
    return key;
}

// What record_walk does for a thread that has a book. Only a heap block is counted; all else is logged.
INLINE bool count_walk(const struct entry *entry, uint32_t text_bytes, const struct walk *walk, bool is_reusable) {
    struct walk_memory *memory = self.memory;
    struct tally *tally = current_tally();
    uint64_t key = walk_adopt_unsent(memory, walk, is_reusable);
    uint32_t depth = walk->kept + walk->fresh;
    memory->account = 0;
    if (!is_allocation(entry)) return record_previous_stack(entry, text_bytes, depth, walk->cut);
    if (LIKELY(tally)) {
        memory->account = account_find(tally, key);
        if (UNLIKELY(!memory->account)) memory->account = account_open_for_stack(tally, key, depth, walk->cut);
        if (LIKELY(count_allocation(tally, entry, memory->account))) return true;
    }
    tally_leave(true);
    return record_previous_stack(entry, text_bytes, depth, walk->cut);
}
