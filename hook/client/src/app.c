// The client as OpenHarmony's libnative_hook.z.so, as one unit: the way in, and all else that differs
// from the preloaded one. The files app_*.c add what only an app has.
//
// On signal 36 the C library loads this file by its name, gives us its real functions, and calls
// on_start. From then on it passes each call to an ohos_malloc_hook_ function, until we unhook. It
// never unloads us, and calls on_start again for each recording: before 6.0 in the signal's handler,
// and later on a thread that the next malloc makes. The daemon sends no stop signal, since that
// means something else in each release. It only says so in the ring.
//
// The loader has locks that a hook's caller may hold, so no hook asks it anything.
#define _GNU_SOURCE

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static struct {
    uint32_t generation; // of the connection that threads may write to, or 0 between two
    uint32_t loads;      // counts mappings of code
    uint64_t resources;  // the mask of those to trace
    void (*unhook)(void);
    bool is_hooked; // so it is for us to unhook
    bool start_is_due, report_is_due;
} app;

static __attribute__((const, noinline)) struct thread *find_self(void);
static void code_ranges_read(const char *text, long bytes, size_t offset);

// See preloaded.h.
#define TLS_MODEL "local-dynamic" // musl refuses a library that is loaded late and has any other
#define self (*find_self())
#define LOGGING_PART INLINE
#define ABOVE_STACK() ((uintptr_t)setup.pthread_self())
#define HOOK(result, name, ...) INLINE __attribute__((unused)) result hooked_##name(__VA_ARGS__)
#define IS_LEFT_BEHIND() (self.generation != PEEK(app.generation))
#define MUSL_LOADS() PEEK(app.loads)
#define MAPS_PART_SENT code_ranges_read

#pragma GCC diagnostic ignored "-Wunused-function" // those that only the preloaded client calls
#include "lookup.c"
#include "next.c"
#include "ring.c"
#include "record.c"
#include "board.c"
#include "process.c"
#include "modules.c"
#include "stack.c"
#include "thread.c"

#include "cfi.c"
#include "learn.c"
#include "walk.c"
#include "probing.c"
#include "known.c"
#include "tally.c"
#include "leaves.c"
#include "accounts.c"
#include "count.c"
#include "log.c"
#include "sample.c"
#include "filter.c"

#include "room.c"
#include "clear.c"
#include "careful.c"
#include "heap.c"
#include "pools.c"
#include "mappings.c"
#include "jumps.c"
#include "watch.c"
#include "exit.c"
#include "forks.c"
#pragma GCC diagnostic warning "-Wunused-function"

// Nothing is patched in an app, and `initialize` does the setting up.
static void plan_follow(__attribute__((unused)) bool follows_sent_maps) {}
static void detours_bind(__attribute__((unused)) bool settled) {}
static void operators_forget(void) {}
static void process_setup(void) {}
static void detach_if_orphaned(void) {}

#define HOOK_SOCKET "/dev/unix/socket/hook_unix_socket"
#define START_SIGNAL 36

// By this the daemon tells our file from the stock one.
EXPORT const char nativehook_in_app_v1[] = "nativehook's client for OpenHarmony";

// From the C library.
extern void *libc_pthread_self(void) __asm__("pthread_self");
extern int libc_pthread_getcpuclockid(void *thread, int *clock) __asm__("pthread_getcpuclockid");
extern int libc_pthread_atfork(void (*)(void), void (*)(void), void (*)(void)) __asm__("pthread_atfork");
extern volatile bool __hook_enable_hook_flag __attribute__((weak));

// Finding thread-locals takes a call into the loader. The compiler would make it again for nearly
// each use of them, but calls a const function only once.
static __attribute__((const, noinline)) struct thread *find_self(void) { return &thread_locals; }

#include "app_code.c"
#include "app_scripts.c"
#include "app_report.c"

// Guards the change from one recording to the next. It is not process_lock, since it waits for threads that may need that.
static uint64_t switching_begin(void) {
    uint64_t blocked = signals_block();
    while (EXCHANGE(process.switching, 1)) nap(MILLISECOND / 20);
    return blocked;
}

static void switching_end(uint64_t blocked) {
    STORE(process.switching, 0);
    signals_restore(blocked);
}

// A forked child has its parent's session, but not its mapping.
static bool has_own_mapping(void) { return session.mapping && session.settings.pid == SYSCALL(SYS_getpid); }

static void stop_early(void) {
    if (LOAD(process.state) != RECORDING) return;
    recording_stop();
    STORE(session.header->ending, UNHOOKED);
}

// Ends the connection, and gives its memory back.
static void session_close(void) {
    recording_stop();
    STORE(process.state, STOPPED);
    STORE(app.generation, 0);
    POKE(script_settings.mode, 0);
    if (!has_own_mapping()) return;
    STORE(session.header->ending, UNHOOKED); // for a daemon that was only taken for gone
    session_abandon(MAP_FIXED);
}

// A hook of the last recording may still look at its header or its filter, so those are never unmapped.
static bool session_replace(int file, uint32_t bytes) {
    bool is_reusable = has_own_mapping() && session.mapped_bytes == bytes;
    if (has_own_mapping() && !is_reusable && session.mapped_bytes > RING_OFFSET && !has_unlisted_thread) {
        unmap_tally();
        SYSCALL(SYS_munmap, session.mapping + RING_OFFSET, session.settings.filter_offset - RING_OFFSET);
        session.mapped_bytes = RING_OFFSET;
    }
    return session_map(file, bytes, is_reusable ? session.mapping : NULL);
}

// The maps are left to the first event, so that the app's threads are hooked meanwhile and miss nothing.
static void session_begin(void) {
    const struct app_settings *settings = &session.header->app;
    for (size_t i = 0; i < sizeof script_settings.left_out - 1; i++) POKE(script_settings.left_out[i], settings->script.left_out[i]);
    script_settings.depth = settings->script.depth;
    script_settings.sends_text = settings->script.sends_text;
    STORE(script_settings.mode, settings->script.mode);
    app.report_is_due = settings->report_options[0] != '\0';
    app.resources = settings->resources;

    STORE(session.header->is_taken, true);
    code.count = 0;
    session.maps_unsent = true;
    ADD(session.epoch, 1);
    STORE(app.generation, session.generation);
    recording_start();
}

// Returns whether a daemon has taken us. If none has, a recording that is under way goes on.
static bool session_switch(void) {
    int socket = SYSCALL(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (socket < 0) return false;
    int earlier_daemon = session.daemon_pid;
    uint32_t bytes = 0;
    int file = receive_shared_file(socket, &bytes);
    SYSCALL(SYS_close, socket);
    if (file < 0) {
        session.daemon_pid = earlier_daemon;
        return false;
    }
    session_close();
    if (!has_own_mapping() || wait_for_loggers()) {
        uint64_t blocked = process_lock();
        if (session_replace(file, bytes)) session_begin();
        process_unlock(blocked);
    }
    SYSCALL(SYS_close, file);
    return true;
}

static void unhook_if_stopped(void) {
    if (LOAD(process.state) == RECORDING || !app.is_hooked || PEEK(app.start_is_due)) return;
    STORE(app.is_hooked, false);
    session_close();
    bool was_paused = self.is_paused;
    app.unhook();
    self.is_paused = was_paused;
}

// Catches up with a start that was put off, or with a stop.
RARE void attend(void) {
    if (self.busy) return; // a signal handler must leave the interrupted hook its ring
    uint64_t blocked = switching_begin();
    if (EXCHANGE(app.start_is_due, false)) session_switch();
    unhook_if_stopped();
    switching_end(blocked);
}

RARE bool prepare_thread(void) {
    bool has_stopped = PEEK(process.state) != RECORDING && PEEK(app.is_hooked);
    if (has_stopped || PEEK(app.start_is_due)) attend();
    return thread_ready_to_release();
}

// Returns whether there is a recording, and the thread is ready for it.
INLINE bool is_recording(void) { return LIKELY(self.stamp == PEEK(process.stamp)) || prepare_thread(); }

// Returns whether a call that allocates is to be logged.
INLINE bool logs_allocation(void) {
    if (!is_recording() || UNLIKELY(self.is_paused)) return false;
    if (UNLIKELY(self.chain)) chain_follow();
    return true;
}

// What the C library calls. A release that misses one of these names does not load us.

#define ENTRY(result, name, ...) EXPORT result ohos_malloc_hook_##name(__VA_ARGS__)

// The start of musl's table. 4.1 has no aligned_alloc there, and never calls ours.
struct real_functions {
    void *mmap, *munmap, *malloc, *calloc, *realloc, *valloc, *free, *aligned_alloc, *usable_size;
};

// Its place in the table differs between releases.
static int kernel_prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
    long result = SYSCALL(SYS_prctl, option, a, b, c, d);
    if (!FAILED(result)) return result;
    errno = -result;
    return -1;
}

static void *vdso_symbol(const char *name) {
    const ElfW(Ehdr) *file = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!file) return NULL;
    struct dl_phdr_info module;
    module.dlpi_phdr = (const void *)((const char *)file + file->e_phoff);
    module.dlpi_phnum = file->e_phnum;
    module.dlpi_addr = (uintptr_t)file - find_segment(&module, PT_LOAD)->p_vaddr;
    return module_symbol(&module, name);
}

// Two start signals in quick succession make the C library call this twice.
ENTRY(bool, initialize, const struct real_functions *real) {
    uint64_t blocked = switching_begin();
    bool is_first = !setup.done;
    if (is_first) {
#define TAKE(name) allocator.name = next.name = real->name;
        TAKE(malloc) TAKE(calloc) TAKE(realloc) TAKE(free) TAKE(aligned_alloc)
        allocator.usable_size = real->usable_size;
        next.mmap = real->mmap;
        next.munmap = real->munmap;
        next.prctl = kernel_prctl;
        next.found = true;

        setup.done = setup.injected = true;
        setup.pthread_self = libc_pthread_self;
        setup.pthread_getcpuclockid = libc_pthread_getcpuclockid;
        setup.daemon.sun_family = AF_UNIX;
        for (size_t i = 0; i < sizeof HOOK_SOCKET; i++) POKE(setup.daemon.sun_path[i], HOOK_SOCKET[i]);
        setup.daemon_length = offsetof(struct sockaddr_un, sun_path) + sizeof HOOK_SOCKET;
        vdso_clock = vdso_symbol(VDSO_CLOCK);
        STORE(process.state, STOPPED);
    }
    switching_end(blocked);
    if (is_first) libc_pthread_atfork(NULL, NULL, after_fork_in_child);
    return true;
}

// It never fails, since the C library would then unload us with our fork handler still listed.
ENTRY(bool, on_start, void (*unhook)(void)) {
    bool interrupts_hook = self.busy;
    if (interrupts_hook) { // which the thread's next call takes up
        STORE(app.start_is_due, true);
        restamp();
        return true;
    }
    uint64_t blocked = switching_begin();
    bool is_in_handler = blocked >> (START_SIGNAL - 1) & 1;
    // We may have unhooked from the last recording just after this signal came. The daemon then sends another.
    bool is_cancelled = &__hook_enable_hook_flag && !__hook_enable_hook_flag;
    if (!is_cancelled) {
        app.unhook = unhook;
        STORE(app.is_hooked, true);
        bool goes_on = !session_switch() && LOAD(process.state) == RECORDING && daemon_is_there();
        if (goes_on && !is_in_handler) ADD(session.header->lost, 1); // the hooks were out until this thread ran
        unhook_if_stopped();
    }
    switching_end(blocked);
    if (!is_in_handler) report_if_due();
    return true;
}

// The C library has unhooked, since we asked it to or on signal 37. It has just paused the thread.
ENTRY(bool, on_end, void) {
    self.is_paused = false;
    STORE(app.is_hooked, false);
    POKE(script_settings.mode, 0);
    stop_early();
    return true;
}

// The process is exiting. Here too the thread has just been paused.
ENTRY(void, finalize, void) {
    self.is_paused = false;
    if (is_recording()) announce_exit(UNKNOWN_STATUS);
}

// If this said no, the thread's frees would go unseen, and from 6.0 its mallocs would start no recording.
ENTRY(bool, get_hook_flag, void) { return true; }

// The ArkTS runtime pauses a thread while it describes its stack for us. What it allocates then is not the app's.
ENTRY(bool, set_hook_flag, bool is_on) {
    bool was_on = !self.is_paused;
    self.is_paused = !is_on;
    return was_on;
}

ENTRY(void *, malloc, size_t size) {
    if (UNLIKELY(PEEK(app.report_is_due))) report_if_due();
    return logs_allocation() ? hooked_malloc(size) : allocator.malloc(size);
}

ENTRY(void *, calloc, size_t count, size_t each) { return logs_allocation() ? hooked_calloc(count, each) : allocator.calloc(count, each); }

ENTRY(void *, aligned_alloc, size_t alignment, size_t size) {
    return logs_allocation() ? hooked_aligned_alloc(alignment, size) : allocator.aligned_alloc(alignment, size);
}

// A paused thread may still release one of the app's blocks.
static void log_free_if_known(void *block) {
    if (claim_release(block)) log_inner_free(block);
}

ENTRY(void *, realloc, void *old, size_t size) {
    bool is_logged = logs_allocation() || (old && self.is_paused && is_recording());
    return is_logged ? hooked_realloc(old, size) : allocator.realloc(old, size);
}

ENTRY(void, free, void *block) {
    if (LIKELY(is_recording())) {
        if (LIKELY(!self.is_paused)) return hooked_free(block);
        log_free_if_known(block);
    }
    allocator.free(block);
}

ENTRY(size_t, malloc_usable_size, void *block) { return allocator.usable_size(block); }

// A new library is sent when one of its frames has no rule. Code that is gone cannot wait.
ENTRY(void *, mmap, void *hint, size_t length, int protection, int flags, int file, OFFSET_PARAMETERS) {
    bool replaces_code = is_recording() && flags & MAP_FIXED && holds_code(hint, length);
    void *start = logs_allocation() ? hooked_mmap(hint, length, protection, flags, file, OFFSET_ARGUMENTS)
                                    : NEXT(mmap)(hint, length, protection, flags, file, OFFSET_ARGUMENTS);
    if (start == MAP_FAILED) return start;
    if (protection & PROT_EXEC) ADD(app.loads, 1);
    if (replaces_code) maps_changed();
    return start;
}

ENTRY(int, munmap, void *start, size_t length) {
    if (!is_recording()) return NEXT(munmap)(start, length);
    int result = hooked_munmap(start, length);
    if (result == 0 && holds_code(start, length)) maps_changed();
    return result;
}

ENTRY(int, prctl, int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
    return is_recording() ? hooked_prctl(option, a, b, c, d) : kernel_prctl(option, a, b, c, d);
}

// The runtime asks once, outside any hook, and has the tracing library by then.
ENTRY(void *, get_hook_config, void) {
    if (!PEEK(current_trace_id)) STORE(current_trace_id, find_symbol("HiTraceChainGetId"));
    return &script_settings;
}

ENTRY(bool, send_hook_misc_data, uint64_t chain, const char *text, size_t bytes, uint32_t type) {
    return type == SCRIPT_STACK_DATA && is_recording() && script_stack_send(chain, text, bytes);
}

#include "app_resources.c"
