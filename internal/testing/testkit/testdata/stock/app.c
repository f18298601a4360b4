// app SOCKET SCENARIO [now] [exit] [fork]: makes known calls each time it is hooked, and tells each
// step on stdout. "now" connects without a signal, and "fork" leaves a child that holds the socket.
// app fp|dwarf: prints the pieces that a benchmark repeats.
#include "hook.h"

FRAME static void leak(void) {
  for (int i = 0; i < 10; i++) hook_malloc(0x10000 + 0x100 * i, 100);
}
FRAME static void middle(void) { leak(); }
FRAME static void outer(void) { middle(); }

FRAME static void tiny(void) {
  for (int i = 0; i < 5; i++) hook_malloc(0x20000 + 0x10 * i, 7);
}

FRAME static void descend(int depth, uintptr_t addr, size_t size) {
  if (depth > 1) descend(depth - 1, addr, size);
  else hook_malloc(addr, size);
}

FRAME static void deep(void) { descend(40, 0x30000, 5000); }

// churn's records have many lengths, which is what makes the second wrap happen.
FRAME static void churn(int count) {
  for (int i = 0; i < count; i++) {
    descend(1 + i * 37 % 90, 0x40000, 40);
    hook_free(0x40000);
  }
}

FRAME static void first_owner(void) { hook_malloc(0x50000, 64); }
FRAME static void second_owner(void) { hook_malloc(0x50000, 96); }

// A bare free is written before the real one from 5.0.3, so it is the only kind that is never late.
FRAME static void overtaken(void) {
  bool late = RELEASE < 503 || !frees_are_bare();
  struct timespec before;
  first_owner();
  if (!late) hook_free(0x50000);
  clock_gettime(config.clock, &before);
  tid++;
  put_text(header(THREAD_NAME, 0, 0, 0), "worker");
  second_owner();
  tid--;
  if (RELEASE >= 500) held_time = before;
  if (late) hook_free(0x50000);
  held_time.tv_sec = 0;
}

FRAME static void grow(void) {
  hook_realloc(0, 0x60000, 1000);
  hook_realloc(0x60000, 0x60000, 1024);
  hook_realloc(0x60000, 0x70000, 2048);
}

FRAME static void failures(void) {
  hook_malloc(0, 1 << 30);
  if (!frees_are_bare()) hook_free(0);
  hook_other(MMAP, -1, 1 << 30, 0);
}

FRAME static void map_memory(void) {
  hook_other(MMAP, 0x20000000, 65536, 0);
  put_text(header(PRCTL, 0x20000000, 65536, 0), "cache");
  hook_other(MUNMAP, 0x20004000, 16384, 0);
  put_file(0x21000000, 8192, 0, 0, "/data/font.ttf");
  put_text(header(TAG, 0, 0, 1), "font.ttf");
  hook_other(MMAP_FILE, 0x21000000, 8192, 1);
}

FRAME static void use_pool(void) {
  uint16_t tag = RELEASE >= 600 ? 1 : 2; // the ids of files collide with these
  put_text(header(TAG, 0, 0, tag), "napi_buffer");
  hook_other(TRACED, 0x22000000, 2048, tag);
  hook_other(TRACED, 0x22001000, 512, tag);
  hook_other(UNTRACED, 0x22000000, 2048, 0);
}

FRAME static void from_script(void) {
#if RELEASE >= 500
  if (config.script.mode > 0 && config.script.fp) {
    struct header h = header(SCRIPT, 0, 0, 0);
    h.chain = chain = 0x123456789a;
    put_text(h, "makeBuffer|pages/Index.ets:12:9,no bar,onClick|pages/Index.ets:40:17");
  }
  if (config.allocator_stats && config.stats_when == 0) put_text(header(ALLOCATOR_STATS, 0, 0, 0), "allocator report\n");
#endif
  hook_malloc(0x80000, 320);
  chain = 0;
}

FRAME static void run(const char *scenario) {
  put_own_code();
  put_text(header(THREAD_NAME, 0, 0, 0), "app main");
  outer();
  if (!strcmp(scenario, "flood")) {
    churn(20000);
  } else if (!strcmp(scenario, "lie")) {
    put(&(struct header){.type = 999}, sizeof(struct header), "", 0);
    churn(5000);
  } else if (!strcmp(scenario, "all")) {
    tiny(), deep(), churn(200), overtaken(), grow(), failures(), map_memory(), use_pool(), from_script();
  }
}

static bool has(char **words, const char *word) { return *words && (!strcmp(*words, word) || has(words + 1, word)); }

int main(int argc, char **argv) {
  tid = getpid();
  if (argc == 2) {
    config = (struct config){.fp = has(argv, "fp"), .depth = 22};
    ring = calloc(1, 1 << 20);
    ring->capacity = 1 << 19;
    put_own_code();
    descend(config.fp ? 22 : 18, 0x10000, 64); // below main are three frames of the C library
    return fwrite(ring->data, ring->write, 1, stdout) != 1;
  }
  signal(36, on_signal), signal(37, on_signal);
  setvbuf(stdout, 0, _IOLBF, 0);
  puts("ready");
  for (starting |= has(argv, "now");;) {
    while (!starting) usleep(500);
    starting = false;
    shake_hands(argv[1]);
    if (ring) run(argv[2]);
    if (has(argv, "fork") && fork() == 0) return getchar() == EOF;
    puts(ring ? "done" : "no ring");
    if (has(argv, "exit")) return 0;
    puts(await_stop());
  }
}
