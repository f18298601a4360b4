// Giving our address space back to a program that has run into a limit. The recording
// ends there, and the daemon says so; the call that failed is tried again.
#include "client.h"

// An allocator may ask the kernel for this much more than it was asked for.
#define ALLOCATOR_SLACK ((size_t)1 << 20)

static bool can_map(size_t bytes) {
    long address = SYSCALL(NR_MMAP, 0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (FAILED(address)) return false;
    SYSCALL(SYS_munmap, address, bytes);
    return true;
}

static size_t own_bytes(void) {
    size_t bytes = session.mapped_bytes;
    for (const struct walk_memory *memory = LOAD(all_memories); memory; memory = memory->next) bytes += memory->signpost.bytes;
    return bytes;
}

// Returns false if some thread is still logging after about a second.
static bool wait_for_loggers(void) {
    for (int round = 0; round < 1000; round++) {
        nap(MILLISECOND); // also lets the stores of a thread that has just begun reach us
        if (!any_thread_is_logging()) return true;
    }
    return false;
}

// Leaves its gate, which a thread may touch while it is not logging.
static void unmap_tally(void) {
    size_t kept_bytes = session.settings.filter_offset + offsetof(struct tally, spans);
    if (!has_option(OPTION_TALLY) || session.mapped_bytes <= kept_bytes) return;
    SYSCALL(SYS_munmap, session.mapping + kept_bytes, session.mapped_bytes - kept_bytes);
    session.mapped_bytes = kept_bytes;
}

// A program that limits its memory has the tally's back at once. The recording goes on through the ring.
static void give_back_tally(void) {
    if (setup.confined || self.busy || !LOAD(process.tally)) return;
    uint64_t blocked = process_lock();
    tally_close();
    bool was_in_use = EXCHANGE(process.tally, NULL);
    if (was_in_use && wait_for_loggers()) unmap_tally();
    process_unlock(blocked);
}

// Leaves what a hook can touch before it learns that the recording has stopped: the header, the
// filter, and the first page of each thread's memory.
static void unmap_own_memory(void) {
    unmap_tally();
    SYSCALL(SYS_munmap, session.mapping + RING_OFFSET, session.settings.filter_offset - RING_OFFSET);
    session.mapped_bytes = RING_OFFSET;
    uintptr_t page = getauxval(AT_PAGESZ);
    for (struct walk_memory *memory = LOAD(all_memories); memory; memory = memory->next) {
        if (memory->signpost.bytes <= page) continue;
        memory->learned_count = 0;
        memory->max_depth = 0; // so that no thread uses it again
        SYSCALL(SYS_munmap, (char *)memory + page, memory->signpost.bytes - page);
        memory->signpost.bytes = page;
    }
}

static void stop_and_unmap(void) {
    static struct header of_stopped_daemon;
    struct header *shared = session.header;
    recording_stop();
    STORE(session.header, &of_stopped_daemon);
    // Once no thread can raise the limit any more, none can reserve a record below it.
    bool is_unused = wait_for_loggers();
    STORE(session.limit, PEEK(of_stopped_daemon.head));
    if (is_unused && wait_for_loggers() && !LOAD(has_unlisted_thread)) unmap_own_memory();
    session.gave_way = true;
    STORE(shared->ending, GAVE_WAY);
}

// Returns whether the client has given its memory back, now or before.
static bool give_way(void) {
    if (setup.confined || self.busy) return false;
    uint64_t blocked = process_lock();
    if (LOAD(process.state) == RECORDING) stop_and_unmap();
    bool gave_way = session.gave_way;
    process_unlock(blocked);
    return gave_way;
}

// Takes a request for memory that has failed, and returns whether it is worth another try.
// The recording goes on if room was not what it lacked, or if ours would not be enough.
RARE bool give_way_for(size_t bytes) {
    if (setup.confined || bytes > SIZE_MAX / 2) return false;
    if (LOAD(process.state) == RECORDING) {
        if (can_map(bytes + ALLOCATOR_SLACK)) return false;
        size_t ours = own_bytes();
        if (bytes > ours && !can_map(bytes - ours)) return false;
    }
    return give_way();
}
