// domain ROOT PROGRAM [ARG]...: runs a program as OpenHarmony's init runs a service in the SELinux
// domain native_daemon. It gets ROOT as its whole file system, the user hiprofiler with two
// capabilities, and EACCES from the calls that the policy refuses. Listing is refused by the modes in ROOT.
// With AS_ROOT_SHELL set, it only gets the file system.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MUST(call) ((call) == 0 ? (void)0 : (perror(#call), exit(99)))

enum { HIPROFILER = 3063, SHELL = 2000 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define DENY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES)
#define REFUSE(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), DENY
#define REFUSE_IF(name, argument, test, value) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 4), LOAD(args[argument]), BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1), DENY, LOAD(nr)

static struct sock_filter policy[] = {
    LOAD(nr),
    REFUSE(rename), REFUSE(renameat), REFUSE(renameat2), REFUSE(link), REFUSE(linkat), REFUSE(symlink), REFUSE(symlinkat),
    REFUSE(unlink), REFUSE(unlinkat), REFUSE(mkdir), REFUSE(mkdirat), REFUSE(rmdir), REFUSE(inotify_add_watch),
    REFUSE(chmod), REFUSE(fchmod), REFUSE(fchmodat), REFUSE(chown), REFUSE(fchown), REFUSE(fchownat), REFUSE(utimensat),
    REFUSE(setuid), REFUSE(setreuid), REFUSE(setresuid), REFUSE(setfsuid), REFUSE(setgroups), REFUSE(setfsgid), REFUSE(ptrace),
    REFUSE_IF(openat, 2, BPF_JSET, O_APPEND), REFUSE_IF(socket, 0, BPF_JEQ, AF_INET), REFUSE_IF(socket, 0, BPF_JEQ, AF_INET6),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

static void enter_root(const char *root) {
  MUST(unshare(CLONE_NEWNS));
  MUST(mount(0, "/", 0, MS_REC | MS_PRIVATE, 0));
  MUST(chdir(root));
  MUST(mount("/proc", "proc", 0, MS_BIND | MS_REC, 0));
  MUST(mount("/dev/null", "dev/null", 0, MS_BIND, 0));
  MUST(mount("/usr", "usr", 0, MS_BIND, 0)); // a build with the race detector needs a C library
  MUST(chroot("."));
}

static void become_hiprofiler(void) {
  unsigned kept = 1 << CAP_KILL | 1 << CAP_SYS_PTRACE;
  struct __user_cap_data_struct capabilities[2] = {{kept, kept, kept}};
  MUST(prctl(PR_SET_KEEPCAPS, 1));
  MUST(setgroups(0, 0));
  MUST(setgid(SHELL));
  MUST(setuid(HIPROFILER));
  MUST(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, capabilities));
  MUST(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
  MUST(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_PTRACE, 0, 0));
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  enter_root(argv[1]);
  if (getenv("AS_ROOT_SHELL")) MUST(execv(argv[2], argv + 2));
  become_hiprofiler();
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof policy / sizeof *policy, policy}));
  MUST(execv(argv[2], argv + 2));
}
