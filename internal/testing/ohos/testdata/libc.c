// A stand-in for the part of OpenHarmony's C library that loads and calls a hook. It stands in front
// of musl, whose loader has the same rules for thread-locals. $RELEASE, such as 610, chooses the ways:
//
//   410       15 names. No aligned_alloc. A start signal that meets a finishing loader is fatal
//   from 500  18 names
//   to 510    a hook that is loaded already is started in the signal's handler
//   from 600  it is started on a thread that the next malloc makes, if the hook lets that malloc through
//   from 610  21 names, and prctl has another place in the table
//   700       the stop signal does nothing
//
// With $CODE_SIGNING it opens the library and refuses it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libc.h"

enum { MMAP, MUNMAP, MALLOC, CALLOC, REALLOC, FREE = 6, ALIGNED_ALLOC, USABLE_SIZE, MEMTRACE = 20, RESTRACE, MOVE, FREE_REGION, SLOTS = 25 };
#define PRCTL (release >= 610 ? 24 : 21)

static int release;
static void *real[SLOTS], *starting[SLOTS], *hooked[SLOTS];
static void **_Atomic current; // null, starting or hooked
static _Atomic(void *) ever_loaded;
static void *saved_controls[CONTROLS];

void *function_of_shared_lib[CONTROLS];
atomic_llong ohos_malloc_hook_shared_library;
atomic_bool __hook_enable_hook_flag;

#define CONTROL(which, type) ((__typeof__(type) *)function_of_shared_lib[which])

static bool is_loaded(void) { return ohos_malloc_hook_shared_library != 0 && ohos_malloc_hook_shared_library != LOADING; }

static void pause_thread(void) {
    if (is_loaded()) CONTROL(SET_FLAG, bool(bool))(false);
}

static void unhook(void) {
    if (!atomic_exchange(&__hook_enable_hook_flag, false)) return;
    pause_thread();
    current = NULL;
    if (function_of_shared_lib[ON_END]) CONTROL(ON_END, bool(void))();
}

static void finalize(void) {
    pause_thread();
    CONTROL(FINALIZE, void(void))();
    fclose(stdout);
}

static bool find_names(void *library) {
    const struct {
        const char *name;
        int since;
        void **place;
    } names[] = {
        {"initialize", 410, &function_of_shared_lib[INITIALIZE]}, {"finalize", 410, &function_of_shared_lib[FINALIZE]},
        {"get_hook_flag", 410, &function_of_shared_lib[GET_FLAG]}, {"set_hook_flag", 410, &function_of_shared_lib[SET_FLAG]},
        {"on_start", 410, &function_of_shared_lib[ON_START]}, {"on_end", 410, &function_of_shared_lib[ON_END]},
        {"send_hook_misc_data", 500, &function_of_shared_lib[SEND_DATA]}, {"get_hook_config", 500, &function_of_shared_lib[GET_CONFIG]},
        {"malloc", 410, &hooked[MALLOC]}, {"calloc", 410, &hooked[CALLOC]}, {"realloc", 410, &hooked[REALLOC]}, {"free", 410, &hooked[FREE]},
        {"malloc_usable_size", 410, &hooked[USABLE_SIZE]}, {"mmap", 410, &hooked[MMAP]}, {"munmap", 410, &hooked[MUNMAP]},
        {"prctl", 410, &hooked[PRCTL]}, {"memtrace", 410, &hooked[MEMTRACE]}, {"aligned_alloc", 500, &hooked[ALIGNED_ALLOC]},
        {"restrace", 610, &hooked[RESTRACE]}, {"resTraceMove", 610, &hooked[MOVE]}, {"resTraceFreeRegion", 610, &hooked[FREE_REGION]},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "ohos_malloc_hook_%s", names[i].name);
        if (release >= names[i].since && !(*names[i].place = dlsym(library, symbol))) return false;
    }
    // A stop signal before this point leaves an old release with nothing to restore.
    if (release >= 510 || __hook_enable_hook_flag) memcpy(saved_controls, function_of_shared_lib, sizeof saved_controls);
    return true;
}

static void *open_hook(void) {
    if (!getenv("CODE_SIGNING")) return dlopen("libnative_hook.z.so", RTLD_NOW | RTLD_LOCAL);
    close(open(sizeof(void *) == 8 ? "/system/lib64/libnative_hook.z.so" : "/system/lib/libnative_hook.z.so", O_RDONLY));
    return NULL;
}

static void *load(void *unused) {
    if (!__hook_enable_hook_flag) return unused;
    if (is_loaded()) {
        if (release < 600) abort();
        CONTROL(ON_START, bool(void (*)(void)))(unhook);
        current = hooked;
        return unused;
    }
    void *library = open_hook();
    if (!library) return unused;
    void *given[SLOTS];
    memcpy(given, real, sizeof given);
    if (release < 500) given[ALIGNED_ALLOC] = NULL;
    bool has_started = find_names(library) && CONTROL(INITIALIZE, bool(void **, bool *, const char *))(given, NULL, NULL) &&
                       CONTROL(ON_START, bool(void (*)(void)))(unhook);
    if (!has_started) {
        memset(function_of_shared_lib, 0, sizeof saved_controls);
        return unused;
    }
    ohos_malloc_hook_shared_library = (intptr_t)library;
    current = hooked;
    atexit(finalize);
    ever_loaded = library;
    return unused;
}

static void *malloc_that_starts(size_t size) {
    void **expected = starting;
    pthread_t loader;
    if (atomic_compare_exchange_strong(&current, &expected, NULL) && pthread_create(&loader, NULL, load, NULL) == 0) pthread_detach(loader);
    return ((void *(*)(size_t))real[MALLOC])(size);
}

static void on_start_signal(__attribute__((unused)) int number) {
    __hook_enable_hook_flag = true;
    void *library = ever_loaded;
    ohos_malloc_hook_shared_library = library ? (intptr_t)library : LOADING;
    if (library) memcpy(function_of_shared_lib, saved_controls, sizeof saved_controls);
    current = library && release < 600 ? hooked : starting;
    if (library && release < 600) CONTROL(ON_START, bool(void (*)(void)))(unhook);
}

static void on_stop_signal(__attribute__((unused)) int number) {
    if (release < 700) unhook();
}

static void *real_calloc(size_t count, size_t each) { // musl's would call our malloc
    size_t size;
    void *block = __builtin_mul_overflow(count, each, &size) ? NULL : ((void *(*)(size_t))real[MALLOC])(size);
    return block ? memset(block, 0, size) : NULL;
}

static void do_nothing(void) {}

static void catch(int number, void (*handler)(int), int other) {
    struct sigaction action = {.sa_handler = handler}; // so it interrupts a system call
    sigaddset(&action.sa_mask, other);
    sigaction(number, &action, NULL);
}

__attribute__((constructor)) static void set_up(void) {
    if (release) return;
    release = getenv("RELEASE") ? atoi(getenv("RELEASE")) : 610;
    const char *const names[] = {"mmap", "munmap", "malloc", NULL, "realloc", NULL, "free", "aligned_alloc", "malloc_usable_size"};
    for (int i = 0; i <= USABLE_SIZE; i++) real[i] = names[i] ? dlsym(RTLD_NEXT, names[i]) : NULL;
    real[CALLOC] = real_calloc;
    real[PRCTL] = dlsym(RTLD_NEXT, "prctl");
    for (int i = 0; i < SLOTS; i++) starting[i] = real[i] ? real[i] : do_nothing;
    starting[MALLOC] = malloc_that_starts;
    catch(START_SIGNAL, on_start_signal, STOP_SIGNAL);
    catch(STOP_SIGNAL, on_stop_signal, START_SIGNAL);
}

static inline __attribute__((always_inline)) void **table(void) {
    void **chosen = current;
    if (__builtin_expect(!release, 0)) set_up();
    if (!chosen || !__hook_enable_hook_flag || !ohos_malloc_hook_shared_library) return real;
    return !is_loaded() || CONTROL(GET_FLAG, bool(void))() ? chosen : real;
}

#define PASS(slot, name) ((__typeof__(&name))table()[slot])

void *malloc(size_t size) { return PASS(MALLOC, malloc)(size); }
void *calloc(size_t count, size_t each) { return PASS(CALLOC, calloc)(count, each); }
void *realloc(void *old, size_t size) { return PASS(REALLOC, realloc)(old, size); }
void free(void *block) { PASS(FREE, free)(block); }
size_t malloc_usable_size(void *block) { return PASS(USABLE_SIZE, malloc_usable_size)(block); }
void *mmap(void *hint, size_t length, int protection, int flags, int file, off_t offset) { return PASS(MMAP, mmap)(hint, length, protection, flags, file, offset); }
int munmap(void *start, size_t length) { return PASS(MUNMAP, munmap)(start, length); }
int prctl(int option, long a, long b, long c, long d) { return PASS(PRCTL, prctl)(option, a, b, c, d); }

void *aligned_alloc(size_t alignment, size_t size) {
    return ((__typeof__(&aligned_alloc))(release >= 500 ? table() : real)[ALIGNED_ALLOC])(alignment, size);
}

#define TRACE(since, slot, name, ...) \
    void **chosen = table(); \
    if (release >= since && chosen == hooked) ((__typeof__(&name))chosen[slot])(__VA_ARGS__)

void memtrace(void *block, size_t size, const char *tag, bool is_taken) { TRACE(410, MEMTRACE, memtrace, block, size, tag, is_taken); }
void restrace(unsigned long long mask, void *resource, size_t size, const char *tag, bool is_taken) {
    TRACE(610, RESTRACE, restrace, mask, resource, size, tag, is_taken);
}
void resTraceMove(unsigned long long mask, void *old, void *block, size_t size) { TRACE(610, MOVE, resTraceMove, mask, old, block, size); }
void resTraceFreeRegion(unsigned long long mask, void *start, size_t length) { TRACE(610, FREE_REGION, resTraceFreeRegion, mask, start, length); }

void malloc_stats_print(void (*write)(void *, const char *), void *context, const char *options) {
    static char line[10000];
    memset(line, '.', sizeof line - 1);
    write(context, "statistics with ");
    write(context, options);
    write(context, line);
    write(context, "end\n");
}

// A loader that unmaps, for libraries that need no relocation. Its calls reach a hook, and no preloaded library.

#define LIBRARY_ROOM 0x40000

void *unmapping_dlopen(const char *path, __attribute__((unused)) int mode) {
    static char *previous;
    int file = open(path, O_RDONLY);
    char *base = PASS(MMAP, mmap)(previous, LIBRARY_ROOM, PROT_READ, MAP_PRIVATE, file, 0);
    if (base == MAP_FAILED) return NULL;
    const ElfW(Ehdr) *header = (void *)base;
    const ElfW(Phdr) *segments = (void *)(base + header->e_phoff);
    for (int i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_type != PT_LOAD || !(segments[i].p_flags & PF_X)) continue;
        size_t skew = segments[i].p_vaddr % getpagesize();
        PASS(MMAP, mmap)(base + segments[i].p_vaddr - skew, segments[i].p_filesz + skew, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file,
                         segments[i].p_offset - skew);
    }
    close(file);
    dlopen("libc.so", RTLD_NOW); // which raises musl's count of loads
    return previous = base;
}

// Whatever the name, it returns the library's entry point.
void *unmapping_dlsym(void *library, __attribute__((unused)) const char *name) { return (char *)library + ((ElfW(Ehdr) *)library)->e_entry; }

int dlclose(void *library) { return PASS(MUNMAP, munmap)(library, LIBRARY_ROOM); }
