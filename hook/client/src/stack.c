// Which stack memory can be read. Asking libc for a thread's bounds would allocate
// and lock, so we find them out: a thread's own stack ends at its thread-locals (or
// for the main thread at the auxiliary vector), and reaches down as far as every page
// between can be read. Any other stack, such as a coroutine's, can vanish at any time,
// and is probed again for each event.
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

static void stack_setup(void) {
    uintptr_t top = (int)self.tid == setup.pid ? getauxval(AT_RANDOM) : (uintptr_t)&self;
    self.stack_top = top & ~(uintptr_t)7;
    self.stack_low = top & ~(PAGE - 1);
}

RARE bool own_stack_grow(uintptr_t sp) {
    uintptr_t page = sp & ~(PAGE - 1);
    if (sp < self.stack_floor || self.stack_low - sp > LONGEST_STRIDE) return false;
    uintptr_t end = readable_end(page + PAGE, self.stack_low);
    if (end < self.stack_low) self.stack_floor = end;
    else self.stack_low = page;
    return self.stack_low == page;
}

INLINE bool on_own_stack(uintptr_t sp) { return sp < self.stack_top && (sp >= self.stack_low || own_stack_grow(sp)); }

INLINE uintptr_t page_end(uintptr_t address) { return (address | (PAGE - 1)) + 1; }
