// All that depends on the processor. System calls go straight to the kernel, so
// they take no lock, leave errno alone, and are not cancellation points.
#ifndef NATIVEHOOK_ARCH_H
#define NATIVEHOOK_ARCH_H

#include <elf.h>
#include <stdint.h>
#include <sys/syscall.h>

#if defined(__x86_64__)

#define MACHINE EM_X86_64
#define VDSO_CLOCK "__vdso_clock_gettime"
#define FRAME_POINTERS 1 // rbp
#define OTHER_REGISTERS 5 // rbx, r12 to r15
#define CYCLES __builtin_ia32_rdtsc
#define DWARF_FP 6
#define DWARF_SP 7
#define DWARF_RA 16

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}

#define CAPTURE_CODE \
    "mov (%rsp), %rax; mov %rax, (%rdi); lea 8(%rsp), %rax; mov %rax, 8(%rdi); mov %rbp, 16(%rdi)\n" \
    "mov %rbx, 24(%rdi); mov %r12, 32(%rdi); mov %r13, 40(%rdi); mov %r14, 48(%rdi); mov %r15, 56(%rdi); ret\n"

#elif defined(__aarch64__)

#define MACHINE EM_AARCH64
#define VDSO_CLOCK "__kernel_clock_gettime"
#define FRAME_POINTERS 1 // x29
#define OTHER_REGISTERS 10 // x19 to x28
#define DWARF_FP 29
#define DWARF_RA 30
#define DWARF_SP 31

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

#define CAPTURE_CODE \
    "mov x1, sp; stp x30, x1, [x0]; str x29, [x0, 16]; stp x19, x20, [x0, 24]; stp x21, x22, [x0, 40]\n" \
    "stp x23, x24, [x0, 56]; stp x25, x26, [x0, 72]; stp x27, x28, [x0, 88]; ret\n"

#elif defined(__arm__)

#define MACHINE EM_ARM
#define VDSO_CLOCK "__vdso_clock_gettime64"
#define FRAME_POINTERS 2 // r7, r11
#define OTHER_REGISTERS 6 // r4 to r6, r8 to r10

// The client is built as ARM code, where r7 is never the frame pointer.
static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
    register long r7 __asm__("r7") = number, r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c;
    register long r3 __asm__("r3") = d, r4 __asm__("r4") = e, r5 __asm__("r5") = f;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5) : "memory");
    return r0;
}

#define CAPTURE_CODE \
    "str lr, [r0]; str sp, [r0, #4]; str r7, [r0, #8]; str r11, [r0, #12]\n" \
    "add r0, r0, #16; stm r0, {r4-r6, r8-r10}; bx lr\n"

#else
#error "nativehook supports amd64, arm64 and arm"
#endif

#ifdef __arm__
#define NR_MMAP SYS_mmap2
#define NR_CLOCK 403 // clock_gettime64
#define CAPTURE_FUNCTION(code) ".fnstart\n" code ".fnend\n"
#else
#define NR_MMAP SYS_mmap
#define NR_CLOCK SYS_clock_gettime
#define CAPTURE_FUNCTION(code) ".cfi_startproc\n" code ".cfi_endproc\n"
#endif

// A function can name its caller's frame pointer, except on arm, which has two.
#define STARTS_IN_HOOK (FRAME_POINTERS > 1)

// Makes a system call with up to six arguments, and returns its result or a negative errno.
#define SYSCALL_(n, a, b, c, d, e, f, ...) raw_syscall(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(...) SYSCALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define FAILED(result) ((unsigned long)(result) > -4096ul)

// Where a walk starts.
struct start {
    uintptr_t pc, sp, fp[FRAME_POINTERS];
};

// The registers that a call preserves, as they are when capture_registers returns.
struct registers {
    uintptr_t pc, sp, fp[FRAME_POINTERS], other[OTHER_REGISTERS];
};

static inline void *thread_pointer(void) {
#if defined(__x86_64__) // where older compilers lack the builtin
    void *pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

#endif
