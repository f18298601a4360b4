// Stacks that are hard to walk. Each allocation has a size of its own.
#include "scenario.h"

#include <alloca.h>
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#ifdef __GLIBC__
#include <execinfo.h>
#include <link.h>
#include <ucontext.h>
#endif

#ifdef __GLIBC__
// Prints the size, then each caller as an address in its file.
FRAME static void probe(size_t size) {
    void *callers[100];
    int count = backtrace(callers, 100);
    for (int i = 0; i < 3000; i++) free(keep(malloc(size))); // long enough for the rules to arrive
    printf("%zu", size);
    for (int i = 1; i < count; i++) {
        Dl_info info;
        struct link_map *map;
        int in_file = dladdr1(callers[i], &info, (void **)&map, RTLD_DL_LINKMAP); // an emulator's signal trampoline is not
        printf(" %lu", (unsigned long)((uintptr_t)callers[i] - (in_file ? map->l_addr : 0)));
    }
    puts("");
}

FRAME static int compare(const void *a, const void *b) { return probe(1001), a != b; }
FRAME static void variable_frame(size_t bytes, size_t size) { keep(alloca(bytes)), probe(size); }
FRAME static void probing_handler(int signal) { (void)signal, probe(1004); }
FRAME static void *probing_thread(void *unused) { return probe(1005), unused; }

FRAME static void realigned(size_t bytes) {
    _Alignas(128) char local[128];
    keep(local), keep(alloca(bytes)), probe(1003);
}

FRAME static void large_frame(void) {
    char local[300000];
    keep(local), probe(1006);
}

static void against_backtrace(char **args) {
    (void)args;
    int pair[2] = {0, 0};
    probe(1000);
    qsort(pair, 2, sizeof *pair, compare);
    variable_frame(500, 1002);
    realigned(40);
    signal(SIGUSR1, probing_handler), raise(SIGUSR1);
    run_threads(1, probing_thread);
    large_frame();
}

static int hide_tables(struct dl_phdr_info *program, size_t size, void *unused) {
    (void)size, (void)unused;
    for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum; segment++) {
        if (segment->p_type != PT_GNU_EH_FRAME) continue;
        uintptr_t start = program->dlpi_addr + segment->p_vaddr, page = start & -getpagesize();
        return mprotect((void *)page, start + segment->p_memsz - page, PROT_NONE) == 0 ? 1 : -1;
    }
    return -1;
}

FRAME static void without_tables(void) { keep(malloc(31)); }

// The linker has to put the tables in other pages than the code.
static void hidden_tables(char **args) {
    (void)args;
    free(keep(malloc(30))); // the client has now read them once
    CHECK(dl_iterate_phdr(hide_tables, NULL) == 1);
    for (int i = 0; i < 100; i++) without_tables();
}

static ucontext_t scheduler, task;

FRAME static void in_coroutine(void) {
    for (int i = 0; i < 2000; i++) free(keep(malloc(61))), swapcontext(&task, &scheduler);
}

FRAME static void in_scheduler(void) { free(keep(malloc(62))); }

static void coroutines(char **args) {
    (void)args;
    for (int round = 0; round < 3; round++) {
        char *stack = mmap(NULL, 0x11000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(stack + 0x10000, 0x1000, PROT_NONE);
        getcontext(&task);
        task.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 0x10000};
        task.uc_link = &scheduler;
        makecontext(&task, in_coroutine, 0);
        for (int i = 0; i <= 2000; i++) swapcontext(&scheduler, &task), in_scheduler();
        munmap(stack, 0x11000);
    }
}
#endif

// Both callers reach `shared` with the same sp and pc.
FRAME static void shared(size_t size) { free(keep(malloc(size))); }
FRAME static void middle(size_t size) { shared(size); }
FRAME static void first_caller(void) { middle(10); }
FRAME static void second_caller(void) { middle(20); }

// The two frames share out the same room in different ways, and what is left of the
// earlier call inside it still looks like a stack.
FRAME static void inner_variable(size_t bytes, size_t size) { keep(alloca(bytes)), middle(size); }
FRAME static void third_caller(void) { inner_variable(4096, 30); }
FRAME static void fourth_caller(size_t bytes) { keep(alloca(bytes)), inner_variable(4096 - bytes - 48, 40); }

static void same_depth(char **args) {
    (void)args;
    for (int i = 0; i < 20000; i++) first_caller(), second_caller(), third_caller(), fourth_caller(1024 + i % 8 * 16);
}

FRAME static int recurse(int depth, size_t size) {
    volatile char local[64] = {0};
    return (depth ? recurse(depth - 1, size) : keep(malloc(size)) != NULL) + local[0];
}

FRAME static void shallow(void) { recurse(900, 71); }

static void deep(char **args) {
    (void)args;
    for (int i = 0; i < 3; i++) recurse(10000, 70), shallow();
}

static sigjmp_buf escape;

FRAME static void jumping(int depth) {
    if (depth) jumping(depth - 1);
    keep(malloc(81));
    if (sink) siglongjmp(escape, 1);
}

FRAME static void landed(void) { keep(malloc(82)); }

static void jumps(char **args) {
    (void)args;
    for (volatile int i = 0; i < 1000; i++)
        if (sigsetjmp(escape, 0)) landed();
        else jumping(i % 5);
}

FRAME static void on_alternate_stack(int signal) { (void)signal, keep(malloc(91)); }

static void alternate_stack(char **args) {
    (void)args;
    CHECK(sigaltstack(&(stack_t){.ss_sp = malloc(32768), .ss_size = 32768}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_alternate_stack, .sa_flags = SA_ONSTACK}, NULL);
    for (int i = 0; i < 100; i++) raise(SIGUSR1), landed();
}

static volatile sig_atomic_t ticks, jump_out;

// Mappings, since mmap is safe in a handler and malloc is not.
FRAME static void in_handler(void) { munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096); }

static void tick(int signal) {
    (void)signal;
    if (ticks == 300) return;
    ticks++;
    in_handler();
    if (jump_out) siglongjmp(escape, 1);
}

// It moves on each time, since a mapping at the same address would hide a munmap that went uncounted.
FRAME static void interrupted(void) {
    static uintptr_t calls;
    void *hint = (void *)(0x30000000 + calls++ % 8192 * 4096);
    munmap(mmap(hint, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

static void interruptions(char **args) {
    jump_out = args[0] != NULL;
    signal(SIGALRM, tick);
    if (!sigsetjmp(escape, 1)) setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (ticks < 300)
        if (jump_out) interrupted();
        else shared(5), interrupted();
    for (int i = 0; i < 1000; i++) landed();
}

FRAME static void *in_small_thread(void *unused) { return keep(malloc(51)), unused; }

static void small_stacks(char **args) {
    (void)args;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    long least = sysconf(_SC_THREAD_STACK_MIN);
    CHECK(pthread_attr_setstacksize(&attributes, least > 16384 ? least : 16384) == 0);
    for (int i = 0; i < 10000; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &attributes, in_small_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
    // Threads that have ended leave no memory behind.
    unsigned long pages = 0;
    CHECK(fscanf(fopen("/proc/self/statm", "r"), "%*u %lu", &pages) == 1 && pages < 5000);
}

FRAME static void below_generated_code(void) { keep(malloc(41)); }

static void generated_code(char **args) {
    (void)args;
    static const unsigned char call_argument[] = {0x50, 0xff, 0xd7, 0x58, 0xc3}; // amd64: push, call *%rdi, pop, ret
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, call_argument, sizeof call_argument);
    for (int i = 0; i < 20000; i++) ((void (*)(void (*)(void)))code)(below_generated_code);
}

// A hundred return addresses that differ only in their high bits, and so want one slot of the rule table.
#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define HUNDRED(X) TEN(X, 0) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5) TEN(X, 6) TEN(X, 7) TEN(X, 8) TEN(X, 9)
#define DEFINE_ALIGNED(n) \
    FRAME __attribute__((aligned(4096))) static void aligned_##n(void) { free(keep(malloc(1##n))); }
#define CALL_ALIGNED(n) aligned_##n();
HUNDRED(DEFINE_ALIGNED)

static void aligned_code(char **args) {
    (void)args;
    for (int i = 0; i < 200; i++) {
        HUNDRED(CALL_ALIGNED)
    }
}

// Two thousand new frames in each of several threads at once, which is more than one can keep to itself.
#define TEN_SITES free(keep(malloc(1))), free(keep(malloc(2))), free(keep(malloc(3))), free(keep(malloc(4))), free(keep(malloc(5))), \
                  free(keep(malloc(6))), free(keep(malloc(7))), free(keep(malloc(8))), free(keep(malloc(9))), free(keep(malloc(10)))
#define TWENTY_SITES(n) TEN_SITES, TEN_SITES;

FRAME static void *with_many_sites(void *unused) {
    for (int i = 0; i < 3; i++) {
        HUNDRED(TWENTY_SITES)
    }
    return unused;
}

static void new_frames(char **args) { (void)args, run_threads(4, with_many_sites); }

int main(int argc, char **argv) {
#ifdef __GLIBC__
    SCENARIO(against_backtrace);
    SCENARIO(coroutines);
    SCENARIO(hidden_tables);
#endif
    SCENARIO(same_depth);
    SCENARIO(deep);
    SCENARIO(jumps);
    SCENARIO(alternate_stack);
    SCENARIO(interruptions);
    SCENARIO(small_stacks);
    SCENARIO(generated_code);
    SCENARIO(aligned_code);
    SCENARIO(new_frames);
    return 2;
}
