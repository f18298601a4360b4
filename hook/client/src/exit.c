// The end of an address space. It waits there for the daemon, which takes a census of its
// resident memory and, if that was asked for, checks it for leaks.
#include "client.h"

#define UNKNOWN_STATUS (-1)

// A leak check stops this thread to scan memory while it is still whole. That time
// counts as one round, so only a daemon that does nothing is given up on.
static void wait_for_leak_check(uint32_t resumes) {
    uint32_t *word = &session.header->resumes;
    for (uint32_t waited = 0; waited < session.settings.patience_ms && LOAD(*word) == resumes && daemon_is_there(); waited += WAIT_ROUND_MS)
        futex_wait(word, resumes, WAIT_ROUND_MS * MILLISECOND);
}

// Logs a RECORD_EXITING or a RECORD_LEAVING. Unlike an event, that is worth waiting for room.
NOINLINE void announce_end(uint32_t kind, size_t detail) {
    struct registers registers;
    capture_registers(&registers);
    if (LOAD(process.state) != RECORDING) return;
    if (kind == RECORD_EXITING) tally_close(); // so that the last census has every block
    if (!has_option(OPTION_WAIT_AT_EXIT | OPTION_CENSUS)) {
        log_plain(kind, NULL, detail);
        return;
    }
    bool is_checked = has_option(OPTION_WAIT_AT_EXIT);
    uint32_t resumes = LOAD(session.header->resumes);
    bool outermost = logging_begin();
    bool announced = wait_for_daemon() && record_and_wait(&(struct entry){kind, is_checked ? (uintptr_t)&registers : 0, detail, NULL});
    if (outermost) logging_end();
    if (announced && is_checked) wait_for_leak_check(resumes);
}

INLINE void announce_exit(int status) { announce_end(RECORD_EXITING, status == UNKNOWN_STATUS ? 0 : 1 + (status & 0xff)); }

// glibc passes the status to a handler, and musl does not.
static void at_exit(__attribute__((unused)) void *argument, int status) { announce_exit(loader.size ? status & 0xff : UNKNOWN_STATUS); }

// Registered at start, and for no library, it runs after every destructor and every other handler.
static void exit_hook_install(void) {
    if (setup.has_exit_hook) return;
    int (*on_exit)(void (*)(void *, int), void *, void *) = find_symbol("__cxa_atexit");
    int (*on_quick_exit)(void (*)(void *, int), void *) = find_symbol(loader.size ? "__cxa_at_quick_exit" : "at_quick_exit");
    if (on_exit) setup.has_exit_hook = on_exit(at_exit, NULL, NULL) == 0;
    if (on_quick_exit) on_quick_exit(at_exit, NULL);
}

// A child of vfork shares our memory, and its end is not ours. Only a system call tells it from its parent.
static bool owns_address_space(void) {
    return LOAD(process.state) == RECORDING && !PEEK(setup.confined) && SYSCALL(SYS_getpid) == session.settings.pid;
}

HOOK(void, _exit, int status) {
    if (owns_address_space()) announce_exit(status & 0xff);
    NEXT(_exit)(status);
}

HOOK(void, _Exit, int status) {
    if (owns_address_space()) announce_exit(status & 0xff);
    NEXT(_Exit)(status);
}

// These two go around a call that ends the address space unless it fails.
static void leaving(bool is_exec) {
    if (owns_address_space()) announce_end(RECORD_LEAVING, is_exec);
}

static void staying(void) {
    if (owns_address_space()) log_plain(RECORD_STAYING, NULL, 0);
}

// libc ends the first parent by itself.
HOOK(int, daemon, int keeps_directory, int keeps_files) {
    leaving(false);
    int result = NEXT(daemon)(keeps_directory, keeps_files);
    if (result != 0) staying();
    return result;
}
