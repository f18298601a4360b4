// What the daemon calls, through ptrace, in a process that it has loaded us into.
// There is no socket, so namespaces do not matter: the process makes the shared file,
// and the daemon opens it through /proc. Each function returns a negative errno on failure.
#include <sys/file.h>

#include "client.h"

static bool word_equals(const void *word, uint32_t value) {
    long no_time[2] = {0, 0};
    return SYSCALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, no_time) == -ETIMEDOUT;
}

// Readies the threads of an earlier recording for a new one, unless one is still logging.
// They may end meanwhile, so only the kernel touches their thread-locals.
static bool threads_reset(void) {
    for (struct walk_memory *memory = LOAD(all_memories); memory; memory = memory->next) {
        struct thread *thread = memory->owner;
        if (SYSCALL(SYS_tgkill, session.pid, memory->tid, 0) || !word_equals(&thread->mark, (uintptr_t)thread ^ MARK_MAGIC)) continue;
        if (!word_equals(&thread->busy, 0)) return false;
        kernel_updates(&thread->countdown, FUTEX_OP_SET); // or it would skip blocks that it has not sampled
    }
    return true;
}

static void shared_file_release(void) {
    if (session.header && session.pid == SYSCALL(SYS_getpid)) session_abandon(MAP_FIXED);
}

// A child keeps the hooks, which pass calls on: it may have inherited the loader's lock taken.
static void detach_if_orphaned(void) {
    if (!session.injected || !PEEK(session.orphaned) || session.pid != SYSCALL(SYS_getpid) || PEEK(process.lock)) return;
    uint64_t blocked = signals_block();
    if (__atomic_exchange_n(&session.orphaned, false, __ATOMIC_SEQ_CST)) {
        patch_all(true, false);
        shared_file_release();
    }
    signals_restore(blocked);
}

// Returns a new shared file, locked as hook/native.go expects.
EXPORT long nativehook_prepare_v1(void) {
    if (LOAD(process.state) == RECORDING && daemon_is_there()) return -EBUSY;
    patch_all(true, true);
    if (!threads_reset()) return -EAGAIN;
    dl_iterate_phdr(find_redirections, &(bool){true});
    if (!redirections[0].real) return -ENOTSUP; // the program has its own malloc
    operators_setup();
    setup.operators_stay = true; // a search would now find our own
    long file = SYSCALL(SYS_memfd_create, "nativehook", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0) SYSCALL(SYS_flock, file, LOCK_EX);
    return file;
}

// Ends the recording that nativehook_attach_v1 returned this number for.
EXPORT long nativehook_detach_v1(long generation) {
    if (generation != (long)session.generation) return 0;
    recording_stop();
    bool restored = patch_all(true, true);
    shared_file_release();
    return restored ? 0 : -EACCES;
}

// Starts recording into the file, which it closes. daemon_pid is 0 in another pid namespace.
EXPORT long nativehook_attach_v1(long file, long bytes, long daemon_pid) {
    uint64_t blocked = process_lock();
    shared_file_release();
    // A hook of the last recording may still touch its mapping, so that is reused and never unmapped.
    bool reusable = session.pid == SYSCALL(SYS_getpid) && session.mapped_bytes == (size_t)bytes;
    bool open = session_map(file, bytes, reusable ? session.header : NULL);
    process_unlock(blocked);
    if (!open) return -ENOMEM;
    session.header->has_older_blocks = true;
    session.daemon_pid = daemon_pid;
    // Logging starts only when every call is redirected, or a block's free could go unseen.
    if (!patch_all(false, true)) return nativehook_detach_v1(session.generation), -EACCES;
    exit_hook_install();
    blocked = process_lock();
    session_start();
    process_unlock(blocked);
    return session.generation;
}
