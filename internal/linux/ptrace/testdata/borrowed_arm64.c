// Stands in for a borrowed thread whose tracer has died. It reads from stdin what a Caller would
// have written, runs it, and writes to stdout the state in which the thread comes back.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

_Alignas(0x10000) char area[0x10000];

static struct {
    uint64_t x[31], sp, flags, fpcr;
    uint8_t vectors[512];
    uint64_t mask, error, open_files, unlocked;
    uint64_t arguments[3];
} state;

long called(uint64_t a, uint64_t b, uint64_t c) {
    state.arguments[0] = a, state.arguments[1] = b, state.arguments[2] = c;
    errno = ENOENT;
    return 8; // a descriptor
}

void unlock(uint64_t lock) { state.unlocked = lock, errno = EPERM; }

void report(const uint64_t *saved) {
    for (int i = 0; i < 34 + 64; i++) ((volatile uint64_t *)(void *)&state)[i] = saved[i];
    state.error = errno;
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    state.mask = mask.__val[0];
    state.open_files = (fcntl(7, F_GETFD) >= 0) + (fcntl(8, F_GETFD) >= 0);
    _exit(write(1, &state, sizeof state) != sizeof state);
}

// Where the thread was when it was stopped.
__asm__(".globl stopped_at\nstopped_at:\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\nstr x\\n, [sp, 8 * \\n]\n.endr\n"
        "mov x0, sp; mrs x1, nzcv; mrs x2, fpcr; stp x0, x1, [sp, 248]; str x2, [sp, 264]\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\nstr q\\n, [sp, 272 + 16 * \\n]\n.endr\n"
        "b report");

int main(void) {
    struct { uint64_t pc, sp, x19, has_begun; } start;
    if (fread(&start, sizeof start, 1, stdin) != 1 || fread(area, sizeof area, 1, stdin) != 1) return 2;
    if (mprotect(area, sizeof area, PROT_READ | PROT_WRITE | PROT_EXEC) || dup2(0, 7) < 0 || dup2(0, 8) < 0) return 2;
    __builtin___clear_cache(area, area + sizeof area);
    errno = EDOM;
    register uint64_t control __asm__("x19") = start.x19;
    register int *error_at __asm__("x20") = start.has_begun ? &errno : NULL; // as the trampoline's beginning leaves these two
    register int error __asm__("x21") = start.has_begun ? EDOM : 0;
    __asm__ volatile("mov sp, %0; br %1" : : "r"(start.sp), "r"(start.pc), "r"(control), "r"(error_at), "r"(error) : "memory");
}
