// The end of a process. It waits there for the daemon, which takes a census of its resident
// memory and, if that was asked for, checks it for leaks.
#include "client.h"

// Tells the daemon where the registers are saved, if they are. Unlike an event, this is worth waiting for room.
static bool announce_exit(const struct registers *registers) {
    bool outermost = logging_begin();
    bool announced = wait_for_daemon() && record_and_wait(&(struct entry){RECORD_EXITING, (uintptr_t)registers, 0, NULL});
    if (outermost) logging_end();
    return announced;
}

static void wait_for_census(void) {
    if (LOAD(process.state) == RECORDING && has_option(OPTION_CENSUS)) announce_exit(NULL);
}

// A leak check stops this thread to scan memory while it is still whole. That time
// counts as one round, so only a daemon that does nothing is given up on.
static void wait_at_exit(__attribute__((unused)) void *argument) {
    struct registers registers;
    capture_registers(&registers);
    if (!has_option(OPTION_WAIT_AT_EXIT)) {
        wait_for_census();
        return;
    }
    if (LOAD(process.state) != RECORDING || !announce_exit(&registers)) return;
    for (uint32_t waited = 0; waited < session.settings.patience_ms && daemon_is_there(); waited += WAIT_ROUND_MS)
        futex_wait(&session.header->running, 1, WAIT_ROUND_MS * MILLISECOND);
}

// Registered at start, and for no library, it runs after every destructor.
static void exit_hook_install(void) {
    if (!has_option(OPTION_WAIT_AT_EXIT | OPTION_CENSUS) || setup.waits_at_exit) return;
    int (*at_exit)(void (*)(void *), void *, void *) = find_symbol("__cxa_atexit");
    if (at_exit) setup.waits_at_exit = at_exit(wait_at_exit, NULL, NULL) == 0;
}

// A child of vfork shares our memory, and its exit is not ours. Only a system call tells it from its parent.
static void before_quick_exit(void) {
    if (LOAD(process.state) != RECORDING || PEEK(setup.confined)) return;
    if (SYSCALL(SYS_getpid) == session.settings.pid) wait_for_census();
}

HOOK(void, _exit, int status) {
    before_quick_exit();
    NEXT(_exit)(status);
}

HOOK(void, _Exit, int status) {
    before_quick_exit();
    NEXT(_Exit)(status);
}
