// Waiting for children. One that a signal has ended could not say so, and only its parent
// learns the signal and its highest resident size. That is passed on by the board.
#include "client.h"

// The kernel's struct rusage, which libc's functions of these names fill in as it is.
struct usage {
    long times[4], highest_kib, others[13 + 16]; // musl's has room to spare
};

EXPORT int hooked_wait4(int wanted, int *status, int options, struct usage *usage) __asm__("wait4");
EXPORT int hooked_waitpid(int wanted, int *status, int options) __asm__("waitpid");

static bool was_signalled(int status) { return (status & 0x7f) != 0 && (status & 0x7f) != 0x7f; }

static void announce_killed(int pid, int signal, long highest_kib) {
    struct notice *notice = notice_begin(NOTICE_KILLED);
    if (!notice) return;
    notice->pid = pid;
    notice->killed.signal = signal;
    notice->killed.highest_kib = highest_kib;
    notice_post(notice);
}

// libc makes the same system call for wait, waitpid, wait3 and wait4.
static int wait_with_usage(int wanted, int *status, int options, struct usage *usage) {
    int own_status = 0;
    struct usage own_usage;
    if (!status) status = &own_status;
    if (!usage) usage = &own_usage;
    int pid = NEXT(wait4)(wanted, status, options, usage);
    if (pid > 0 && was_signalled(*status)) announce_killed(pid, *status & 0x7f, usage->highest_kib);
    return pid;
}

// A thread can be cancelled in waitpid. In wait4 it cannot with musl, nor with an old glibc.
static bool wait4_is_cancellable(void) { return setup.find_object && !is_stopped(); } // from glibc 2.35

static int wait_plainly(int wanted, int *status, int options) {
    if (wait4_is_cancellable()) return wait_with_usage(wanted, status, options, NULL);
    int own_status = 0;
    if (!status) status = &own_status;
    int pid = NEXT(waitpid)(wanted, status, options);
    if (pid > 0 && was_signalled(*status)) announce_killed(pid, *status & 0x7f, 0);
    return pid;
}

HOOK(int, wait4, int wanted, int *status, int options, struct usage *usage) { return wait_with_usage(wanted, status, options, usage); }
HOOK(int, wait3, int *status, int options, struct usage *usage) { return wait_with_usage(-1, status, options, usage); }
HOOK(int, waitpid, int wanted, int *status, int options) { return wait_plainly(wanted, status, options); }
HOOK(int, wait, int *status) { return wait_plainly(-1, status, 0); }

// The start of a siginfo_t for a child.
struct child_info {
    int number, error, code;
    _Alignas(sizeof(void *)) int pid;
    int user, status;
};

HOOK(int, waitid, int kind, unsigned id, struct child_info *info, int options) {
    int result = NEXT(waitid)(kind, id, info, options);
    bool was_killed = result == 0 && info && info->pid > 0 && (info->code == CLD_KILLED || info->code == CLD_DUMPED);
    if (was_killed) announce_killed(info->pid, info->status, 0);
    return result;
}
