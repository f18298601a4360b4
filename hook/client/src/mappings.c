// mmap, munmap and mremap. The calls that libc makes to itself do not come through here.
// Each is declared under another name, since libc's headers redirect or vary the real ones.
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

typedef void *mmap_function(void *hint, size_t length, int protection, int flags, int file, OFFSET_PARAMETERS);

NOINLINE void log_file_mapping(void *start, size_t length, int file) {
    char link[32], path[512], *digits = link + sizeof link - 1;
    *digits = '\0';
    for (unsigned rest = file; !*digits || rest; rest /= 10) *--digits = '0' + rest % 10;
    static const char directory[] = "/proc/self/fd/";
    for (size_t i = sizeof directory - 1; i; i--) *--digits = directory[i - 1];
    long name = SYSCALL(SYS_readlinkat, AT_FDCWD, digits, path, sizeof path - 1);
    if (name < 0) name = 0;
    path[name] = '\0';
    while (name && path[name - 1] != '/') name--;
    log_with_stack(RECORD_MMAP_FILE, start, length, path + name);
}

INLINE void *log_mapping(void *start, size_t length, int flags, int file) {
    if (start == MAP_FAILED || !thread_ready() || has_option(OPTION_NO_MAPPINGS)) return start;
    if (flags & MAP_ANONYMOUS) log_with_stack(RECORD_MMAP, start, length, NULL);
    else log_file_mapping(start, length, file);
    return start;
}

#define DEFINE_MMAP(name) \
    EXPORT mmap_function hooked_##name __asm__(#name); \
    void *hooked_##name(void *hint, size_t length, int protection, int flags, int file, OFFSET_PARAMETERS) { \
        mmap_function *real = next_definition(&next.name) ? next.name : next.mmap; \
        return log_mapping(real(hint, length, protection, flags, file, OFFSET_ARGUMENTS), length, flags, file); \
    }
DEFINE_MMAP(mmap)
DEFINE_MMAP(mmap64)

// As for realloc: the range is free for others before the call returns, and the call can fail.
static bool announce_release(void *start, size_t length) {
    if (!length || !thread_ready_to_release() || has_option(OPTION_NO_MAPPINGS)) return false;
    log_plain(&(struct entry){RECORD_RELEASE_BEGIN, (uintptr_t)start, length, NULL});
    return true;
}

EXPORT int hooked_munmap(void *start, size_t length) __asm__("munmap");
int hooked_munmap(void *start, size_t length) {
    bool announced = announce_release(start, length);
    int result = NEXT(munmap)(start, length);
    if (!announced || !thread_ready_to_release()) return result;
    if (result == 0 && has_option(OPTION_MUNMAP_STACKS)) log_with_stack(RECORD_RELEASE_DONE, NULL, 0, NULL);
    else log_plain(&(struct entry){result == 0 ? RECORD_RELEASE_DONE : RECORD_RELEASE_FAILED, 0, 0, NULL});
    return result;
}

EXPORT void *hooked_mremap(void *old, size_t old_length, size_t length, int flags, void *target) __asm__("mremap");
void *hooked_mremap(void *old, size_t old_length, size_t length, int flags, void *target) {
    const int keep_old = 4; // MREMAP_DONTUNMAP
    bool announced = !(flags & keep_old) && announce_release(old, old_length);
    void *start = NEXT(mremap)(old, old_length, length, flags, target);
    if (!thread_ready() || has_option(OPTION_NO_MAPPINGS)) return start;
    if (start != MAP_FAILED) log_with_stack(RECORD_MMAP | (announced ? FLAG_COMPLETES : 0), start, length, NULL);
    else if (announced) log_plain(&(struct entry){RECORD_RELEASE_FAILED, 0, 0, NULL});
    return start;
}
