// Clearing new blocks for a leak check. A block that is reused still holds its former
// owner's pointers wherever the program has not written, and they would hide leaks.
#include "client.h"

// Above this size, most of a block has never been touched, and is to stay so.
#define LARGE_BLOCK 0x20000

// Writes only where it has to, so that untouched pages take no memory.
static void clear_words(uintptr_t from, uintptr_t end) {
    for (uintptr_t *word = (uintptr_t *)from; (uintptr_t)(word + 1) <= end; word++)
        if (PEEK(*word)) POKE(*word, 0);
}

// Clears the resident ones of the next few whole pages. Returns how far it came.
static uintptr_t clear_resident_pages(uintptr_t from, uintptr_t end) {
    unsigned char resident[64];
    uintptr_t page = getauxval(AT_PAGESZ);
    uintptr_t base = from & -page;
    uintptr_t count = MIN((end - base) / page, sizeof resident);
    if (SYSCALL(SYS_mincore, base, count * page, resident) != 0) return from;
    for (uintptr_t i = 0; i < count; i++) {
        uintptr_t next_page = base + (i + 1) * page;
        if (PEEK(resident[i]) & 1) clear_words(from, next_page);
        from = next_page;
    }
    return from;
}

static void clear_range(uintptr_t from, uintptr_t end) {
    from = (from + sizeof from - 1) & -sizeof from;
    while (!setup.confined && from < end && end - from > LARGE_BLOCK) {
        uintptr_t reached = clear_resident_pages(from, end);
        if (reached == from) break;
        from = reached;
    }
    clear_words(from, end);
}
