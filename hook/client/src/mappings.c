// mmap, munmap, mremap, sbrk and System V segments. The calls that libc makes to itself do not come through here.
#include <fcntl.h>

#include "client.h"

// On arm the offset is one word in glibc's mmap and an aligned pair in mmap64 and musl's
// mmap. Passing on three words serves them all.
#ifdef __arm__
#define OFFSET_PARAMETERS long offset, long offset_low, long offset_high
#define OFFSET_ARGUMENTS offset, offset_low, offset_high
#else
#define OFFSET_PARAMETERS long offset
#define OFFSET_ARGUMENTS offset
#endif

#define KEEP_OLD_MAPPING 4 // MREMAP_DONTUNMAP

typedef void *mmap_function(void *hint, size_t length, int protection, int flags, int file, OFFSET_PARAMETERS);

// The program is about to change a range of its memory. If that is in the thread's own
// stack, it is carving other stacks out of it, and what was probed there no longer holds.
static void notice_change(uintptr_t start, size_t length) {
    uintptr_t probed_from = self.stack_floor ? self.stack_floor : self.stack_low;
    if (start >= self.stack_top || start + length <= probed_from) return;
    stack_forget_probes();
    thread_forget_stacks();
}

// Writes a prefix and a number at the end of a buffer, and returns where they begin.
static char *numbered_name(char *end, const char *prefix, unsigned number) {
    char *name = end - 1;
    *name = '\0';
    do {
        *--name = '0' + number % 10;
        number /= 10;
    } while (number);
    for (size_t i = text_length(prefix, SIZE_MAX); i > 0; i--) *--name = prefix[i - 1];
    return name;
}

// Returns the last part of the path of an open file, in the buffer.
static const char *file_name(int file, char *buffer, size_t size) {
    char link[32];
    long length = SYSCALL(SYS_readlinkat, AT_FDCWD, numbered_name(link + sizeof link, "/proc/self/fd/", file), buffer, size - 1);
    if (length < 0) length = 0;
    char *name = buffer + length;
    *name = '\0';
    while (name > buffer && name[-1] != '/') name--;
    return name;
}

// Under a seccomp filter the daemon looks the name up, while we wait with the file still open.
NOINLINE void log_file_mapping(void *start, size_t length, int file) {
    char buffer[512];
    bool asks_daemon = PEEK(setup.confined);
    const char *name = asks_daemon ? numbered_name(buffer + sizeof buffer, "/", file) : file_name(file, buffer, sizeof buffer);
    log_with_stack(RECORD_MMAP_FILE, start, length, name);
    if (asks_daemon) wait_for_daemon();
}

INLINE bool logs_mappings(void) { return thread_ready() && !has_option(OPTION_NO_MAPPINGS); }

// A signal is mostly handled as a system call returns, when the mapping has changed and that
// has not been logged. So the hook's frame is noted, and jumps.c counts a jump out of it as a loss.
// Returns what mapping_call_end is to restore.
INLINE uintptr_t mapping_call_begin(void) {
    uintptr_t outer = self.mapping_call;
    self.mapping_call = (uintptr_t)__builtin_dwarf_cfa();
    BEFORE_SIGNALS();
    return outer;
}

INLINE void mapping_call_end(uintptr_t outer) {
    BEFORE_SIGNALS();
    self.mapping_call = outer;
}

INLINE void log_mapping(void *start, size_t length, int flags, int file) {
    count_bytes(length);
    if (flags & MAP_ANONYMOUS) log_with_stack(RECORD_MMAP, start, length, NULL);
    else log_file_mapping(start, length, file);
}

INLINE void *map_and_log(mmap_function *real, void *hint, size_t length, int protection, int flags, int file, OFFSET_PARAMETERS) {
    if (is_stopped()) return real(hint, length, protection, flags, file, OFFSET_ARGUMENTS);
    if (flags & MAP_FIXED) notice_change((uintptr_t)hint, length);
    uintptr_t outer = mapping_call_begin();
    void *start = real(hint, length, protection, flags, file, OFFSET_ARGUMENTS);
    if (start == MAP_FAILED && give_way_for(length)) start = real(hint, length, protection, flags, file, OFFSET_ARGUMENTS);
    if (start != MAP_FAILED && logs_mappings()) log_mapping(start, length, flags, file);
    mapping_call_end(outer);
    return start;
}

HOOK(void *, mmap, void *hint, size_t length, int protection, int flags, int file, OFFSET_PARAMETERS) {
    return map_and_log(NEXT(mmap), hint, length, protection, flags, file, OFFSET_ARGUMENTS);
}

HOOK(void *, mmap64, void *hint, size_t length, int protection, int flags, int file, OFFSET_PARAMETERS) {
    mmap_function *real = NEXT(mmap64) ? NEXT(mmap64) : NEXT(mmap); // musl has only the latter
    return map_and_log(real, hint, length, protection, flags, file, OFFSET_ARGUMENTS);
}

// As for realloc: the range is free for others before the call returns, and the call can fail.
static bool announce_release(void *start, size_t length) {
    notice_change((uintptr_t)start, length);
    if (!length || !thread_ready_to_release() || has_option(OPTION_NO_MAPPINGS)) return false;
    log_plain(RECORD_RELEASE_BEGIN, start, length);
    return true;
}

INLINE void log_unmapping(bool failed) {
    if (failed) log_plain(RECORD_RELEASE_FAILED, NULL, 0);
    else if (has_option(OPTION_MUNMAP_STACKS)) log_with_stack(RECORD_RELEASE_DONE, NULL, 0, NULL);
    else log_plain(RECORD_RELEASE_DONE, NULL, 0);
}

HOOK(int, munmap, void *start, size_t length) {
    uintptr_t outer = mapping_call_begin();
    bool announced = announce_release(start, length);
    int result = NEXT(munmap)(start, length);
    if (announced && thread_ready_to_release()) log_unmapping(result != 0);
    mapping_call_end(outer);
    return result;
}

INLINE void log_remapping(void *start, size_t length, bool announced) {
    if (start != MAP_FAILED) log_with_stack(RECORD_MMAP | (announced ? FLAG_COMPLETES : 0), start, length, NULL);
    else if (announced) log_plain(RECORD_RELEASE_FAILED, NULL, 0);
}

HOOK(void *, mremap, void *old, size_t old_length, size_t length, int flags, void *target) {
    uintptr_t outer = mapping_call_begin();
    bool announced = !(flags & KEEP_OLD_MAPPING) && announce_release(old, old_length);
    void *start = NEXT(mremap)(old, old_length, length, flags, target);
    bool failed_to_grow = start == MAP_FAILED && length > old_length;
    if (failed_to_grow && give_way_for(length - old_length)) start = NEXT(mremap)(old, old_length, length, flags, target);
    if (logs_mappings()) log_remapping(start, length, announced);
    mapping_call_end(outer);
    return start;
}

// libc's own allocator does not come through here. What anyone else takes from the break counts as a mapping.
HOOK(void *, sbrk, intptr_t increment) {
    char *old_break = NEXT(sbrk)(increment);
    if (!increment || old_break == MAP_FAILED || !thread_ready()) return old_break;
    if (has_option(OPTION_NO_MAPPINGS)) STORE(session.header->has_hidden_break, 1);
    else if (increment > 0) log_with_stack(RECORD_MMAP, old_break, increment, NULL);
    else if (announce_release(old_break + increment, -increment)) log_unmapping(false);
    return old_break;
}

// The daemon looks the size up, while we wait with the segment still attached.
HOOK(void *, shmat, int id, const void *hint, int flags) {
    uintptr_t outer = mapping_call_begin();
    void *start = NEXT(shmat)(id, hint, flags);
    if (start != MAP_FAILED && logs_mappings()) {
        log_with_stack(RECORD_MMAP, start, WHOLE_MAPPING, NULL);
        wait_for_daemon();
    }
    mapping_call_end(outer);
    return start;
}

HOOK(int, shmdt, void *start) {
    uintptr_t outer = mapping_call_begin();
    bool announced = thread_ready_to_release() && !has_option(OPTION_NO_MAPPINGS);
    if (announced) log_plain(RECORD_RELEASE_BEGIN, start, WHOLE_MAPPING);
    int result = NEXT(shmdt)(start);
    if (announced && thread_ready_to_release()) log_unmapping(result != 0);
    mapping_call_end(outer);
    return result;
}
