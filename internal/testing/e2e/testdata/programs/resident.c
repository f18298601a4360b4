// resident SCENARIO: puts a known number of bytes into one class of resident memory, and exits.
// With a second argument, it says "ready" instead and waits for its input to end.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noipa)) static
enum { MIB = 1 << 20, NODES = 200000, NODE_BYTES = 256, KEPT_OF = 16 };

static void *nodes[NODES];
static void *volatile kept;
static volatile char table[8 * MIB];

NAMED void *touched_block(void) { return memset(malloc(24 * MIB), 1, 24 * MIB); }
NAMED void *untouched_block(void) { return malloc(64 * MIB); }

NAMED char *half_touched_mapping(void) {
  char *mapping = mmap(0, 32 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(mapping, 1, 16 * MIB);
  for (int at = 16 * MIB; at < 32 * MIB; at += 4096) (void)*(volatile char *)(mapping + at); // which maps only the page of zeros
  return mapping;
}

NAMED void vast_mapping(void) {
  size_t size = (size_t)1 << (sizeof(size_t) == 8 ? 42 : 30);
  char *mapping = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  int pages = MIB / getpagesize();
  for (int i = 0; i < pages; i++) mapping[size / pages * i] = 1;
}

NAMED void shared_mapping(void) { memset(mmap(0, 4 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, 4 * MIB); }

static pthread_barrier_t stack_is_used;

static void *deep_thread(void *unused) {
  volatile char frame[4 * MIB];
  for (size_t at = 0; at < sizeof frame; at += 4096) frame[at] = 1;
  pthread_barrier_wait(&stack_is_used);
  pause();
  return unused;
}

static void every_class(void) {
  kept = touched_block();
  kept = untouched_block();
  kept = half_touched_mapping();
  vast_mapping();
  shared_mapping();
  for (size_t at = 0; at < sizeof table; at += 4096) table[at] = 1;
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 8 * MIB);
  pthread_barrier_init(&stack_is_used, 0, 2);
  pthread_create(&thread, &attributes, deep_thread, 0);
  pthread_barrier_wait(&stack_is_used);
}

NAMED void *keep_node(void) { return memset(malloc(NODE_BYTES), 1, NODE_BYTES); }
NAMED void *passing_node(void) { return memset(malloc(NODE_BYTES), 1, NODE_BYTES); }

// Keeps one node of every `stride`, and frees the others.
static void thin_out(int stride) {
  for (int i = 0; i < NODES; i++) nodes[i] = i % stride == stride - 1 ? keep_node() : passing_node();
  for (int i = 0; i < NODES; i++)
    if (i % stride != stride - 1) free(nodes[i]);
}

// Prints how many pages the kept nodes lie on, which is the answer that the census has to find.
static void print_kept_pages(int stride) {
  static unsigned long seen[1 << 16];
  long count = 0;
  for (int i = stride - 1; i < NODES; i += stride) {
    for (int end = 0; end < 2; end++) {
      unsigned long page = ((unsigned long)nodes[i] + end * (NODE_BYTES - 1)) / getpagesize(), slot = page * 40503 % 65536;
      while (seen[slot] && seen[slot] != page) slot = (slot + 1) % 65536;
      count += !seen[slot];
      seen[slot] = page;
    }
  }
  printf("%ld\n", count);
}

static void spike(void) {
  char *block = touched_block();
  usleep(700000);
  free(block);
}

// Idles for longer than it worked, however busy the machine is.
static void free_and_idle(void) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  thin_out(NODES);
  clock_gettime(CLOCK_MONOTONIC, &end);
  sleep(1 + 2 * (end.tv_sec - start.tv_sec));
}

static void lazily_freed(void) { madvise(half_touched_mapping(), 8 * MIB, MADV_FREE); }

NAMED void huge_pages(void) {
  prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
  char *mapping = mmap(0, 18 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *aligned = (char *)(((size_t)mapping + 2 * MIB - 1) & -(size_t)(2 * MIB));
  madvise(aligned, 16 * MIB, MADV_HUGEPAGE);
  unsigned char is_resident[16 * MIB / 4096];
  for (int at = 0; at < 16 * MIB; at += 2 * MIB) aligned[at] = 1;
  mincore(aligned, 16 * MIB, is_resident);
  long count = 0;
  for (size_t i = 0; i < sizeof is_resident; i++) count += is_resident[i] & 1;
  printf("%ld\n", count);
}

// Three children share the parent's block. They end by _exit, while all four are alive.
static void forks(void) {
  kept = touched_block();
  int all_started[2];
  if (pipe(all_started)) exit(1);
  for (int i = 0; i < 3; i++) {
    if (fork()) continue;
    kept = malloc(1);
    close(all_started[1]);
    if (read(all_started[0], &(char){0}, 1) < 0) _exit(1);
    usleep(300000);
    _exit(0);
  }
  close(all_started[1]);
  while (wait(0) > 0) {}
}

int main(int argc, char **argv) {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // or one touch could make 2 MiB resident
  if (!strcmp(argv[1], "classes")) every_class();
  if (!strcmp(argv[1], "pinned")) thin_out(KEPT_OF), print_kept_pages(KEPT_OF);
  if (!strcmp(argv[1], "free")) thin_out(NODES);
  if (!strcmp(argv[1], "idle")) free_and_idle();
  if (!strcmp(argv[1], "spike")) spike();
  if (!strcmp(argv[1], "lazy")) lazily_freed();
  if (!strcmp(argv[1], "huge")) huge_pages();
  if (!strcmp(argv[1], "forks")) forks();
  if (argc > 2) {
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {}
  }
}
