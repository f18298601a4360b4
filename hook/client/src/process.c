// Joining the daemon: once at start, and again in each child that allocates.
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

extern char **environ;

static struct {
    bool done, wipes_on_fork, operators_stay, waits_at_exit;
    int pid; // of the process that loaded us, whose first thread has the main stack
    struct sockaddr_un daemon;
    socklen_t daemon_length;
    void *(*pthread_self)(void);
    int (*find_object)(uintptr_t address, void *result); // from glibc 2.35; it takes no lock
} setup;

static void modules_setup(void);
static void operators_setup(void);
static bool maps_send(void);

static uint64_t signals_block(void) {
    uint64_t all = UINT64_MAX, blocked = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &blocked, sizeof all);
    return blocked;
}

static void signals_restore(uint64_t blocked) { SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, 0, sizeof blocked); }

// Guards connecting and the list of modules; no event takes it on its usual path.
// Signals are blocked meanwhile, since a handler might need it too.
static uint64_t process_lock(void) {
    uint64_t blocked = signals_block();
    while (__atomic_exchange_n(&process.lock, 1, __ATOMIC_ACQUIRE) != 0) {
        long nap[2] = {0, 50000};
        SYSCALL(SYS_ppoll, 0, 0, nap); // nanosleep would make the kernel forget a sleep that an attach interrupted
    }
    return blocked;
}

static void process_unlock(uint64_t blocked) {
    STORE(process.lock, 0);
    detach_if_orphaned(); // it takes the loader's lock, which must not follow ours
    signals_restore(blocked);
}

// The daemon listens in the abstract namespace, which outlasts chdir and chroot.
static void set_daemon_name(const char *name) {
    size_t length = text_length(name, sizeof setup.daemon.sun_path - 1);
    setup.daemon.sun_family = AF_UNIX;
    for (size_t i = 0; i < length; i++) setup.daemon.sun_path[1 + i] = name[i];
    setup.daemon_length = offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static char **first_environment(void) {
    if (environ) return environ;
    // A preinit function can allocate before glibc sets environ.
    uintptr_t **stack_end = find_symbol("__libc_stack_end");
    return stack_end ? (char **)(*stack_end + **stack_end + 2) : NULL;
}

static void process_setup(void) {
    setup.done = true;
    find_wrapped();
    clearing_setup();
    setup.pid = SYSCALL(SYS_getpid);
    setup.pthread_self = find_symbol("pthread_self");
    setup.find_object = find_symbol("_dl_find_object");
    setup.wipes_on_fork = SYSCALL(SYS_madvise, &process, sizeof process, MADV_WIPEONFORK) == 0;
    vdso_clock = find_symbol(VDSO_CLOCK);
    for (char **variable = first_environment(); variable && *variable; variable++) {
        const char *name = after_prefix(*variable, "NATIVEHOOK_SOCKET=");
        if (name && !is_injected()) set_daemon_name(name);
    }
    modules_setup();
    operators_setup();
}

// Says hello and returns the shared file, or a negative number.
static int receive_shared_file(int socket, uint32_t *bytes) {
    long patience[2] = {5, 0};
    // The old option numbers take two longs on every word size.
    SYSCALL(SYS_setsockopt, socket, SOL_SOCKET, 20 /* SO_RCVTIMEO */, patience, sizeof patience);
    SYSCALL(SYS_setsockopt, socket, SOL_SOCKET, 21 /* SO_SNDTIMEO */, patience, sizeof patience);
    if (SYSCALL(SYS_connect, socket, &setup.daemon, setup.daemon_length)) return -1;
    struct ucred daemon = {0, 0, 0};
    socklen_t length = sizeof daemon;
    SYSCALL(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &daemon, &length);
    session.daemon_pid = daemon.pid;

    struct hello hello = {WIRE_VERSION, MACHINE, (uintptr_t)receive_shared_file};
    if (SYSCALL(SYS_sendto, socket, &hello, sizeof hello, MSG_NOSIGNAL) != sizeof hello) return -1;
    struct { size_t length; int level, type, descriptor; } control = {.descriptor = -1};
    struct iovec answer = {bytes, sizeof *bytes};
    struct msghdr message = {.msg_iov = &answer, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    while (SYSCALL(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC) == -EINTR) {}
    return control.descriptor;
}

// Maps the shared file, at an address of ours if one is given, and closes it.
static bool session_map(int file, uint32_t bytes, void *address) {
    char *shared = (char *)SYSCALL(NR_MMAP, address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), file, 0);
    SYSCALL(SYS_close, file);
    if (FAILED(shared)) return false;
    // The daemon learns that this address space is gone when the mapping is.
    if (setup.wipes_on_fork) SYSCALL(SYS_madvise, shared, bytes, MADV_DONTFORK);

    session.header = (struct header *)shared;
    session.settings = session.header->settings;
    session.ring = (uint64_t *)(shared + RING_OFFSET);
    session.mapped_bytes = bytes;
    session.pid = SYSCALL(SYS_getpid);
    session.header->has_older_blocks = session.generation++ > 0;
    clearing_set(has_option(OPTION_WAIT_AT_EXIT));
    session.limit = session.stalled_at = session.held_ms = session.learned = 0;
    session.orphaned = false;
    return true;
}

static bool session_open(void) {
    int socket = setup.daemon_length ? SYSCALL(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (socket < 0) return false;
    uint32_t bytes = 0;
    int file = receive_shared_file(socket, &bytes);
    SYSCALL(SYS_close, socket);
    return file >= 0 && session_map(file, bytes, NULL);
}

// Makes every thread call thread_refresh before its next event.
static void restamp(void) {
    static uint32_t stamps;
    STORE(process.stamp, ADD(stamps, 1));
}

static void session_start(void) {
    maps_send();
    if (session.settings.sample_interval) STORE(process.filter, (void *)((char *)session.header + FILTER_OFFSET));
    STORE(process.state, RECORDING);
    restamp();
}

// Returns whether this process is being recorded.
static bool process_connect(void) {
    if (LOAD(process.state) == UNCONNECTED) {
        uint64_t blocked = process_lock();
        if (!setup.done) process_setup();
        if (process.state == UNCONNECTED) {
            if (session_open()) session_start();
            else STORE(process.state, STOPPED), restamp();
        }
        process_unlock(blocked);
    }
    return LOAD(process.state) == RECORDING;
}

// Puts private zeros, which read as a stopped daemon, where the shared file was: a
// hook that is under way can then finish.
static void session_abandon(int flags) {
    SYSCALL(NR_MMAP, session.header, session.mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

// Does by hand what old kernels and emulators do not, and covers a fork from a signal
// handler that interrupted a hook.
static void after_fork_in_child(void) {
    if (!session.header || session.pid == SYSCALL(SYS_getpid)) return;
    if (process.state != UNCONNECTED) session_abandon(MAP_FIXED);
    else if (self.busy) session_abandon(0); // the address is free, so the hint is taken
    process.stamp = process.state = process.lock = 0;
    process.filter = NULL;
}

// Lets the daemon scan memory while it is still whole. It stops this thread to do so, and
// that time counts as one round, so only a daemon that does nothing is given up on.
static void wait_at_exit(void *unused) {
    (void)unused;
    struct registers registers;
    capture_registers(&registers);
    if (LOAD(process.state) != RECORDING || !has_option(OPTION_WAIT_AT_EXIT)) return;
    // Unlike an event, this one is worth waiting for room.
    if (!wait_for_tail(LOAD(session.header->head), FOR_ANSWER) || !record_and_wait(&(struct entry){RECORD_EXITING, (uintptr_t)&registers, 0, NULL})) return;
    for (uint32_t waited = 0; waited < session.settings.patience_ms && daemon_is_there(); waited += WAIT_ROUND_MS)
        futex_wait(&session.header->running, 1, WAIT_ROUND_MS);
}

// Registered at start, and for no library, it runs after every destructor.
static void exit_hook_install(void) {
    int (*at_exit)(void (*)(void *), void *, void *) = find_symbol("__cxa_atexit");
    if (at_exit && has_option(OPTION_WAIT_AT_EXIT) && !setup.waits_at_exit) setup.waits_at_exit = at_exit(wait_at_exit, NULL, NULL) == 0;
}

__attribute__((constructor)) static void client_start(void) {
    if (!process_connect() && !session.injected) return;
    int (*at_fork)(void *, void *, void (*)(void), void *) = find_symbol("__register_atfork");
    if (!at_fork) at_fork = find_symbol("pthread_atfork");
    if (at_fork) at_fork(NULL, NULL, after_fork_in_child, NULL);
    exit_hook_install();
}
