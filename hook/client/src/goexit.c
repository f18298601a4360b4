// The end of a Go program, whose runtime makes the system call itself. For a leak check, the
// daemon has runtime.exit patched to come here.
//
// That runs on a goroutine's stack, which has no room for us, so the first thread to arrive moves
// to a stack of ours. Go's assembly takes its argument on the stack, and keeps no register.
#include "client.h"
#include "stubs.h"

#define GO_EXIT_STACK 16384

static __attribute__((used, aligned(16))) char go_exit_stack[GO_EXIT_STACK];
static __attribute__((used)) uint32_t go_exit_is_taken;
static __attribute__((used)) void *go_exit_real;

static __attribute__((used)) void before_go_exit(int status) {
    signals_block(); // Go's handlers would not know this stack
    if (owns_address_space()) announce_exit(status & 0xff);
}

#if defined(__x86_64__)
#define GO_EXIT_CODE \
    "mov $1, %eax; xchg %eax, go_exit_is_taken(%rip); test %eax, %eax; jnz 1f\n" \
    "mov 8(%rsp), %edi; mov %rsp, %rbx; lea go_exit_stack + " AS_TEXT(GO_EXIT_STACK) "(%rip), %rsp\n" \
    "call before_go_exit; mov %rbx, %rsp\n" \
    "1: jmp *go_exit_real(%rip)\n"
#elif defined(__aarch64__)
#define GO_EXIT_CODE \
    "hint 34; adrp x9, go_exit_is_taken; add x9, x9, :lo12:go_exit_is_taken; mov w10, 1\n" \
    "0: ldaxr w11, [x9]; stlxr w12, w10, [x9]; cbnz w12, 0b; cbnz w11, 1f\n" \
    "ldr w0, [sp, 8]; mov x19, sp; adrp x9, go_exit_stack; add x9, x9, :lo12:go_exit_stack\n" \
    "add sp, x9, " AS_TEXT(GO_EXIT_STACK) "; bl before_go_exit; mov sp, x19\n" \
    "1: adrp x16, go_exit_real; ldr x16, [x16, :lo12:go_exit_real]; br x16\n"
#else // No code is patched on arm.
#define GO_EXIT_CODE "udf 0\n"
#endif

extern char go_exit_stub[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n.p2align 4\n.type go_exit_stub, %function\ngo_exit_stub:\n" GO_EXIT_CODE
        ".size go_exit_stub, . - go_exit_stub\n.popsection\n");
