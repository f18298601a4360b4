// program main|thread|signal|coroutine: goes down through frames of many shapes,
// writes regs, stack.bin and maps into the current directory, and exits.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "trail.h"

static uintptr_t regs[33]; // in DWARF's order
static char copy[1 << 16];
static volatile int depth = 3, by_signal;
static int *volatile nowhere;

// restorer has no unwind data, as in musl.
__attribute__((visibility("hidden"))) void restorer(void);
#if defined(__x86_64__)
enum { SP = 7 };
#define SAVE "mov %%rbx,24(%0); mov %%rbp,48(%0); mov %%rsp,56(%0); mov %%r12,96(%0); mov %%r13,104(%0);" \
             "mov %%r14,112(%0); mov %%r15,120(%0); lea 0(%%rip),%%rax; mov %%rax,128(%0)" :: "D"(regs) : "rax", "memory"
#define RESTORER "nop; restorer: mov $15,%rax; syscall"
#elif defined(__aarch64__)
enum { SP = 31 };
#define SAVE "stp x19,x20,[%0,152]\n stp x21,x22,[%0,168]\n stp x23,x24,[%0,184]\n stp x25,x26,[%0,200]\n" \
             "stp x27,x28,[%0,216]\n stp x29,x30,[%0,232]\n mov x9,sp\n adr x10,.\n stp x9,x10,[%0,248]" \
             :: "r"(regs) : "x9", "x10", "memory"
#define RESTORER "nop\n restorer: mov x8,139\n svc 0"
#else
enum { SP = 13 };
#define SAVE "add r1,%0,#16\n stm r1,{r4-r11}\n mov r1,sp\n str r1,[%0,#52]\n str lr,[%0,#56]\n mov r1,pc\n str r1,[%0,#60]" \
             :: "r"(regs) : "r1", "memory"
#define RESTORER ".align 2\n nop\n .type restorer,%function\n restorer: mov r7,#173\n svc 0"
#endif
__asm__(".pushsection .text\n" RESTORER "\n.popsection");

static void save(const char *name, const void *data, ssize_t size) {
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (size <= 0 || write(fd, data, size) != size) abort();
}

// Reads through a pipe, which stops at the end of the stack where memcpy would fault.
static ssize_t copy_stack(void) {
    int ends[2];
    ssize_t size = 0;
    if (pipe(ends)) abort();
    for (; size < (ssize_t)sizeof copy && write(ends[1], (char *)regs[SP] + size, 8) == 8; size += 8)
        if (read(ends[0], copy + size, 8) != 8) abort();
    return size;
}

FRAME int snapshot(void) {
    TRAIL();
    __asm__ volatile(SAVE);
    save("regs", regs, sizeof regs);
    save("stack.bin", copy, copy_stack());
    FILE *maps = fopen("/proc/self/maps", "r");
    save("maps", copy, fread(copy, 1, sizeof copy, maps));
    fflush(stdout);
    if (depth) _exit(0);
    return depth;
}

FRAME void handler(int number) {
    TRAIL();
    depth = snapshot() + number;
}

FRAME int called_back(int n) {
    TRAIL();
    if (by_signal) *nowhere = n;
    return snapshot() + n;
}

// With gcc on amd64 the realigned, variable frame needs DWARF expressions.
FRAME int variable_frame(int n) {
    TRAIL();
    volatile char aligned[64] __attribute__((aligned(64))), variable[n + 40];
    aligned[n] = variable[n] = 1;
    __asm__ volatile("" ::"r"(aligned), "r"(variable));
    return in_library(called_back, n) + aligned[n] + variable[n];
}

FRAME int big_frame(int n) {
    TRAIL();
    volatile char big[5000];
    big[n] = 1;
    return (getenv("PLAIN") ? in_library(called_back, n) : variable_frame(n)) + big[n];
}

FRAME int recurse(int n) {
    TRAIL();
    int result = n ? recurse(n - 1) : big_frame(depth);
    STAY();
    return result + 1;
}

FRAME __attribute__((noreturn)) void never_returns(void) {
    TRAIL();
    _exit(recurse(depth));
}

FRAME void *ends_in_call(void *unused) {
    (void)unused;
    TRAIL();
    never_returns();
}

int main(int argc, char **argv) {
    const char *mode = argv[argc - 1];
    if (!strcmp(mode, "thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, ends_in_call, NULL);
        return pthread_join(thread, NULL);
    }
#ifdef __GLIBC__
    if (!strcmp(mode, "coroutine")) {
        static ucontext_t context;
        static char stack[1 << 18];
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        makecontext(&context, (void (*)(void))ends_in_call, 0);
        return setcontext(&context);
    }
#endif
    if (!strcmp(mode, "signal")) {
        enum { HAS_RESTORER = 0x04000000 };
        uintptr_t action[5] = {(uintptr_t)handler, SA_SIGINFO | HAS_RESTORER, (uintptr_t)restorer};
        by_signal = !syscall(SYS_rt_sigaction, SIGSEGV, action, NULL, 8);
    }
    TRAIL();
    ends_in_call(NULL);
}
