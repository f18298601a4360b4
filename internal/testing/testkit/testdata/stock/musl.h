// A stand-in for the part of OpenHarmony's C library that starts and stops the hook, with
// the faults of each release. The app has one thread, so a stop that costs a thread costs it all.
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile sig_atomic_t hook_flag; // calls are reported only while it is set
static volatile sig_atomic_t starting, stopping;
static volatile sig_atomic_t loading, loaded, connected;
static volatile sig_atomic_t stranded;        // the client started, and nobody listened
static volatile sig_atomic_t thread_unhooked; // so its mallocs start nothing any more
static volatile sig_atomic_t saved_table_is_empty, table_is_empty;

// With this, each step takes a random time, so that a daemon's signals meet every state.
static bool is_slow;
static int loading_ms;

static void take_time(void) {
  if (is_slow) usleep(rand() % 4000);
}

static void on_start_signal(int number) {
  (void)number;
  hook_flag = true;
  table_is_empty = saved_table_is_empty;
  bool ignores_start = RELEASE == 410 || RELEASE >= 600;
  if (table_is_empty || (ignores_start && (connected || stranded))) return;
  if (loading) raise(SIGABRT); // a second loader would start
  if (connected) stopping = true;
  starting = true;
}

static void on_stop_signal(int number) {
  (void)number;
  if (!hook_flag) return;
  if (table_is_empty) raise(SIGSEGV);
  hook_flag = starting = stranded = false;
  if (loading && RELEASE < 510) saved_table_is_empty = true;
  if (loaded && RELEASE >= 600) thread_unhooked = true;
  if (connected) stopping = true;
}

static void load_library(void) {
  loading = true;
  take_time();
  int file = syscall(SYS_memfd_create, "lib/libnative_hook.z.so", 0);
  if (mmap(0, 4096, PROT_NONE, MAP_SHARED, file, 0) == MAP_FAILED) abort();
  close(file);
  take_time();
  for (int ms = 0; ms < loading_ms; ms++) usleep(1000); // in steps, since a signal ends a sleep
  loaded = true;
}

// next_malloc reports whether that call starts the client.
static bool next_malloc(void) {
  if (!starting || thread_unhooked) return false;
  starting = false;
  if (!loaded) load_library();
  connected = !saved_table_is_empty;
  loading = false;
  return connected;
}
