// Joining the daemon: once at start, and again in each child that allocates.
#include <signal.h>
#include <sys/socket.h>

#include "client.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

// The old numbers of SO_RCVTIMEO and SO_SNDTIMEO, which take two longs on every word size.
#define RECEIVE_TIMEOUT 20
#define SEND_TIMEOUT 21

// Blocks every signal, and returns those that were blocked before.
static uint64_t signals_block(void) {
    uint64_t all = UINT64_MAX;
    uint64_t blocked = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &blocked, sizeof all);
    return blocked;
}

static void signals_restore(uint64_t blocked) { SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, 0, sizeof blocked); }

// Guards connecting and the list of modules; no event takes it on its usual path.
// Signals are blocked meanwhile, since a handler might need it too.
static uint64_t process_lock(void) {
    uint64_t blocked = signals_block();
    while (EXCHANGE(process.lock, 1)) nap(MILLISECOND / 20);
    return blocked;
}

static void process_unlock(uint64_t blocked) {
    STORE(process.lock, 0);
    detach_if_orphaned(); // it takes the loader's lock, which must not follow ours
    signals_restore(blocked);
}

// A name in the abstract namespace outlasts chroot. From another network namespace, only the file of that name can be reached.
static bool connect_to_daemon(int socket) {
    if (SYSCALL(SYS_connect, socket, &setup.daemon, setup.daemon_length) == 0) return true;
    static struct sockaddr_un file; // under process_lock
    file.sun_family = AF_UNIX;
    for (size_t i = 1; i < sizeof file.sun_path; i++) POKE(file.sun_path[i - 1], setup.daemon.sun_path[i]);
    return file.sun_path[0] == '/' && SYSCALL(SYS_connect, socket, &file, sizeof file) == 0;
}

// Says hello and returns the shared file, or a negative number. It also takes the board.
static int receive_shared_file(int socket, uint32_t *bytes) {
    long patience[2] = {5, 0};
    SYSCALL(SYS_setsockopt, socket, SOL_SOCKET, RECEIVE_TIMEOUT, patience, sizeof patience);
    SYSCALL(SYS_setsockopt, socket, SOL_SOCKET, SEND_TIMEOUT, patience, sizeof patience);
    if (!connect_to_daemon(socket)) return -1;

    struct ucred daemon = {0, 0, 0};
    socklen_t length = sizeof daemon;
    SYSCALL(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &daemon, &length);
    session.daemon_pid = daemon.pid;

    uint16_t traits = setup.traits | (session.generation > 0 ? TRAIT_FORKED : 0);
    struct hello hello = {WIRE_VERSION, MACHINE, traits, (uintptr_t)receive_shared_file};
    if (SYSCALL(SYS_sendto, socket, &hello, sizeof hello, MSG_NOSIGNAL) != sizeof hello) return -1;

    struct {
        size_t length;
        int level, type, descriptor, board;
    } control = {.descriptor = -1, .board = -1};
    struct iovec answer = {bytes, sizeof *bytes};
    struct msghdr message = {.msg_iov = &answer, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    long result;
    do {
        result = SYSCALL(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
    } while (result == -EINTR);
    if (result == -EAGAIN) SYSCALL(SYS_sendto, socket, "", 1, MSG_NOSIGNAL); // tells the daemon that we run on, and were not killed
    if (control.board >= 0) {
        board_map(control.board, 0);
        SYSCALL(SYS_close, control.board);
    }
    return control.descriptor;
}

// Asks the kernel to give a child neither our state nor our mapping, whose end tells the
// daemon that this address space is gone. Without that, after_fork_in_child does it by hand.
static void keep_from_children(void) {
    session.kept_from_children = false;
    if (setup.confined) return;
    if (!setup.wipes_on_fork) setup.wipes_on_fork = SYSCALL(SYS_madvise, &process, sizeof process, MADV_WIPEONFORK) == 0;
    if (!setup.wipes_on_fork) return;
    session.kept_from_children = SYSCALL(SYS_madvise, session.mapping, session.mapped_bytes, MADV_DONTFORK) == 0;
}

// Maps the shared file, at an address of ours if one is given.
static bool session_map(int file, uint32_t bytes, void *address) {
    int flags = address ? MAP_SHARED | MAP_FIXED : MAP_SHARED;
    char *mapping = (char *)SYSCALL(NR_MMAP, address, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
    if (FAILED(mapping)) return false;

    session.mapping = mapping;
    session.mapped_bytes = bytes;
    session.header = (struct header *)mapping;
    session.settings = session.header->settings;
    session.ring = (uint64_t *)(mapping + RING_OFFSET);
    char *rules = mapping + session.settings.rules_offset;
    session.rule_tables[0] = (const struct rule *)rules;
    session.rule_tables[1] = (const struct rule *)(rules + session.settings.rules_bytes / 2);

    ADD(session.generation, 1);
    session.limit = 0;
    session.stalled_at = 0;
    session.held_ms = 0;
    session.marks = 0;
    session.learned = 0;
    session.orphaned = false;
    session.gave_way = false;

    if (has_option(OPTION_CONFINED)) setup.confined = true;
    keep_from_children();
    careful_calls_choose();
    return true;
}

static bool session_open(void) {
    bool may_forbid_sockets = setup.injected && setup.confined; // an attach has checked the filter only for its own calls
    if (!setup.daemon_length || may_forbid_sockets) return false;
    int socket = SYSCALL(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (socket < 0) return false;
    uint32_t bytes = 0;
    int file = receive_shared_file(socket, &bytes);
    SYSCALL(SYS_close, socket);
    if (file < 0) return false;
    bool mapped = session_map(file, bytes, NULL);
    SYSCALL(SYS_close, file);
    return mapped;
}

static void session_start(void) {
    maps_send();
    detours_bind(true);
    recording_start();
}

// Puts private zeros, which read as a stopped daemon, where the shared file was: a
// hook that is under way can then finish.
static void session_abandon(int flags) {
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    SYSCALL(NR_MMAP, session.mapping, session.mapped_bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
}

static void connect_or_stop(void) {
    if (session_open()) {
        session_start();
        return;
    }
    announce(NOTICE_UNCONNECTED);
    STORE(process.state, STOPPED);
    restamp();
}

// Returns whether this process is being recorded.
static bool process_connect(void) {
    if (LOAD(process.state) == UNCONNECTED) {
        uint64_t blocked = process_lock();
        if (!setup.done) process_setup();
        if (process.state == UNCONNECTED) connect_or_stop();
        process_unlock(blocked);
    }
    return LOAD(process.state) == RECORDING;
}

// A hook that finds this true only passes its call on, as its last act. So it leaves no
// frame on the stack, where a sanitizer would take it for the caller.
INLINE bool is_stopped(void) { return UNLIKELY(PEEK(process.state) == STOPPED); }
