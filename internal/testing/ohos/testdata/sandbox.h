// What appspawn does to a child before it becomes an app.
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define APP_UID 20010044
#define SET_MAPPING_NAME 0x53564d41
#define LIBRARIES (sizeof(void *) == 8 ? "/system/lib64" : "/system/lib")
#define MUST(call) ((call) < 0 ? (perror(#call), _exit(3)) : (void)0)

// No later mount outside reaches the app, and it keeps those that were there.
static void enter_own_mounts(void) {
    MUST(unshare(CLONE_NEWNS));
    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    mkdir("/mnt/sandbox", 0755);
    mkdir("/mnt/sandbox/system", 0755);
    for (const char *const *folder = (const char *[]){LIBRARIES, "/dev", "/proc", NULL}; *folder; folder++) {
        char inside[64];
        snprintf(inside, sizeof inside, "/mnt/sandbox%s", *folder);
        mkdir(inside, 0755);
        MUST(mount(*folder, inside, NULL, MS_BIND | MS_REC, NULL));
    }
    MUST(chroot("/mnt/sandbox"));
    MUST(chdir("/"));
}

// A seccomp filter, as the kernel takes it.
enum { LOAD_WORD = 0x20, JUMP_IF_EQUAL = 0x15, RETURN = 0x06, NUMBER_AT = 0, ARGUMENT_AT = 16, TRAP = 0x30000, SUCCEED = 0x50000, ALLOW = 0x7fff0000 };
struct step {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t value;
};

static void add_filter(struct step *steps, unsigned short count) {
    struct {
        unsigned short count;
        struct step *steps;
    } program = {count, steps};
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(prctl(PR_SET_SECCOMP, 2, &program, 0, 0));
}

// OpenHarmony's kernel has names for mappings, and this one may not.
static void accept_mapping_names(void) {
    struct step steps[] = {
        {LOAD_WORD, 0, 0, NUMBER_AT},   {JUMP_IF_EQUAL, 0, 3, SYS_prctl},
        {LOAD_WORD, 0, 0, ARGUMENT_AT}, {JUMP_IF_EQUAL, 0, 1, SET_MAPPING_NAME},
        {RETURN, 0, 0, SUCCEED},        {RETURN, 0, 0, ALLOW},
    };
    add_filter(steps, sizeof steps / sizeof *steps);
}

// These are a part of what OpenHarmony allows its apps. Any other call raises SIGSYS.
static void enter_filter(void) {
    static const int allowed[] = {
        SYS_futex, SYS_read, SYS_pread64, SYS_write, SYS_readv, SYS_writev, SYS_openat, SYS_close, SYS_fcntl, SYS_ioctl, SYS_ppoll, SYS_readlinkat,
        SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mincore, SYS_brk, SYS_membarrier, SYS_statx, SYS_getrandom,
        SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_rt_sigreturn, SYS_sigaltstack, SYS_tkill, SYS_tgkill, SYS_restart_syscall,
        SYS_clone, SYS_wait4, SYS_exit, SYS_exit_group, SYS_set_tid_address, SYS_getpid, SYS_gettid, SYS_prctl, SYS_nanosleep,
        SYS_sched_yield, SYS_socket, SYS_connect, SYS_setsockopt, SYS_getsockopt, SYS_sendto, SYS_recvmsg, SYS_dup3,
#ifdef __arm__
        SYS_mmap2, SYS_fstat64, SYS_fcntl64, SYS_sigreturn, SYS_clock_gettime64, SYS_futex_time64, SYS_clock_nanosleep_time64,
        SYS_clock_gettime32, SYS_clock_nanosleep_time32,
#else
        SYS_mmap, SYS_fstat, SYS_newfstatat, SYS_clock_gettime, SYS_clock_nanosleep,
#endif
#ifndef __aarch64__
        SYS_open, SYS_poll, SYS_fork, SYS_dup2, SYS_stat, SYS_readlink,
#endif
    };
    enum { COUNT = sizeof allowed / sizeof *allowed };
    struct step steps[COUNT + 3] = {{LOAD_WORD, 0, 0, NUMBER_AT}, [COUNT + 1] = {RETURN, 0, 0, TRAP}, {RETURN, 0, 0, ALLOW}};
    for (int i = 0; i < COUNT; i++) steps[1 + i] = (struct step){JUMP_IF_EQUAL, COUNT - i, 0, allowed[i]};
    accept_mapping_names();
    add_filter(steps, COUNT + 3);
}

// "-" is for a machine without SELinux.
static void become_app(const char *domain) {
    MUST(setgroups(0, NULL));
    MUST(setgid(APP_UID));
    MUST(setuid(APP_UID));
    MUST(prctl(PR_SET_DUMPABLE, 1, 0, 0, 0));
    if (strcmp(domain, "-") == 0) return;
    int current = open("/proc/self/attr/current", O_WRONLY);
    MUST(dprintf(current, "u:r:%s:s0", domain));
    close(current);
}

// An app may not use the test's pipes.
static void talk_through(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    int talk = socket(AF_UNIX, SOCK_STREAM, 0);
    MUST(connect(talk, (struct sockaddr *)&address, sizeof address));
    for (int fd = 0; fd < 3; fd++) dup2(talk, fd);
    close(talk);
}
