// Signal handlers that jump out of a hook. The hook never finishes, so its event is counted
// as lost; the thread is put right so that no other is.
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
    tally_abandon();
    self.writing = false;
    tables_end_reading();
    thread_forget_stacks();
    logging_end();
}

static stack_t signal_stack(void) {
    stack_t alternate = {.ss_flags = 0};
    SYSCALL(SYS_sigaltstack, 0, &alternate);
    return alternate;
}

static bool may_be_on_signal_stack(void) { return setup.confined || signal_stack().ss_flags & SS_ONSTACK; }

// A hook was entered while the thread was logging. Nearly always a signal handler runs on top of
// that. But one may have left by other means than longjmp, which shows once the same stack is shallower.
RARE bool interrupted_hook_lives(uintptr_t here) {
    bool is_shallower = here >= self.busy && on_probed_stack(here) && on_probed_stack(self.busy);
    if (!is_shallower || may_be_on_signal_stack()) return true;
    abandon_event();
    return false;
}

// Returns where the frames end of a handler that interrupted the hook at `hook`, or 0 if that is unknown.
static uintptr_t handler_frames_end(uintptr_t here, uintptr_t hook) {
    if (here < hook && on_own_stack(here)) return hook;
    if (setup.confined) return 0;
    stack_t alternate = signal_stack();
    uintptr_t bottom = (uintptr_t)alternate.ss_sp;
    bool changed_stacks = alternate.ss_flags & SS_ONSTACK && hook - bottom >= alternate.ss_size;
    return changed_stacks ? bottom + alternate.ss_size : hook;
}

// Whether a jump leaves a hook that is under way. One that stays in the handler has its buffer there.
static bool leaves_hook(const void *buffer, uintptr_t hook) {
    if (!hook) return false;
    uintptr_t here = (uintptr_t)__builtin_dwarf_cfa();
    uintptr_t at = (uintptr_t)buffer;
    return at < here || at >= handler_frames_end(here, hook);
}

NOINLINE void before_jump(const void *buffer) {
    if (self.busy && !leaves_hook(buffer, self.busy)) return;
    // The jump may also leave the real allocator, which an outer call has entered.
    if (self.inner_free) tally_close(); // a book would keep the block of a realloc for ever
    self.inner_slack = 0;
    self.inner_free = NULL;
    self.inner_pool_free = NULL;

    bool leaves_mapping_call = leaves_hook(buffer, self.mapping_call);
    if (leaves_mapping_call) self.mapping_call = 0;
    uint32_t state = LOAD(process.state);
    if (self.busy && state != UNCONNECTED) abandon_event();
    else if (leaves_mapping_call && state == RECORDING && !has_option(OPTION_NO_MAPPINGS)) ADD(session.header->lost, 1);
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
