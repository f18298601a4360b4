// Signal handlers that jump out of a hook. The hook never finishes, so its event is lost;
// the thread is put right so that no other is.
#include <signal.h>

#include "client.h"

static void abandon_event(void) {
    struct header *header = session.header;
    if (self.writing) { // the daemon has to step over the record
        STORE(header->abandoned_before, LOAD(header->head));
        ADD(header->abandoned_records, 1);
    } else {
        ADD(header->lost, 1);
    }
    self.writing = false;
    tables_end_reading();
    thread_forget_stacks();
    logging_end();
}

static bool may_be_on_signal_stack(void) {
    if (setup.confined) return true;
    stack_t alternate = {.ss_flags = 0};
    SYSCALL(SYS_sigaltstack, 0, &alternate);
    return alternate.ss_flags & SS_ONSTACK;
}

// A hook was entered while the thread was logging. Nearly always a signal handler runs on top of
// that. But one may have left by other means than longjmp, which shows once the same stack is shallower.
RARE bool interrupted_hook_lives(uintptr_t here) {
    bool is_shallower = here >= self.busy && on_probed_stack(here) && on_probed_stack(self.busy);
    if (!is_shallower || may_be_on_signal_stack()) return true;
    abandon_event();
    return false;
}

// Whether a jump stays inside the handler that interrupted a hook, as its buffer then does.
static bool stays_in_handler(const void *buffer) {
    uintptr_t here = (uintptr_t)__builtin_dwarf_cfa();
    uintptr_t at = (uintptr_t)buffer;
    bool shares_the_stack = here < self.busy && on_probed_stack(here);
    return shares_the_stack && at > here && at < self.busy;
}

NOINLINE void before_jump(const void *buffer) {
    if (self.busy && stays_in_handler(buffer)) return;
    // The jump may also leave the real allocator, which an outer call has entered.
    self.inner_slack = 0;
    self.inner_free = NULL;
    self.inner_pool_free = NULL;
    if (self.busy && PEEK(process.state) != UNCONNECTED) abandon_event();
}

#define DEFINE_JUMP(name) \
    HOOK(void, name, void *buffer, int value) { \
        before_jump(buffer); \
        NEXT(name)(buffer, value); \
    }
DEFINE_JUMP(longjmp)
DEFINE_JUMP(_longjmp)
DEFINE_JUMP(siglongjmp)
DEFINE_JUMP(__longjmp_chk)
