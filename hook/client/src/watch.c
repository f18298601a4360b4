// Calls that allocate nothing, but change what the client has to know: names, a
// seccomp filter, memory that can no longer be read, and limits on memory.
#include <sys/prctl.h>
#include <sys/resource.h>

#include "client.h"

#define SET_MAPPING_NAME 0x53564d41 // PR_SET_VMA
#define INSTALL_GUARD 102           // MADV_GUARD_INSTALL

// A thread that has been joined lingers in the kernel, while a new one has its pthread_t already.
static bool belongs_to(const struct walk_memory *memory, void *thread) {
    if (memory->pthread != thread || thread_is_gone(session.settings.pid, memory->tid)) return false;
    int clock = 0;
    bool knows_id = setup.pthread_getcpuclockid && setup.pthread_getcpuclockid(thread, &clock) == 0;
    return !knows_id || (uint32_t) ~(clock >> 3) == memory->tid;
}

HOOK(int, pthread_setname_np, void *thread, const char *name) {
    int error = NEXT(pthread_setname_np)(thread, name);
    if (error || !thread_ready()) return error;
    // A thread that has no memory yet will read its name at its first event.
    for (struct walk_memory *memory = LOAD(all_memories); memory; memory = memory->next)
        if (belongs_to(memory, thread)) thread_name_send(memory->tid, name);
    return 0;
}

// Giving up new privileges is the usual step before a filter, which may then be set in any way.
static void notice_prctl(long option) {
    if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS) STORE(setup.confined, true);
}

HOOK(int, prctl, int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
    notice_prctl(option);
    int result = NEXT(prctl)(option, a, b, c, d);
    if (result != 0) return result;
    if (option == PR_SET_NAME && thread_ready()) thread_name_send(self.tid, (const char *)a);
    if (option == SET_MAPPING_NAME && logs_mappings())
        log_plain_for(self.tid, &(struct entry){RECORD_NAME_MAPPING, b, c, (const char *)d}, LONGEST_TEXT);
    return result;
}

// On arm a pair of words may need padding before it, so there is room for one more.
#ifdef __arm__
#define LAST_PARAMETERS long f, long g
#define LAST_ARGUMENTS f, g
#else
#define LAST_PARAMETERS long f
#define LAST_ARGUMENTS f
#endif

HOOK(long, syscall, long number, long a, long b, long c, long d, long e, LAST_PARAMETERS) {
    if (number == SYS_seccomp) STORE(setup.confined, true);
    if (number == SYS_prctl) notice_prctl((int)a);
    if (number == SYS_mprotect || number == SYS_munmap || number == SYS_madvise) notice_change(a, b);
    return NEXT(syscall)(number, a, b, c, d, e, LAST_ARGUMENTS);
}

HOOK(int, mprotect, void *start, size_t length, int protection) {
    notice_change((uintptr_t)start, length);
    if (protection & PROT_READ || is_stopped()) return NEXT(mprotect)(start, length, protection);
    // The range may hold unwind tables: see read_loaded_rule.
    ADD(process.hiding_memory, 1);
    if (!self.reading_tables) wait_for_zero(&process.reading_tables);
    int result = NEXT(mprotect)(start, length, protection);
    ADD(process.hiding_memory, -1);
    return result;
}

HOOK(int, madvise, void *start, size_t length, int advice) {
    if (advice == INSTALL_GUARD) notice_change((uintptr_t)start, length);
    return NEXT(madvise)(start, length, advice);
}

static void notice_limit(void) {
    STORE(has_set_limit, true);
    if (PEEK(process.state) != RECORDING) return;
    careful_calls_choose();
    give_back_tally();
}

// Locking all memory fails if the whole address space, with our part, is above the limit.
HOOK(int, mlockall, int flags) {
    notice_limit();
    int result = NEXT(mlockall)(flags);
    if (result == 0 || errno != ENOMEM || !give_way()) return result;
    return NEXT(mlockall)(flags);
}

#define DEFINE_LIMITERS(set_own, set_any) \
    HOOK(int, set_own, int resource, const void *limit) { \
        if (resource == RLIMIT_AS) notice_limit(); \
        return NEXT(set_own) ? NEXT(set_own)(resource, limit) : NEXT(setrlimit)(resource, limit); \
    } \
    HOOK(int, set_any, int pid, int resource, const void *limit, void *old) { \
        if (resource == RLIMIT_AS && limit) notice_limit(); \
        return NEXT(set_any) ? NEXT(set_any)(pid, resource, limit, old) : NEXT(prlimit)(pid, resource, limit, old); \
    }
DEFINE_LIMITERS(setrlimit, prlimit)
DEFINE_LIMITERS(setrlimit64, prlimit64) // musl has only the former
