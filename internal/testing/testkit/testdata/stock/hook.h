// A stand-in for OpenHarmony's hook library, with its faults: before 6.0 it wraps a second
// time over unread records, and it never wakes the daemon while it waits for room. It has
// one thread, which takes on the tids of several.
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "musl.h"
#include "wire.h"

#define FRAME __attribute__((noipa))
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "check failed: %s\n", #condition), exit(3)))

extern void *__libc_stack_end;

static struct config config;
static struct ring *ring;
static int daemon_socket, notifier;
static bool silenced; // by a daemon that vanished
static bool may_use_descriptors = true;
static uint32_t tid;
static uint64_t chain;
static struct timespec held_time; // if set, the time of the next records

static bool daemon_closed(int wait_ms) { return poll(&(struct pollfd){daemon_socket, POLLIN, 0}, 1, wait_ms) > 0; }

static bool try_put(const void *head, uint32_t head_size, const void *tail, uint32_t tail_size) {
  uint32_t length = head_size + tail_size, need = length + 8, at = ring->write, read = ring->read;
  if (at + need > ring->capacity) {
    if (read == 0 || (RELEASE >= 600 && at < read)) return false;
    memset(ring->data + at, 0xff, 4);
    at = 0;
  }
  if (at < read && at + need + (RELEASE >= 600) > read) return false;
  memcpy(ring->data + at + 4, head, head_size);
  memcpy(ring->data + at + 4 + head_size, tail, tail_size);
  memcpy(ring->data + at, &length, 4);
  ring->write = at + 4 + length;
  ring->written++;
  return true;
}

static void put(const void *head, uint32_t head_size, const void *tail, uint32_t tail_size) {
  static uint64_t offered;
  if (silenced || !hook_flag) return;
  while (!try_put(head, head_size, tail, tail_size) && config.blocked && !daemon_closed(0)) usleep(10);
  if (++offered % 20 == 0 && notifier) CHECK(write(notifier, &offered, 8) == 8);
}

static struct header header(uint16_t type, uintptr_t addr, size_t size, uint16_t tag) {
  struct timespec now = held_time;
  if (!now.tv_sec) clock_gettime(config.clock, &now);
  return (struct header){.time = {now.tv_sec, now.tv_nsec}, .addr = addr, .size = size, .pid = getpid(), .tid = tid, .type = type, .tag = tag};
}

static void put_text(struct header h, const char *text) { put(&h, sizeof h, text, strlen(text) + 1); }

static void put_file(uintptr_t addr, size_t size, uint64_t offset, uint32_t flags, const char *path) {
  struct header h = header(FILE_MAPPING, addr, size, 0);
  h.file.offset = offset, h.file.flags = flags;
  put_text(h, path);
}

// report is the innermost of the two frames that are the library's own.
FRAME static void report(struct header h, bool with_stack) {
  struct {
    struct header header;
    union { uint64_t words[100]; uint32_t halves[16]; };
  } record = {.header = h};
  uintptr_t sp = 0, top = (uintptr_t)__libc_stack_end;
  size_t count = config.fp ? 0 : 33;
  if (with_stack && config.fp) {
    uintptr_t *frame = *(uintptr_t **)__builtin_frame_address(0);
    while (count < (config.one_library ? 1 : config.depth)) {
      if (RELEASE >= 510 && (uintptr_t)frame - (uintptr_t)__builtin_frame_address(0) >= 16384) break;
      record.words[count++] = frame[1] - (RELEASE >= 510 ? 4 : 0);
      if (frame[0] <= (uintptr_t)frame || frame[0] >= top) break;
      frame = (uintptr_t *)frame[0];
    }
#if RELEASE >= 500
    record.header.chain = chain;
#endif
  } else if (with_stack) {
#if defined __aarch64__
    __asm__ volatile("stp x29, x30, [%0, #232]; mov x9, sp; adr x10, .; stp x9, x10, [%0, #248]" : : "r"(record.words) : "x9", "x10", "memory");
    sp = record.words[31];
#elif defined __arm__
    __asm__ volatile("stm %0, {r0-r12}; mov r2, sp; mov r3, pc; str r2, [%0, #52]; str lr, [%0, #56]; str r3, [%0, #60]" : : "r"(record.halves) : "r2", "r3", "memory");
    sp = record.halves[13];
#else // only for the benchmark: the real client has no DWARF mode here
    sp = (uintptr_t)&record;
#endif
  }
  put(&record, sizeof h + 8 * count, sp ? (void *)sp : "", sp ? top - sp : 0);
}

// is_sampled counts bytes down from the interval itself, so that a test knows the outcome.
static bool is_sampled(size_t size) {
  static int64_t left;
  static uint32_t interval; // in 6.1 a thread keeps the first one that it meets
  if (config.sample_interval <= 1) return true;
  if (RELEASE < 610 || !interval) interval = config.sample_interval;
  if (size >= interval) return true;
  if ((left -= size) > 0) return false;
  left += interval;
  return true;
}

FRAME static void hook_malloc(uintptr_t addr, size_t size) {
  if (!config.no_heap && config.filter >= 0 && size >= (size_t)config.filter && is_sampled(size)) report(header(MALLOC, addr, size, 0), true);
}

static bool frees_are_bare(void) {
#if RELEASE >= 503
  return config.statistics > 0;
#else
  return config.bare_frees;
#endif
}

FRAME static void hook_free(uintptr_t addr) {
  uint64_t wide = addr | (sizeof addr == 4 ? 0xdead00000000 : 0);
  if (config.no_heap) return;
  if (frees_are_bare()) put(&wide, RELEASE >= 510 ? sizeof addr : 8, "", 0);
  else report(header(FREE, addr, 0, 0), config.free_stacks);
}

FRAME static void hook_realloc(uintptr_t from, uintptr_t to, size_t size) {
  struct header h = header(FREE, from, 0, 0);
  if (config.no_heap) return;
  put(&h, sizeof h, "", 0);
  h.type = MALLOC, h.addr = to, h.size = size;
  report(h, true);
}

FRAME static void hook_other(uint16_t type, uintptr_t addr, size_t size, uint16_t tag) {
  bool is_wanted = type >= TRACED ? config.traced : !config.no_mappings || (RELEASE >= 610 && type == MMAP_FILE);
  if (is_wanted) report(header(type, addr, size, tag), type == MUNMAP ? config.munmap_stacks : type != UNTRACED);
}

// tag_id sends a text as the release does, and returns its id. In 6.1 each use takes the
// next id; here they come round after two, and not after 65,535.
static uint16_t tag_id(uint16_t earlier_releases_id, const char *text) {
  static unsigned uses;
  uint16_t id = RELEASE >= 610 ? 22 + uses++ % 2 : earlier_releases_id;
  put_text(header(TAG, 0, 0, id), text);
  return id;
}

// The client's own thread formats a log line, and is hooked like any other.
FRAME static void log_own_line(void) {
  if (RELEASE < 510 || config.no_heap) return;
  tid += 2;
  put_text(header(THREAD_NAME, 0, 0, 0), "UnixSocketRecv");
  report(header(MALLOC, 0x90000, 48, 0), true);
  report(header(MALLOC, 0x90100, 304, 0), true);
  hook_free(0x90000);
  hook_free(0x90100);
  tid -= 2;
}

// put_allocator_report sends the one that the config asks for at this moment, if any.
static void put_allocator_report(__attribute__((unused)) bool at_end) {
#if RELEASE >= 500
  const char *text = 0;
  if (at_end && config.stats_when == 1 && RELEASE < 610) text = "last allocator report\n";
  if (!at_end && (config.stats_when == 0 || (config.stats_when == 2 && RELEASE >= 510))) text = "allocator report\n";
  if (!at_end && config.stats_when == 3 && RELEASE >= 510) text = "size allocated nmalloc ndalloc\n112 1120 10 0\n";
  struct header h = header(ALLOCATOR_STATS, 0, 0, 0);
  if (text && config.allocator_stats) try_put(&h, sizeof h, text, strlen(text) + 1);
#endif
}

// put_own_code stands in for /proc/PID/maps, which an emulator shows wrongly to others.
// With ARCHIVE and ARCHIVE_OFFSET set, it says that the program lies inside that file.
static void put_own_code(void) {
  char line[4400], rights[5], path[4097];
  unsigned long long start, end, offset;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) {
    if (sscanf(line, "%llx-%llx %4s %llx %*s %*s %4096[^\n]", &start, &end, rights, &offset, path) != 5) continue;
    if ((uintptr_t)report - start >= end - start) continue;
    if (getenv("ARCHIVE")) offset += atoll(getenv("ARCHIVE_OFFSET")), strcpy(path, getenv("ARCHIVE"));
    put_file(start, end - start, 0, 0, path); // as a loader does: the room first, then the code in it
    put_file(start, end - start, offset, 0x14, RELEASE >= 500 ? path : "");
  }
  fclose(maps);
}

static int receive_descriptor(void) {
  union { struct cmsghdr header; char room[CMSG_SPACE(sizeof(int))]; } control;
  struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1}, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  int fd;
  CHECK(recvmsg(daemon_socket, &message, 0) == 1);
  if (!CMSG_FIRSTHDR(&message)) return -1; // SELinux has taken it out
  memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
  return fd;
}

// send_frame does not guard against SIGPIPE.
static void send_frame(uint32_t kind, const void *body, uint32_t size) {
  take_time();
  CHECK(write(daemon_socket, (uint32_t[]){kind, 8 + size}, 8) == 8);
  take_time();
  CHECK(write(daemon_socket, body, size) == (ssize_t)size);
}

static bool connect_to(const char *path) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  daemon_socket = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(daemon_socket, (struct sockaddr *)&address, sizeof address) == 0) return true;
  close(daemon_socket);
  if (RELEASE >= 610) hook_flag = false;
  else stranded = true;
  connected = false;
  return false;
}

// shake_hands leaves ring null if no config comes, or one of another release.
static void shake_hands(void) {
  char service[64] = "HookService\0left over";
  uint32_t head[2];
  send_frame(1, service, sizeof service);
  send_frame(0x10000000, &(int32_t){getpid()}, 4);
  while (!stopping && !daemon_closed(1)) {}
  if (stopping || recv(daemon_socket, head, 8, MSG_WAITALL) != 8) return;
  if (head[1] != 8 + sizeof config) {
    while (!stopping && (!daemon_closed(1) || recv(daemon_socket, service, 1, 0) > 0)) {}
    return;
  }
  CHECK(recv(daemon_socket, &config, sizeof config, MSG_WAITALL) == sizeof config);
  int memory = receive_descriptor();
  notifier = receive_descriptor();
  if (!may_use_descriptors || memory < 0) {
    close(memory), close(notifier);
    if (config.blocked) hook_flag = false, stopping = true; // its first write fails
    return;
  }
  take_time();
  ring = mmap(0, config.block_size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  CHECK(ring != MAP_FAILED && ring->capacity == config.block_size - offsetof(struct ring, data));
  CHECK((uint32_t)ring->mutex[0] == (RELEASE >= 500 ? 1 : 0x81) && config.depth <= 100 && (sizeof(void *) == 8 || !config.fp));
#if RELEASE >= 600
  CHECK(!config.three_rings && config.library[0] % 2 == 0 && !(config.fp && config.statistics && config.munmap_stacks));
#endif
  close(memory);
}

// await_stop says how the daemon ended the recording.
static const char *await_stop(void) {
  bool watches_socket = RELEASE >= 600 ? hook_flag : ring != 0;
  while (!stopping && !(watches_socket && daemon_closed(1))) {
    if (!watches_socket) usleep(500);
  }
  const char *outcome = RELEASE >= 600 ? (stopping ? "signalled" : "unhooked") : (stopping ? "unhooked" : "silenced");
  if (!stopping) {
    silenced = silenced || RELEASE < 510;
    hook_flag = false;
  }
  take_time();
  if (ring) {
    struct header h = header(END, 0, 0, 0);
    put_allocator_report(true);
    if (RELEASE >= 500) try_put(&h, sizeof h, "", 0);
    munmap(ring, config.block_size);
    close(notifier);
  }
  ring = 0, stopping = connected = false;
  close(daemon_socket);
  return outcome;
}
