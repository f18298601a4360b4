// The stock client's messages, for -DRELEASE=410, 500, 503, 510, 600 or 610. The compiler
// lays them out, so they check the daemon's tables of offsets.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct config {
  _Alignas(8) int32_t filter;
  uint32_t block_size, sample_interval;
#if RELEASE >= 503
  uint32_t statistics;
#endif
  int32_t clock;
  uint8_t depth;
  bool no_heap, no_mappings, free_stacks, munmap_stacks, fp, blocked, traced;
#if RELEASE >= 610
  bool async;
  uint64_t async_kinds;
#endif
  bool one_library, bare_frees;
#if RELEASE >= 500
  bool allocator_stats;
  int32_t stats_when;
#if RELEASE >= 503
  bool service, three_rings;
#endif
  struct {
    _Alignas(8) int32_t mode;
    uint8_t depth;
    bool fp;
    char filter[64];
  } script;
#endif
#if RELEASE >= 610
  uint64_t resources, gpu_ranges[20];
#endif
#if RELEASE >= 510
  uint32_t watched[3];
#endif
#if RELEASE >= 600
  uintptr_t library[3];
#endif
};

struct header {
  union {
    struct { int64_t seconds; long nanoseconds; } time;
    struct { int64_t offset; uint32_t flags; } file;
  };
  uintptr_t addr;
#if RELEASE >= 610
  uintptr_t moved_to;
#endif
  size_t size;
#if RELEASE >= 500
  uint64_t chain;
#endif
  uint32_t pid, tid;
  uint16_t type, tag;
#if RELEASE >= 610
  uint32_t node_type;
  uint64_t node;
#endif
};

enum {
  MALLOC, FREE, MMAP, MMAP_FILE, MUNMAP, TRACED, UNTRACED, TAG, THREAD_NAME, PRCTL, SCRIPT,
  FILE_MAPPING = RELEASE >= 600 ? 11 : 256,
  ALLOCATOR_STATS = RELEASE >= 600 ? 12 : 11,
  END,
};

struct ring {
  _Atomic uint32_t write, read;
  uint32_t capacity;
  uintptr_t mutex[sizeof(void *) == 8 ? 5 : 6];
  _Atomic uint32_t written, unread;
  char data[];
};
