// app SOCKET SCENARIO [WORD]...: makes known calls each time it is hooked, and tells each step on stdout.
//   now     connects without a signal       exit    exits after one recording
//   idle    allocates only after an input   fork    leaves a child that holds the socket
//   slow    takes a random time over steps  system  may not use the daemon's descriptors
//   heavy   takes long to load the client  rests   is idle after each recording
// app fp|dwarf: prints the pieces that a benchmark repeats.
// app measure CALLS KIB: prints the CPU time of so many calls in DWARF mode.
#include "../domain.h"
#include "hook.h"

// The ring is emptied as if by a daemon that keeps up, and costs nothing.
#define MEASURED_CALL(size) (hook_malloc(0x10000, size), hook_free(0x10000), ring->read = ring->write)
#include "../../../ohos/testdata/measured.h"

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
  hook_other(MMAP_FILE, 0x21000000, 8192, tag_id(1, "font.ttf"));
}

FRAME static void use_pool(void) {
  uint16_t tag = tag_id(RELEASE >= 600 ? 1 : 2, "napi_buffer"); // the ids of files collide with these
  hook_other(TRACED, 0x22000000, 2048, tag);
  if (RELEASE >= 610) tag = tag_id(0, "napi_buffer");
  hook_other(TRACED, 0x22001000, 512, tag);
  hook_other(UNTRACED, 0x22000000, 2048, RELEASE >= 610 ? tag_id(0, "napi_buffer") : 0);
}

// The free of a block from before the recording arrives after its address has been used again.
FRAME static void after_unseen_owner(void) {
  struct timespec before;
  clock_gettime(config.clock, &before);
  usleep(1000);
  second_owner();
  held_time = before;
  tid++;
  hook_free(0x50000);
  tid--;
  held_time.tv_sec = 0;
}

// A filtered block is freed, and the free is logged after another thread's malloc at the same address.
// Once it has read the clock before that malloc, and once after it.
FRAME static void after_filtered_owner(void) {
  after_unseen_owner();
  hook_malloc(0x51000, 700);
  tid++;
  hook_free(0x51000);
  tid--;
  hook_malloc(0x52000, 300);
  hook_free(0x52000);
}

FRAME static void below_large_frame(void) { hook_malloc(0xa0000, 48); }

FRAME static void large_frame(void) {
  volatile char buffer[20000];
  buffer[0] = 0;
  below_large_frame();
  buffer[1] = buffer[0];
}

FRAME static void many_small(void) {
  for (int i = 0; i < 20000; i++) hook_malloc(0x1000000 + 0x100 * i, 128);
}

FRAME static void from_script(void) {
#if RELEASE >= 500
  if (config.script.mode > 0 && config.script.fp) {
    struct header h = header(SCRIPT, 0, 0, 0);
    h.chain = chain = 0x123456789a;
    put_text(h, "makeBuffer|pages/Index.ets:12:9,no bar,onClick|pages/Index.ets:40:17");
  }
#endif
  hook_malloc(0x80000, 320);
  chain = 0;
}

// on_request leaks one more block for each line of input, until a line "q".
FRAME static void on_request(void) {
  char line[8];
  puts("waiting");
  for (uintptr_t addr = 0x2000000; fgets(line, sizeof line, stdin) && line[0] != 'q'; addr += 0x1000) {
    hook_malloc(addr, 4096);
    puts("ok");
  }
}

FRAME static void below_generated(void) { hook_malloc(0x90000, 64); }

// Calls through generated code that keeps a frame pointer, and that a perf map names.
FRAME static void through_generated(void) {
#ifdef __x86_64__
  static const uint8_t calls[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
  static const uint32_t calls[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0}; // arm64's
#endif
  char path[40], *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, calls, sizeof calls);
  __builtin___clear_cache(code, code + sizeof calls);
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE *map = fopen(path, "w");
  fprintf(map, "%lx %zx jitted\n", (unsigned long)code, sizeof calls);
  fclose(map);
  ((void (*)(void (*)(void)))code)(below_generated);
}

FRAME static void run(const char *scenario) {
  put_allocator_report(false);
  put_own_code();
  log_own_line();
  put_text(header(THREAD_NAME, 0, 0, 0), "app main");
  outer();
  if (!strcmp(scenario, "flood")) {
    churn(20000);
  } else if (!strcmp(scenario, "lie")) {
    put(&(struct header){.type = 999}, sizeof(struct header), "", 0);
    churn(5000);
  } else if (!strcmp(scenario, "late")) {
    after_unseen_owner();
  } else if (!strcmp(scenario, "filtered")) {
    after_filtered_owner();
  } else if (!strcmp(scenario, "large")) {
    large_frame();
  } else if (!strcmp(scenario, "requests")) {
    on_request();
  } else if (!strcmp(scenario, "generated")) {
    through_generated();
  } else if (!strcmp(scenario, "many")) {
    many_small();
  } else if (!strcmp(scenario, "all")) {
    tiny(), deep(), churn(200), overtaken(), grow(), failures(), map_memory(), use_pool(), from_script();
  }
}

static bool has(char **words, const char *word) { return *words && (!strcmp(*words, word) || has(words + 1, word)); }

int main(int argc, char **argv) {
  tid = getpid();
  if (argc == 2) {
    config = (struct config){.fp = has(argv, "fp"), .depth = 22};
    hook_flag = true;
    ring = calloc(1, 1 << 20);
    ring->capacity = 1 << 19;
    put_own_code();
    descend(config.fp ? 22 : 18, 0x10000, 64); // below main are three frames of the C library
    return fwrite(ring->data, ring->write, 1, stdout) != 1;
  }
  if (!strcmp(argv[1], "measure")) {
    hook_flag = true;
    ring = memset(malloc(17 << 20), 0, 17 << 20);
    ring->capacity = 16 << 20;
    return printf("%lld\n", measure(4, atol(argv[2]), atol(argv[3]))) < 0;
  }
  enter_domain();
  struct sigaction action = {.sa_handler = on_start_signal, .sa_flags = SA_RESTART};
  sigfillset(&action.sa_mask); // so that of two pending signals, 36 is taken first
  sigaction(36, &action, 0);
  action.sa_handler = on_stop_signal;
  sigaction(37, &action, 0);
  setvbuf(stdout, 0, _IOLBF, 0);
  srand(getpid());
  is_slow = has(argv, "slow");
  loading_ms = has(argv, "heavy") ? 400 : 0;
  may_use_descriptors = !has(argv, "system");
  if (has(argv, "now")) on_start_signal(36);
  puts("ready");
  for (bool is_idle = has(argv, "idle");;) {
    if (is_idle && getchar() == EOF) return 0;
    is_idle = false;
    usleep(500);
    take_time();
    if (!next_malloc()) continue;
    if (!connect_to(argv[1])) {
      puts("no daemon");
      continue;
    }
    shake_hands();
    if (ring) run(argv[2]);
    if (has(argv, "fork") && fork() == 0) return getchar() == EOF;
    puts(ring ? "done" : "no ring");
    if (has(argv, "exit")) return 0;
    puts(await_stop());
    is_idle = has(argv, "rests");
  }
}
