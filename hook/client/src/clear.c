// Clearing new blocks for a leak check. A block that is reused still holds its former
// owner's pointers wherever the program has not written, and they would hide leaks.
// These functions take the place of the real ones in `next`, so the hooks pay nothing
// when there is no check.
#include "client.h"

#define CLEARED(X) X(malloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign)

static struct {
    CLEARED(DECLARE)
    size_t (*usable_size)(void *); // null unless it belongs to the same allocator
} uncleared;

EXPORT void *malloc(size_t size);
EXPORT void *realloc(void *old, size_t size);
EXPORT void *aligned_alloc(size_t alignment, size_t size);
EXPORT void *memalign(size_t alignment, size_t size);
EXPORT int posix_memalign(void **result, size_t alignment, size_t size);

#define UNCLEARED(name) ((__typeof__(&name))uncleared.name)

static void clear_words(uintptr_t from, uintptr_t end) {
    for (uintptr_t *word = (uintptr_t *)from; (uintptr_t)(word + 1) <= end; word++)
        if (PEEK(*word)) POKE(*word, 0);
}

// Clears a block from an offset to its very end, which a later realloc may bring into use.
static void *clear_block(void *block, size_t offset, size_t size) {
    if (!block || PEEK(process.state) != RECORDING) return block;
    uintptr_t from = (uintptr_t)block + ((offset + sizeof from - 1) & -sizeof from);
    uintptr_t end = (uintptr_t)block + (uncleared.usable_size ? uncleared.usable_size(block) : size);
    // Most of a large block has never been touched, and is to stay so.
    unsigned char resident[64];
    while (from < end && end - from > 0x20000) {
        uintptr_t page = getauxval(AT_PAGESZ), base = from & -page, count = (end - base) / page;
        if (count > sizeof resident) count = sizeof resident;
        if (!count || SYSCALL(SYS_mincore, base, count * page, resident)) break;
        for (uintptr_t i = 0; i < count; from = base + ++i * page)
            if (PEEK(resident[i]) & 1) clear_words(from, base + (i + 1) * page);
    }
    clear_words(from, end);
    return block;
}

static void *clearing_malloc(size_t size) { return clear_block(UNCLEARED(malloc)(size), 0, size); }

static void *clearing_realloc(void *old, size_t size) {
    size_t kept = !old ? 0 : uncleared.usable_size ? uncleared.usable_size(old) : size;
    return clear_block(UNCLEARED(realloc)(old, size), kept, size);
}

static void *clearing_aligned_alloc(size_t alignment, size_t size) { return clear_block(UNCLEARED(aligned_alloc)(alignment, size), 0, size); }

static void *clearing_memalign(size_t alignment, size_t size) { return clear_block(UNCLEARED(memalign)(alignment, size), 0, size); }

static int clearing_posix_memalign(void **result, size_t alignment, size_t size) {
    int error = UNCLEARED(posix_memalign)(result, alignment, size);
    if (!error) clear_block(*result, 0, size);
    return error;
}

static int find_usable_size(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    if (module_symbol(module, "malloc") != uncleared.malloc) return 0;
    uncleared.usable_size = module_symbol(module, "malloc_usable_size");
    return 1;
}

static void clearing_setup(void) {
#define KEEP(name) uncleared.name = next.name;
    CLEARED(KEEP)
    dl_iterate_phdr(find_usable_size, NULL);
}

static void clearing_set(bool on) {
#define CHOOSE(name) if (uncleared.name) STORE(next.name, on ? (void *)clearing_##name : uncleared.name);
    CLEARED(CHOOSE)
}
