// Which stack memory can be read.
//
// Asking libc for a thread's bounds would allocate and lock, so we find them out. A thread's
// own stack ends at its thread-locals, or for the main thread at the auxiliary vector, and
// reaches down as far as every page between can be read:
//
//   stack_top    the end of the own stack
//   stack_low    down to here, every page could be read when it was probed
//   stack_floor  a page that could not, so that nothing below it is worth probing
//
// The program can make holes in that range at any time, as it does when it carves coroutines'
// stacks out of it. So the bounds only say where a walk may follow live frames without a probe.
// Whatever else is read, such as a copy of the stack or any other stack, is probed each time.
#include "client.h"

__asm__(".pushsection .text\n.p2align 4\n.type capture_registers, %function\ncapture_registers:\n"
        CAPTURE_FUNCTION(CAPTURE_CODE) ".size capture_registers, . - capture_registers\n.popsection\n");

// The kernel keeps more room than this between the main stack and any other mapping.
#define LONGEST_STRIDE ((uintptr_t)100 << 20)

// The kernel reads the signal set before it finds the request invalid.
static bool is_readable(uintptr_t address) { return SYSCALL(SYS_rt_sigprocmask, -1, address, 0, 8) == -EINVAL; }

// Returns the first page from `known` on that cannot be read, or else `wanted`, rounded up.
static uintptr_t readable_end(uintptr_t known, uintptr_t wanted) {
    while (known && known < wanted && is_readable(known)) known += PAGE;
    return known;
}

static void stack_forget_probes(void) {
    self.stack_low = page_start(self.stack_top);
    self.stack_floor = 0;
}

static void stack_setup(bool is_main) {
    uintptr_t top = is_main ? getauxval(AT_RANDOM) : ABOVE_STACK();
    self.stack_top = top & ~(uintptr_t)7;
    stack_forget_probes();
}

// Returns whether the own stack reaches down to sp.
RARE bool own_stack_grow(uintptr_t sp) {
    if (sp < self.stack_floor || self.stack_low - sp > LONGEST_STRIDE) return false;
    uintptr_t end = readable_end(page_end(sp), self.stack_low);
    if (end < self.stack_low) {
        self.stack_floor = end;
        return false;
    }
    self.stack_low = page_start(sp);
    return true;
}

INLINE bool on_probed_stack(uintptr_t sp) { return sp - self.stack_low < self.stack_top - self.stack_low; }

INLINE bool on_own_stack(uintptr_t sp) { return on_probed_stack(sp) || (sp < self.stack_low && own_stack_grow(sp)); }
