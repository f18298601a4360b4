// Programs that do what a careless profiler would not survive. Each prints "ok" at its end.
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#define PAGE 4096
#define COROUTINE_BYTES (8 * PAGE)

static void ok(void) { CHECK(write(1, "ok\n", 3) == 3); }

FRAME static void counted(void) { keep(malloc(100)); }

static void run_on(char *stack, size_t bytes) {
    static __thread ucontext_t back, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    coroutine.uc_link = &back;
    makecontext(&coroutine, counted, 0);
    swapcontext(&back, &coroutine);
}

// Carves two stacks with guard pages out of the thread's own, once that has been walked.
static void *carve_stacks(void *unused) {
    _Alignas(PAGE) char stacks[2][COROUTINE_BYTES];
    counted();
    for (int i = 0; i < 2; i++) CHECK(mprotect(stacks[i], PAGE, PROT_NONE) == 0);
    for (int i = 0; i < 2; i++) run_on(stacks[i] + PAGE, COROUTINE_BYTES - PAGE);
    CHECK(mprotect(stacks, sizeof stacks, PROT_READ | PROT_WRITE) == 0);
    return unused;
}

FRAME static void guarded_coroutines(char **args) {
    (void)args;
    carve_stacks(NULL);
    run_threads(2, carve_stacks);
    ok();
}

// Each stack lies just below the one before, which is gone by then.
FRAME static void unmapped_coroutines(char **args) {
    (void)args;
    char *all = mmap(NULL, 9 * COROUTINE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 8; i >= 0; i--) {
        run_on(all + i * COROUTINE_BYTES, COROUTINE_BYTES);
        CHECK(munmap(all + i * COROUTINE_BYTES, COROUTINE_BYTES) == 0);
    }
    ok();
}

static sigjmp_buf after_alarm;

#if defined __x86_64__
#define INTERRUPTED_PC gregs[REG_RIP]
#elif defined __aarch64__
#define INTERRUPTED_PC pc
#else
#define INTERRUPTED_PC arm_pc
#endif

static bool was_in_libc(const ucontext_t *context) {
    Dl_info module;
    void *pc = (void *)context->uc_mcontext.INTERRUPTED_PC;
    return dladdr(pc, &module) && strstr(module.dli_fname, "/libc.so");
}

// A jump out of glibc's own allocator would corrupt its lists, recorded or not, so that alarm is put off.
static void jump_back(int signal, siginfo_t *unused, void *context) {
    (void)unused;
    if (!was_in_libc(context)) siglongjmp(after_alarm, signal);
    ualarm(100, 0);
}

FRAME static void from_a_deeper_frame(void) {
    volatile char padding[6000];
    padding[0] = 1;
    counted();
    padding[1] = padding[0];
}

FRAME static void jumps(char **args) {
    (void)args;
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = jump_back, .sa_flags = SA_SIGINFO}, NULL);
    for (volatile int round = 0; round < 10; round++) {
        free(keep(malloc(500)));
        if (sigsetjmp(after_alarm, 1)) continue;
        ualarm(1000, 0);
        for (;;) free(keep(malloc(500)));
    }
    for (int i = 0; i < 9; i++) from_a_deeper_frame();
    ok();
}

static volatile sig_atomic_t is_in_chosen_call;

// The real call has been entered, and its hook has yet to log the outcome.
static void jump_from_real_call(int signal, siginfo_t *unused, void *context) {
    (void)unused;
    if (is_in_chosen_call && was_in_libc(context)) siglongjmp(after_alarm, signal);
    ualarm(100, 0);
}

FRAME static void map_remap_unmap(int chosen_call) {
    is_in_chosen_call = chosen_call == 1;
    void *start = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    is_in_chosen_call = chosen_call == 2;
    start = mremap(start, 8192, 4096, 0);
    is_in_chosen_call = chosen_call == 3;
    munmap(start, 4096);
    is_in_chosen_call = false;
}

// It jumps out of each of the three calls four times.
FRAME static void jumps_from_mapping_calls(char **args) {
    (void)args;
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = jump_from_real_call, .sa_flags = SA_SIGINFO}, NULL);
    for (volatile int round = 0; round < 12; round++) {
        map_remap_unmap(0);
        if (sigsetjmp(after_alarm, 1)) continue;
        ualarm(1000, 0);
        for (;;) map_remap_unmap(1 + round % 3);
    }
    for (int i = 0; i < 9; i++) from_a_deeper_frame();
    ok();
}

static volatile sig_atomic_t alarms;

static void jump_within_handler(int signal) {
    volatile char deeper_than_any_hook[20000];
    deeper_than_any_hook[0] = signal;
    jmp_buf inside_handler;
    if (!setjmp(inside_handler)) longjmp(inside_handler, deeper_than_any_hook[0]);
    alarms++;
}

static void allocate_and_map(void) {
    free(keep(malloc(500)));
    if (alarms % 2) map_remap_unmap(0);
}

FRAME static void jumps_within_handlers(char **args) {
    (void)args;
    CHECK(sigaltstack(&(stack_t){.ss_sp = malloc(65536), .ss_size = 65536}, NULL) == 0);
    for (int round = 0; round < 200; round++) {
        int flags = round < 100 ? 0 : SA_ONSTACK;
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = jump_within_handler, .sa_flags = flags}, NULL);
        ualarm(200, 0);
        while (alarms == round) allocate_and_map();
    }
    for (int i = 0; i < 9; i++) from_a_deeper_frame();
    ok();
}

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

FRAME static void sandboxed(char **args) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        // The list in docs/limits.md.
        ALLOW(futex), ALLOW(rt_sigprocmask), ALLOW(tgkill), ALLOW(prctl), ALLOW(mmap), ALLOW(openat), ALLOW(read), ALLOW(close),
        ALLOW(socket), ALLOW(connect), ALLOW(sendto), ALLOW(recvmsg), ALLOW(setsockopt), ALLOW(getsockopt),
        // What the program needs itself.
        ALLOW(write), ALLOW(brk), ALLOW(munmap), ALLOW(getrandom), ALLOW(exit_group), ALLOW(clone), ALLOW(set_robust_list), ALLOW(wait4),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof rules / sizeof *rules, rules}) == 0);

    CHECK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(args[-2], O_RDONLY), 0) != MAP_FAILED);
    for (int i = 0; i < 500000; i++) free(keep(malloc(32))); // several laps of the ring
    for (int i = 0; i < 8; i++) counted();
    if (fork() == 0) {
        counted();
        _exit(0);
    }
    int status = -1;
    CHECK(wait(&status) > 0 && status == 0);
    ok();
}

FRAME static void many_mappings(char **args) {
    (void)args;
    for (int i = 0; i < 200000; i++) CHECK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    ok();
}

// Takes all but 8 MiB of an address space of 64, of which it needs about 3 to start.
FRAME static void fills_its_address_space(char **args) {
    (void)args;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){64 << 20, 64 << 20}) == 0);
    for (int i = 0; i < 56; i++) CHECK(keep(malloc(1 << 20)));
    ok();
}

FRAME static void locks_its_memory(char **args) {
    (void)args;
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    ok();
}

static int threads_of(pid_t pid) {
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    FILE *status = fopen(text, "r");
    int threads = 0;
    while (fgets(text, sizeof text, status)) sscanf(text, "Threads: %d", &threads);
    return threads;
}

// Prints how many threads its parent has while 300 children of its own are alive. So many make the
// parent's table of descriptors grow three times. They start "together", or else one after another.
FRAME static void many_children(char **args) {
    enum { CHILDREN = 300 };
    int together = args[0] && strcmp(args[0], "together") == 0;
    int go[2], started[2], finish[2];
    char byte = 0;
    CHECK(pipe(go) == 0 && pipe(started) == 0 && pipe(finish) == 0);
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0) {
            close(go[1]);
            close(finish[1]);
            if (together) CHECK(read(go[0], &byte, 1) == 0);
            counted();
            _exit(write(started[1], &byte, 1) + read(finish[0], &byte, 1) != 1);
        }
        if (!together) CHECK(read(started[0], &byte, 1) == 1);
    }
    close(go[1]);
    for (int i = 0; together && i < CHILDREN; i++) CHECK(read(started[0], &byte, 1) == 1);
    printf("%d\n", threads_of(getppid()));
    close(finish[1]);
    while (wait(NULL) > 0) {}
}

int main(int argc, char **argv) {
    SCENARIO(guarded_coroutines);
    SCENARIO(unmapped_coroutines);
    SCENARIO(jumps);
    SCENARIO(jumps_within_handlers);
    SCENARIO(jumps_from_mapping_calls);
    SCENARIO(sandboxed);
    SCENARIO(many_mappings);
    SCENARIO(fills_its_address_space);
    SCENARIO(locks_its_memory);
    SCENARIO(many_children);
    return 2;
}
