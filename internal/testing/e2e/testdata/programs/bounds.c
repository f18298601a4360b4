// bounds threads N: starts N short threads, each of which keeps one block of 24 bytes if its number is a multiple of 10.
// bounds stacks: allocates from ever new stacks until its input ends.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *volatile kept;

static void *short_life(void *number) {
  pthread_setname_np(pthread_self(), (long)number % 2 ? "odd" : "even");
  free(kept = malloc(100));
  if ((long)number % 10 == 0) kept = malloc(24);
  return NULL;
}

static void descend(unsigned long way, int depth);
__attribute__((noipa)) static void left(unsigned long way, int depth) { descend(way, depth); }
__attribute__((noipa)) static void right(unsigned long way, int depth) { descend(way, depth); }

__attribute__((noipa)) static void descend(unsigned long way, int depth) {
  if (depth == 0) free(kept = malloc(8));
  else if (way & 1) left(way >> 1, depth - 1);
  else right(way >> 1, depth - 1);
}

int main(int argc, char **argv) {
  if (argc == 3) {
    for (long i = 0; i < atol(argv[2]); i++) {
      pthread_t thread;
      if (pthread_create(&thread, NULL, short_life, (void *)i) || pthread_join(thread, NULL)) return 1;
    }
    return 0;
  }
  for (unsigned long way = 0; way % 1024 || poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) == 0; way++) descend(way, 40);
  puts("alive");
}
