// family WAY PROGRAM: starts PROGRAM in one of the ways that there are, and waits for it.
// family SCENARIO: see main.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

#define IS(name) (strcmp(way, name) == 0)

static void start(const char *way, char *program) {
  char *argv[] = {program, "child", NULL};
  pid_t pid;
  if (IS("posix_spawn")) posix_spawn(&pid, program, 0, 0, argv, environ);
  else if (IS("posix_spawnp")) posix_spawnp(0, program, 0, 0, argv, environ);
  else if (IS("system-cleared") && clearenv() == 0 && system(program) < 0) exit(1);
  else if (IS("vfork") && vfork() == 0) {
    execve("/nonexistent", argv, environ);
    execve(program, argv, environ);
    _exit(1);
  }
  if (strncmp(way, "fork-", 5) || fork()) return;
  if (IS("fork-execv")) execv(program, argv);
  if (IS("fork-execvp")) execvp(program, argv);
  if (IS("fork-execl")) execl(program, program, "child", NULL);
  if (IS("fork-execlp")) execlp(program, program, "child", NULL);
  if (IS("fork-execle")) execle(program, program, "child", NULL, environ);
  if (IS("fork-fexecve")) fexecve(open(program, O_RDONLY), argv, environ);
  if (IS("fork-cleared")) execle(program, program, "child", NULL, (char *[]){"A=b", NULL});
  if (IS("fork-raw")) syscall(SYS_execve, program, (char *[]){program, "lingers", NULL}, environ);
  if (IS("fork-namespace") && unshare(CLONE_NEWNET) == 0) execv(program, argv);
  _exit(1);
}

__attribute__((noipa)) static void in_worker(void) { kept = malloc(7777); }

// Forks a worker, which forks one of its own, for each line of input.
static void serve(char **argv) {
  for (puts("ready"), fflush(stdout); getchar() != EOF; puts("forked"), fflush(stdout)) {
    int done[2];
    if (pipe(done)) exit(1);
    if (fork() == 0) {
      strcpy(argv[0], "family: worker");
      int is_grandchild = fork() == 0;
      in_worker();
      if (is_grandchild) execl("/bin/true", "true", NULL);
      wait(0);
      close(done[1]);
      while (getppid() > 1 && kill(getppid(), 0) == 0) usleep(20000);
      _exit(0);
    }
    close(done[1]);
    if (read(done[0], &(char){0}, 1)) exit(1);
  }
}

int main(int argc, char **argv) {
  const char *way = argc > 1 ? argv[1] : "child";
  if (IS("only-maps")) return mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
  kept = malloc(100);
  if (IS("runtime")) kept = mmap(0, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (IS("lingers")) usleep(1200000);
  if (IS("serves")) serve(argv);
  if (IS("no-descriptors") && fork() == 0) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
    kept = malloc(1 << 20);
  }
  if (IS("bad-pointers")) {
    char **volatile bad = (char **)8;
    int by_path = execve((char *)bad, argv, environ) < 0 && errno == EFAULT;
    int by_list = execve("/bin/true", bad, bad) < 0 && errno == EFAULT;
    int by_text = execve("/bin/true", (char *[]){"true", (char *)bad, NULL}, (char *[]){(char *)bad, NULL}) < 0 && errno == EFAULT;
    printf("%d %d %d\n", by_path, by_list, by_text);
  }
  if (argc > 2) start(way, argv[2]);
  for (int status; wait(&status) > 0;)
    if (status) return 1;
}
