// Which of an app's addresses hold code. Its loader maps and unmaps libraries through our hooks.
#include "client.h"

// From the maps that were last sent. Any that do not fit are joined with the last.
static struct {
    struct {
        uintptr_t start, end;
    } ranges[4096];
    uint32_t count;
    // Of the line that is being read.
    uintptr_t numbers[2];
    uint32_t field;
} code;

static void code_range_add(uintptr_t start, uintptr_t end) {
    if (code.count < COUNT(code.ranges)) POKE(code.ranges[code.count++].start, start);
    POKE(code.ranges[code.count - 1].end, end);
}

// Takes a part of the maps, under process_lock. A line begins "START-END r-xp ".
static void code_ranges_read(const char *text, long bytes, size_t offset) {
    enum { START, END, PERMISSIONS };
    if (offset == 0) code.count = code.field = code.numbers[START] = code.numbers[END] = 0;
    for (const char *c = text; c < text + bytes; c++) {
        if (*c == '\n') code.field = code.numbers[START] = code.numbers[END] = 0;
        else if (*c == ' ' || (*c == '-' && code.field == START)) code.field++;
        else if (code.field < PERMISSIONS) code.numbers[code.field] = code.numbers[code.field] << 4 | (*c <= '9' ? *c - '0' : *c - 'a' + 10);
        else if (code.field == PERMISSIONS && *c == 'x') code_range_add(code.numbers[START], code.numbers[END]);
    }
}

static bool overlaps_code(uintptr_t start, size_t length) {
    uint32_t count = PEEK(code.count);
    uint32_t first = 0; // the first range that ends above `start`
    for (uint32_t end = count; first < end;) {
        uint32_t middle = (first + end) / 2;
        if (PEEK(code.ranges[middle].end) <= start) first = middle + 1;
        else end = middle;
    }
    return first < count && PEEK(code.ranges[first].start) < start + length;
}

// Whether the daemon may have rules for a range. It takes the lock only if the list was being written.
static bool holds_code(const void *start, size_t length) {
    uint32_t epoch = LOAD(session.epoch);
    bool was_unlocked = !LOAD(process.lock);
    bool holds = overlaps_code((uintptr_t)start, length);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (was_unlocked && epoch == PEEK(session.epoch)) return holds;
    uint64_t blocked = process_lock();
    holds = overlaps_code((uintptr_t)start, length);
    process_unlock(blocked);
    return holds;
}
