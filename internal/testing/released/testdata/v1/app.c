// The program of the traces here, which commit 4e6a15a recorded. They are never made again.
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

static void keep(void) { kept = malloc(1000); }
static void lose(void) { for (int i = 0; i < 10; i++) (void)!malloc(100); }
static void churn(void) { for (int i = 0; i < 300; i++) free(malloc(40)); }
static void map(void) { munmap(mmap(0, 65536, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 16384); }
static void in_child(void) { kept = malloc(7); }

int main(void) {
  keep(), lose(), churn(), map();
  if (fork() == 0) in_child();
  else wait(0);
}
