// What the daemon calls, through ptrace, in a process that it has loaded us into. It has
// made the calling thread take the loader's lock, so no library comes or goes meanwhile.
//
// There is no socket, so namespaces do not matter: the process makes the shared file,
// and the daemon opens it through /proc. Each function returns a negative errno on failure.
#include <sys/file.h>

#include "client.h"

// A thread that went on counting down from an earlier recording would skip blocks that it has not sampled.
static void countdowns_reset(void) {
    for (struct walk_memory *memory = LOAD(all_memories); memory; memory = memory->next)
        if (owner_lives(memory)) kernel_updates(&memory->owner->countdown, FUTEX_OP_SET);
}

// A forked child has its parent's session, but not its mapping.
static bool has_own_mapping(void) { return session.mapping && session.settings.pid == SYSCALL(SYS_getpid); }

static void shared_file_release(void) {
    if (has_own_mapping()) session_abandon(MAP_FIXED);
    board_abandon();
    setup.daemon_length = 0;
}

// Lets children find the daemon. They keep the board, so it needs an opening of the file that has no lock.
static void family_join(int file) {
    char path[48];
    int unlocked = SYSCALL(SYS_openat, AT_FDCWD, numbered_name(path + sizeof path, "/proc/thread-self/fd/", file), O_RDWR | O_CLOEXEC);
    if (unlocked < 0) return;
    board_map(unlocked, session.settings.board_offset);
    SYSCALL(SYS_close, unlocked);
    if (board_is_open()) set_daemon_name(board->daemon_name);
}

// A child keeps the hooks, which pass calls on: it may have inherited the loader's lock taken.
static void detach_if_orphaned(void) {
    if (!setup.injected || !PEEK(session.orphaned) || !has_own_mapping() || PEEK(process.lock)) return;
    uint64_t blocked = signals_block();
    bool is_first = EXCHANGE(session.orphaned, false);
    if (is_first) {
        patch_all(TO_REAL, false);
        shared_file_release();
    }
    signals_restore(blocked);
}

// Returns a new shared file, locked as hook/native.go expects. The caller closes it.
EXPORT long nativehook_prepare_v1(void) {
    if (LOAD(process.state) == RECORDING && daemon_is_there()) return -EBUSY;
    patch_all(TO_REAL, true); // an earlier recording may have left its hooks
    if (any_thread_is_logging()) return -EAGAIN;
    countdowns_reset();
    if (!find_redirections()) return -ENOTSUP; // the program has its own malloc
    operators_setup();
    setup.operators_stay = true; // a search would now find our own
    long file = SYSCALL(SYS_memfd_create, "nativehook", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0) SYSCALL(SYS_flock, file, LOCK_EX);
    return file;
}

// Ends the recording that nativehook_attach_v1 returned this number for. A forked child has
// no such number: 0 stands for any recording that its daemon has stopped.
EXPORT long nativehook_detach_v1(long generation) {
    bool is_meant = generation ? generation == (long)session.generation : has_own_mapping() && !LOAD(session.header->running);
    if (!is_meant) return 0;
    recording_stop();
    bool restored = patch_all(TO_REAL, true);
    shared_file_release();
    return restored ? 0 : -EACCES;
}

static bool session_remap(int file, uint32_t bytes) {
    uint64_t blocked = process_lock();
    shared_file_release();
    // A hook of the last recording may still touch its mapping, so that is reused and never unmapped.
    bool is_reusable = has_own_mapping() && session.mapped_bytes == bytes;
    bool mapped = session_map(file, bytes, is_reusable ? session.mapping : NULL);
    process_unlock(blocked);
    return mapped;
}

// Starts recording into the file. daemon_pid is 0 in another pid namespace.
EXPORT long nativehook_attach_v1(long file, long bytes, long daemon_pid) {
    if (!session_remap(file, bytes)) return -ENOMEM;
    session.daemon_pid = daemon_pid;
    // Logging starts only when every call is redirected, or a block's free could go unseen.
    if (!patch_all(TO_HOOKS, true)) {
        nativehook_detach_v1(session.generation);
        return -EACCES;
    }
    exit_hook_install();
    if (session.settings.board_offset) family_join(file);
    uint64_t blocked = process_lock();
    session_start();
    process_unlock(blocked);
    return session.generation;
}
